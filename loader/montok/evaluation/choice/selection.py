"""The rule of `choose`: first the size, by the scaling law, then the type, by a bigram model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from montok.evaluation.choice.results import Candidate
from montok_cards.markdown import group
from montok_manifests.names import Name, parse_size
from montok_manifests.scaling import SIZE_TOLERANCE, factor_between
from montok_manifests.tokenizer_types import TYPES

MOST_RARE_SHARE = 1 / 3
"""Set on tiny models, where a quarter of rare tokens did no harm, and nearly half did."""

_MOST_RIVALS = 8
_MOST_CANDIDATES = 10
_SIZE_TOLERANCE = 1.15


@dataclass(frozen=True)
class Selection:
    """What the rule found, before it is put into words."""

    rivals: list[Candidate]
    """The tokenizers of the chosen size, the best first."""
    close_rivals: list[Name]
    close_size: Name | None
    """A tokenizer of another size that is about as near to the best size."""
    too_large: Candidate | None
    """The smallest tokenizer that was turned down for its rare tokens, if any was."""
    best_vocab: float
    """The wanted size, or the smaller one that the text can train."""
    candidates: list[Candidate]


def select(
    names: Sequence[Name],
    wanted: float,
    measure: Callable[[Name], Candidate],
    is_close: Callable[[Name, Name], bool],
) -> Selection:
    """Choose among `names`, calling `measure` for few of them. It should cache its results."""
    eligible = names = sorted(names, key=_usualness)
    best_vocab, too_large = wanted, None
    while True:  # Move down from the wanted size until the text can train the vocabulary.
        usual = measure(usual_near(eligible, best_vocab))
        size = usual.name.vocab
        if usual.rare_tokens <= MOST_RARE_SHARE * usual.vocab:
            break
        too_large, best_vocab = usual, min(best_vocab, usual.vocab - usual.rare_tokens)
        if not (smaller := [name for name in eligible if name.vocab < size]):
            break
        eligible = smaller

    # Take the types in turn, so that many SuperBPE transitions do not crowd out another type.
    by_type = group((name for name in names if name.vocab == size), lambda name: name.type)
    in_turn = list(filter(None, chain(*zip_longest(*by_type))))
    rivals = [measure(name) for name in in_turn[:_MOST_RIVALS]]
    rivals.sort(key=lambda each: (not each.lossless, each.bits_per_byte))
    best = rivals[0]
    comparable = (each.name for each in rivals[1:] if each.lossless == best.lossless)

    # For the table and the picture, fill up with the rivals' nearest other sizes.
    families = {each.name.family for each in rivals}
    related = [name for name in names if name.family in families and name.vocab != size]
    related.sort(key=lambda name: factor_between(name.vocab, size))
    others = [measure(name) for name in related[: _MOST_CANDIDATES - len(rivals)]]
    as_near = _SIZE_TOLERANCE * factor_between(size, best_vocab)
    near = (each.name for each in others if factor_between(each.vocab, best_vocab) <= as_near)
    candidates = {*rivals, *others, too_large or best}
    return Selection(
        rivals=rivals,
        close_rivals=[name for name in comparable if is_close(name, best.name)],
        close_size=next((name for name in near if name in eligible), None),
        too_large=too_large,
        best_vocab=best_vocab,
        candidates=sorted(candidates, key=lambda each: (each.name.vocab, _usualness(each.name))),
    )


def usual_near(names: Sequence[Name], wanted: float) -> Name:
    """The most usual tokenizer of the size to try for a `wanted` vocabulary.

    Among the sizes that are near enough, one at which more types can be compared is preferred.
    """
    types_at = Counter(size for size, _ in {(name.vocab, name.type) for name in names})
    nearest_first = sorted(types_at, key=lambda size: (factor_between(size, wanted), size))
    near = [size for size in nearest_first if factor_between(size, wanted) <= SIZE_TOLERANCE]
    size = max(near, key=types_at.__getitem__, default=nearest_first[0])
    return min((name for name in names if name.vocab == size), key=_usualness)


def _usualness(name: Name) -> tuple[float, ...]:
    """Sorts the most widely used type first, and within a type the most training text."""
    type_rank, is_scaled = list(TYPES).index(name.type), name.scaling == "scaled"
    return type_rank, -parse_size(name.size), is_scaled, -(name.transition or 0)
