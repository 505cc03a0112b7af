"""The methods of `montok extend`. Each takes the base and the text, and gives a new tokenizer.

To add a method, write its function here, list it in `_METHODS`, and name it in `METHODS` in
`formats/extension_record.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

from montok.extension import pipeline
from montok.extension.base import (
    SENTINEL,
    bytes_in_text,
    prepends_in_normalizer,
    tokens_of_script,
)
from montok.extension.continued_bpe import Additions, continue_bpe
from montok.extension.continued_unigram import continue_unigram
from montok.extension.continued_wordpiece import continue_wordpiece
from montok.extension.goal import Goal
from montok.extension.inputs import Task
from montok.extension.swap import swap
from montok.formats import vocabulary_edits as edits
from montok.formats.tokenizer_json import TokenizerFile, added_token
from montok.text.characters import is_in_word
from montok.text.round_trip import ids_of
from montok_manifests.errors import InputError

EXPAND_SKIPS_ASCII = (
    "expand makes no token of ASCII letters alone, because such a token would cut up English "
    "words. For a language that needs them, use --method add."
)


@dataclass(frozen=True)
class Grown:
    """What a method returns."""

    file: TokenizerFile
    id_map: edits.IdMap
    tokens: list[str]
    """The new tokens in order of id, written as the vocabulary writes tokens."""


def grow(task: Task) -> Grown:
    """Apply the method that was asked for. The text may give fewer tokens than were asked for."""
    plan, method = task.plan, task.request.method
    grown = _METHODS[method](task.start, task)
    if not grown.tokens:
        raise InputError(
            f"{plan.corpus or task.request.donor} gives no token that {task.start.label} lacks. "
            "Give more text or a larger donor, and check --lang and --min-frequency."
            + (f" {EXPAND_SKIPS_ASCII}" if method == "expand" else "")
        )
    if task.marks_joined and task.only_scripts:
        grown = replace(grown, file=pipeline.joining_only(task.scripts, grown.file, plan.base.file))
    return _with_sentinels_last(task.start, grown)


def _add(base: TokenizerFile, task: Task) -> Grown:
    """Continue the base's training, and append the new tokens to its vocabulary."""
    goal = Goal(base, task)
    if base.kind == "BPE":
        additions = continue_bpe(goal)
        tokens = list(additions)
        file = base.with_tokens(tokens, list(filter(None, additions.values())))
    elif base.kind == "Unigram":
        scores = continue_unigram(goal)
        tokens, file = list(scores), edits.with_pieces(base, scores)
    else:
        tokens = continue_wordpiece(goal)
        file = base.with_tokens(tokens)
    return Grown(file, tuple(range(base.size)), tokens)


def _replace(base: TokenizerFile, task: Task) -> Grown:
    """Remove the base's tokens of the script, and then add new ones."""
    if task.script is None:
        raise InputError("The text does not show which script to replace. Name it with --lang.")
    # Single characters stay, because a base without byte fallback would lose text without them.
    space = " " if base.kind == "WordPiece" else ""
    of_script = tokens_of_script(base, task.script)
    longer = [token for token in of_script if len(_text_of(base, token).removeprefix(space)) > 1]
    smaller, id_map = edits.without(base, longer)
    return replace(_add(smaller, task), id_map=id_map)


def _expand(base: TokenizerFile, task: Task) -> Grown:
    """Learn as `add` does, but store the result as added tokens, which may span combining marks."""
    joined = pipeline.with_marks_joined(base) or base
    tokens = list(continue_bpe(Goal(joined, task), partial(_usable, base)))
    return Grown(_with_added(base, tokens), tuple(range(base.size)), tokens)


def _swap(base: TokenizerFile, task: Task) -> Grown:
    assert task.plan.donor
    file, id_map = swap(base, task.plan.donor)
    old = set(id_map)
    return Grown(file, id_map, [token for token, id in file.vocab.items() if id not in old])


_METHODS = {"add": _add, "replace": _replace, "expand": _expand, "swap": _swap}


def _with_sentinels_last(base: TokenizerFile, grown: Grown) -> Grown:
    """If the base ends with T5's sentinels, move them behind the new tokens.

    Code for span corruption finds the sentinels by counting back from the size of the vocabulary.
    """
    if not any(base.vocab.get(f"{space}<extra_id_0>") == base.size - 1 for space in ("", "▁")):
        return grown
    from_the_end = sorted(base.vocab, key=base.vocab.__getitem__, reverse=True)
    sentinels = set(takewhile(SENTINEL.fullmatch, from_the_end))
    file = edits.with_fixed_ids(grown.file, grown.file.added_tokens)
    order = sorted(file.vocab, key=lambda token: (token in sentinels, file.vocab[token]))
    file, moved = edits.reordered(file, order)
    id_map = tuple(None if id is None else moved[id] for id in grown.id_map)
    return replace(grown, file=file, id_map=id_map)


def _text_of(base: TokenizerFile, token: str) -> str:
    return bytes_in_text(base, token).decode(errors="replace")


def _usable(base: TokenizerFile, additions: Additions) -> list[str]:
    """The tokens that work as added tokens: they are found in text, and decode to that text.

    A decoder treats an added token like an entry of the vocabulary, so a byte-level base turns
    `Türkçe` into garbage. The only sure test is to try each token.
    """
    candidates = [token for token in additions if _is_candidate(base, token)]
    trial = _with_added(base, candidates)
    # Digits surround each text, because no candidate has a digit that could start another match.
    texts = [f"0{_text_of(base, token)}0" for token in candidates]
    encodings = list(ids_of(trial.exact, texts))
    tried = zip(candidates, texts, encodings, trial.exact.decode_batch(encodings), strict=True)
    return [
        token
        for id, (token, text, ids, decoded) in enumerate(tried, base.size)
        if id in ids and decoded == text
    ]


def _is_candidate(base: TokenizerFile, token: str) -> bool:
    text = _text_of(base, token)
    return (
        "\ufffd" not in text
        and _added_name(base, token) not in base.vocab
        # A token that ends in `<` would take the start of a special token.
        and is_in_word(text[-1])
        # An added token matches anywhere: ` thi` and `ng` would both cut up ` thinking`.
        and any(is_in_word(character) and not character.isascii() for character in text)
        and (text.startswith(" ") or not prepends_in_normalizer(base))
    )


def _added_name(base: TokenizerFile, token: str) -> str:
    text = _text_of(base, token)
    return text.removeprefix(" ") if prepends_in_normalizer(base) else text


def _with_added(base: TokenizerFile, tokens: Sequence[str]) -> TokenizerFile:
    names = (_added_name(base, token) for token in tokens)
    # A normalised token is matched after the special tokens, and in text of any normal form.
    return base.with_added_tokens(
        added_token(id, name, {"normalized": True}) for id, name in enumerate(names, base.size)
    )
