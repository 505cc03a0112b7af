"""The rule of `choose`: first the size, by the scaling law, then the type, by a bigram model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from montok.evaluation.choice.measuring import Measurement
from montok.evaluation.choice.results import Candidate
from montok_cards.markdown import grouped
from montok_manifests.names import Name, parse_size
from montok_manifests.scaling import SIZE_TOLERANCE, factor_between
from montok_manifests.tokenizer_types import TYPES

MOST_RARE_SHARE = 1 / 3
"""Set on tiny models, where a quarter of rare tokens did no harm, and nearly half did."""

_MOST_RIVALS = 8
_MOST_CANDIDATES = 10
_BITS_TOLERANCE = 0.01
_SIZE_TOLERANCE = 1.15


@dataclass(frozen=True)
class Selection:
    """What the rule found, before it is put into words."""

    rivals: list[Candidate]
    """The tokenizers of the chosen size, the best first."""
    close_rivals: list[Candidate]
    close_size: Candidate | None
    """A tokenizer of another size that is about as near to the best size."""
    too_large: Candidate | None
    """The smallest tokenizer that was turned down for its rare tokens, if any was."""
    best_vocab: float
    """The wanted size, or the smaller one that the text can train."""
    candidates: list[Candidate]


def select(names: list[Name], wanted: float, measure: Callable[[Name], Measurement]) -> Selection:
    """Choose among `names`, calling `measure` for few of them. It should cache its results."""
    by_size = grouped(sorted(names, key=_usualness), lambda name: name.vocab)
    sizes, best_vocab, too_large = sorted(by_size), wanted, None
    while True:  # Move down from the wanted size until the text can train the vocabulary.
        size = _nearest_size(sizes, best_vocab, by_size)
        usual = measure(by_size[size][0]).candidate
        if usual.rare_tokens <= MOST_RARE_SHARE * usual.vocab:
            break
        too_large, best_vocab = usual, min(best_vocab, usual.vocab - usual.rare_tokens)
        if size == sizes[0]:
            break
        sizes = sizes[: sizes.index(size)]

    # Take the types in turn, so that many SuperBPE transitions do not crowd out another type.
    in_turn = chain(*zip_longest(*grouped(by_size[size], lambda name: name.type).values()))
    rivals = [measure(name) for name in list(filter(None, in_turn))[:_MOST_RIVALS]]
    rivals.sort(key=lambda each: (not each.candidate.lossless, each.candidate.bits_per_byte))
    best = rivals[0].candidate
    close = [
        each.candidate
        for each in rivals[1:]
        if each.candidate.lossless == best.lossless and each.is_close_to(rivals[0], _BITS_TOLERANCE)
    ]

    # For the table and the picture, fill up with the rivals' nearest other sizes.
    families = {each.candidate.name.family for each in rivals}
    related = [name for name in names if name.family in families and name.vocab != size]
    related.sort(key=lambda name: (factor_between(name.vocab, size), _usualness(name)))
    others = [measure(name).candidate for name in related[: _MOST_CANDIDATES - len(rivals)]]
    as_near = _SIZE_TOLERANCE * factor_between(size, best_vocab)
    close_sizes = (
        other
        for other in others
        if other.name.vocab in sizes and factor_between(other.vocab, best_vocab) <= as_near
    )
    candidates = {*(each.candidate for each in rivals), *others, too_large or best}
    return Selection(
        rivals=[each.candidate for each in rivals],
        close_rivals=close,
        close_size=next(close_sizes, None),
        too_large=too_large,
        best_vocab=best_vocab,
        candidates=sorted(candidates, key=lambda each: (each.name.vocab, _usualness(each.name))),
    )


def usual_near(names: Sequence[Name], vocab: float) -> Name:
    """The most usual tokenizer of the size that `select` would try first for `vocab`."""
    by_size = grouped(sorted(names, key=_usualness), lambda name: name.vocab)
    return by_size[_nearest_size(list(by_size), vocab, by_size)][0]


def _nearest_size(sizes: Sequence[int], wanted: float, by_size: Mapping[int, list[Name]]) -> int:
    """Among the sizes that are near enough, prefer one at which more types can be compared."""
    nearest_first = sorted(sizes, key=lambda size: factor_between(size, wanted))
    near = [size for size in nearest_first if factor_between(size, wanted) <= SIZE_TOLERANCE]
    return max(
        near, key=lambda size: len({n.type for n in by_size[size]}), default=nearest_first[0]
    )


def _usualness(name: Name) -> tuple[float, ...]:
    """Sorts the most widely used type first, and within a type the most training text."""
    type_rank, is_scaled = list(TYPES).index(name.type), name.scaling == "scaled"
    return type_rank, -parse_size(name.size), is_scaled, -(name.transition or 0)
