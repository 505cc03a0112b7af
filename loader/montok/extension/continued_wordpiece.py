"""Add entries to a WordPiece tokenizer, the base.

BPE on the base's pieces proposes new ones. WordPiece follows no merges but takes the longest match,
so the proposals that it uses least are dropped, in a few rounds.
"""

from collections import Counter
from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.models import WordPiece

from montok.extension.goal import Goal
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.counts.pretokens import parts_of
from montok.learning.sequences import Int64s, Sequences, pack
from montok.text.round_trip import ids_of

_PROPOSALS_PER_PIECE = (3, 2, 1.4, 1.15, 1)
"""The number of proposals for each wanted piece: at first, and after each round of pruning."""


def continue_wordpiece(goal: Goal) -> list[str]:
    """Up to `wanted` new entries, beginning with the characters that the base lacks."""
    base = goal.base
    longest = base.tokenizer.model.max_input_chars_per_word
    texts = [text.decode() for part in parts_of(goal.pretokens) for text in part.texts]
    weighted = zip(texts, goal.pretokens.weights.tolist(), strict=True)
    words = {word: weight for word, weight in weighted if weight and len(word) <= longest}
    missing = _missing_characters(words, base, goal)[: goal.wanted]
    room = goal.wanted - len(missing)
    if not room:
        return missing
    # The pieces of other alphabets cannot occur, and would slow every round.
    alphabet = {*"".join(words), *base.prefix}
    fixed = [token for token in base.vocab if alphabet.issuperset(token)] + missing
    known = {token for token in fixed if len(token.removeprefix(base.prefix)) == 1}
    words = {
        word: weight
        for word, weight in words.items()
        if word[0] in known and all(base.prefix + character in known for character in word[1:])
    }
    origins = None if goal.origins is None else goal.origins[[word in words for word in texts]]
    text = pack(_encode(words, fixed, base), words.values())
    most, *sizes = (int(share * room) for share in _PROPOSALS_PER_PIECE)
    proposed = _proposals(text, origins, fixed, most, goal)
    for done, size in enumerate(sizes):
        goal.progress("Pruning", done, len(sizes))
        uses = [0] * (len(fixed) + len(proposed))
        for ids, weight in zip(_encode(words, fixed + proposed, base), words.values(), strict=True):
            for id in ids:
                uses[id] += weight
        counts = Counter(dict(zip(proposed, uses[len(fixed) :], strict=True)))
        proposed = [piece for piece, n in counts.most_common(size) if n >= goal.min_frequency]
    return missing + proposed


def _missing_characters(words: dict[str, int], base: TokenizerFile, goal: Goal) -> list[str]:
    """The commonest first. One character without an entry makes its whole word unknown."""
    counts: Counter[str] = Counter()
    inner: Counter[str] = Counter()
    for word, weight in words.items():
        counts[word[0]] += weight
        for character in word[1:]:
            inner[character] += weight
    counts.update({base.prefix + character: count for character, count in inner.items()})
    # A letter gets both forms, since it may start or continue a word that the corpus lacks.
    for letter in {character for word in words if len(word) > 1 for character in word}:
        counts.update({letter: 0, base.prefix + letter: 0})
    return sorted(filter(goal.is_new, counts), key=lambda token: (-counts[token], token))


def _proposals(
    text: Sequences, origins: Int64s | None, fixed: list[str], most: int, goal: Goal
) -> list[str]:
    """The first new pieces that BPE finds, starting from the words as `fixed` spells them."""
    asked = most
    while True:
        found = goal.proposals(text, origins, fixed, asked)
        new = list(filter(goal.is_new, dict.fromkeys(found)))
        if len(new) >= most or len(found) < asked:
            return new[:most]
        asked *= 2


def _encode(words: dict[str, int], tokens: Sequence[str], base: TokenizerFile) -> list[list[int]]:
    """Encode each word as indices into `tokens`, which must be able to spell every word."""
    model = WordPiece(
        {token: id for id, token in enumerate(tokens)},
        continuing_subword_prefix=base.prefix,
        max_input_chars_per_word=base.tokenizer.model.max_input_chars_per_word,
    )
    return list(ids_of(Tokenizer(model), list(words)))
