"""Continue the training of a BPE, the base, from where it stopped.

The new merges rank after all of the base's, and join the tokens that the base gives for real text.
So the text of each new token encodes to that token. Merges copied from another tokenizer often fail
that test.

With a byte-level base, a character is built from its bytes, and joins others only once it is whole.
"""

from collections.abc import Callable, Mapping

import numpy as np

from montok.extension.goal import Goal
from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import Merge, TokenizerFile
from montok.learning.counts.pretokens import characters_of, parts_of
from montok.learning.encoder import encode, encoder_of, merge_rows, substitute
from montok.learning.merge_kernels import FIRST, LAST, WORDS, Limits
from montok.learning.merging import learn_merges
from montok.learning.sequences import Int64s, Sequences, pack

_WHOLE, _HALF = range(2)

Additions = dict[str, Merge | None]
"""New tokens in order, each with the merge that makes it. A single character needs no merge."""


def continue_bpe(goal: Goal, select: Callable[[Additions], list[str]] = list) -> Additions:
    """The first `wanted` new tokens, or as many as the text has.

    A token that `is_new` rejects is left out with all that build on it. `select` filters the rest.
    """
    base, wanted = goal.base, goal.wanted
    words = _without_whole_tokens(goal.pretokens, base) if base.ignores_merges else goal.pretokens
    text, missing = _from_bytes(words, base) if base.byte_level else _from_characters(words, base)
    texts = {id: base.bytes_of(t) for t, id in base.vocab.items()} if base.byte_level else None
    # What the base lacks takes ids too: one for all missing bytes, or two for each character.
    first_free_id = base.size + (1 if base.byte_level else 2 * len(missing))
    possible = len(text.items)
    asked = min(wanted + wanted // 20, possible)  # A few spare merges often save a second round.
    while True:
        new_ids = range(first_free_id, first_free_id + asked)
        merges = learn_merges(
            text,
            new_ids,
            goal.min_frequency,
            goal.progress,
            _limits(base, new_ids),
            whole_characters=texts,
            origins=goal.origins,
        )
        additions = _additions(merges, missing, goal)
        tokens = select(additions)
        if len(tokens) >= wanted or len(merges) < asked or asked == possible:
            return {token: additions[token] for token in tokens[:wanted]}
        asked = min(2 * asked, possible)


def _without_whole_tokens(pretokens: Sequences, base: TokenizerFile) -> Sequences:
    """With `ignore_merges`, no merge is applied to a pre-token that is in the vocabulary."""
    vocab, texts = base.vocab, (text for part in parts_of(pretokens) for text in part.texts)
    whole = np.fromiter((base.token_of(text) in vocab for text in texts), np.bool_)
    return pretokens._replace(weights=np.where(whole, 0, pretokens.weights))


def _from_bytes(pretokens: Sequences, base: TokenizerFile) -> tuple[Sequences, dict[int, str]]:
    # A byte that the base lacks becomes a half without a partner, so that it joins nothing.
    byte_ids = np.array([base.vocab.get(symbol, base.size) for symbol in BYTE_ALPHABET], np.int32)
    return encode(pretokens, encoder_of(byte_ids, merge_rows(base))), {}


def _from_characters(words: Sequences, base: TokenizerFile) -> tuple[Sequences, dict[int, str]]:
    """Encode pre-tokens with a SentencePiece-style base, and return its missing characters too.

    No merge can join fallback bytes, so a character that the base lacks must be added whole. It is
    written as two halves that can only join each other, and so competes like any other merge.
    The missing characters are given by the id of their first half.
    """
    text = characters_of(words)
    alphabet = np.flatnonzero(np.bincount(text.items))
    symbols = [base.token_of(chr(code).encode()) for code in alphabet.tolist()]
    missing = [symbol for symbol in symbols if symbol not in base.vocab]
    halves = {symbol: base.size + 2 * i for i, symbol in enumerate(missing)}
    ids = [[halves[s], halves[s] + 1] if s in halves else [base.vocab[s]] for s in symbols]
    numbered = text._replace(items=np.searchsorted(alphabet, text.items).astype(np.int32))
    encoder = encoder_of(np.arange(base.size + 2 * len(missing), dtype=np.int32), merge_rows(base))
    return encode(substitute(numbered, pack(ids, ())), encoder), {halves[s]: s for s in missing}


def _limits(base: TokenizerFile, new_ids: range) -> Limits:
    """Let a half join only its partner, by means of the merge engine's limit on words in a token.

    No word is allowed, each half counts as one, and joining two partners subtracts both.
    """
    shapes, joins = np.zeros((new_ids.stop, 3), np.int32), np.zeros((2, 2), np.int32)
    halves = shapes[base.size : new_ids.start]
    halves[:, WORDS] = 1
    halves[0::2, LAST] = halves[1::2, FIRST] = _HALF
    joins[_HALF, _HALF] = -2
    return Limits(shapes, joins, max_words=0)


def _additions(merges: Int64s, missing: Mapping[int, str], goal: Goal) -> Additions:
    """Turn merges of ids into tokens.

    A base can hold tokens that its own merges never make. A merge that makes one is left out, since
    the model has an untrained or unrelated row for that token.
    """
    tokens, additions = {id: token for token, id in goal.base.vocab.items()}, Additions()
    for left, right, new in merges.tolist():
        merge = (tokens[left], tokens[right]) if left in tokens and right in tokens else None
        token = "".join(merge) if merge else missing.get(left)
        if token and goal.is_new(token):
            tokens[new], additions[token] = token, merge
    return additions
