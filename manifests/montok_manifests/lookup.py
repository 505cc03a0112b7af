"""Choose the tokenizer that answers a request which leaves out the corpus size or the transition.

Models depend on the ids that `load("bpe", "afr_latn", 8192)` gave them. So when several tokenizers
match a request, the one that entered the suite first keeps answering until it is retired.
`changes.add` records that order in each entry's `arrival`.
"""

from collections.abc import Sequence
from typing import TypeVar

from montok_manifests.changes import difference
from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry, Manifest, Target
from montok_manifests.names import DEFAULT_SIZE, Family, Name, ShortName, parse_target

T = TypeVar("T", Entry, Target)


def find_entry(
    manifest: Manifest, family: Family, vocab: int, derive: bool = False
) -> Entry | None:
    """The entry of `vocab` entries or, with `derive`, the one to cut that size from.

    With `derive`, a larger entry answers in place of an exact one only if it did so before the
    exact one arrived, and a cut of it has other ids.
    """
    exact = [e for e in manifest.tokenizers if e.name in family and e.name.vocab == vocab]
    larger = [
        entry
        for entry in (manifest.offered.tokenizers if derive else ())
        if entry.name in family and entry.name.vocab > vocab
        if all(rank(entry) < rank(other) for other in exact)
    ]
    if not larger:
        return _choose(manifest, exact) if exact else None
    source = _choose(manifest, larger)
    alike = (e for e in exact if e.name.family == source.name.family and not difference(e, source))
    return next(alike, source)


def find_target(
    manifest: Manifest, family: Family, asked: int | str | Name | ShortName
) -> Target | None:
    """The size that was chosen for a token count, or for the count of a reference tokenizer."""
    wanted = parse_target(asked)

    def answers(target: Target) -> bool:
        if isinstance(wanted, ShortName):
            return target.reference is not None and target.reference in wanted
        return wanted == target.tokens

    matches = [target for target in manifest.targets if target.name in family and answers(target)]
    offered = [target for target in matches if not manifest.is_retired(target.name)]
    reached = [target for target in offered if target.reached]
    return _choose(manifest, reached or offered or matches) if matches else None


def rank(entry: Entry) -> tuple[int, bool]:
    """Of the entries that match one request, the one with the lowest rank answers."""
    return entry.arrival, entry.name.size != DEFAULT_SIZE


def _choose(manifest: Manifest, matches: Sequence[T]) -> T:
    """The earliest arrival. If that is retired, its successor or else the next to arrive."""
    earliest = min(match.arrival for match in matches)
    first = [match for match in matches if match.arrival == earliest]
    later = [m for m in matches if m.arrival > earliest and not manifest.is_retired(m.name)]
    if later and all(manifest.is_retired(match.name) for match in first):
        successors = {manifest.retirements[str(match.name)].use for match in first}
        return _choose(manifest, [m for m in later if str(m.name) in successors] or later)

    def preference(match: T) -> tuple[bool, ...]:
        return match.name.size != DEFAULT_SIZE, manifest.is_retired(match.name)

    best = [match for match in first if preference(match) == min(map(preference, first))]
    # Tokenizers that arrived together have no order, and picking one would be a guess.
    for field, plural in {"size": "corpus sizes", "transition": "transitions"}.items():
        values = list(dict.fromkeys(getattr(match.name, field) for match in best))
        if len(values) > 1:
            raise InputError(
                f"The suite has that tokenizer for several {plural}: "
                f"{', '.join(map(str, values))}. Choose one, as in {field}={values[0]!r}, or give "
                f"a full name such as {best[0].name}."
            )
    return min(best, key=lambda match: match.name.vocab)
