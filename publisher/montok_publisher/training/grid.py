"""From names to trained files, by the trainer of each type."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from montok.formats.tokenizer_json import cut, format_tokenizer
from montok.runtime.progress import silent
from montok.runtime.workers import available_cores, side_by_side
from montok_manifests.names import Name, transition_point
from montok_publisher.job import Job
from montok_publisher.steps.inputs import Material

# Beside the running cells: the interpreter, finished files, and one that is being checked.
_RESERVED_BYTES = 1500 * 10**6
_HELD_BYTES_PER_BYTE = 5


class Trained(NamedTuple):
    content: bytes
    model: bytes | None = None
    """SentencePiece's own file."""
    shared: int = 0
    """How many of its first entries, with their merges, are those of the material's BPE."""


Results = Iterator[tuple[Name, Trained | str]]
"""Each name with its files, or with the reason why it cannot be made."""


def train_names(job: Job, material: Material, names: Sequence[Name]) -> Results:
    """What a name gets does not depend on which others are asked for."""
    trainers = {"bpe": _bpe, "unigram": _unigram, "superbpe": _superbpe}
    return trainers.get(job.type, _sentencepiece)(job, material, names) if names else iter(())


def superbpe_workers(material: Material, lowest_point: int) -> int:
    """As many as there are threads, as far as the memory allows."""
    resources = material.resources
    held = _RESERVED_BYTES + _HELD_BYTES_PER_BYTE * material.text.bytes
    fit = (resources.memory_budget() - held) // material.stage_two.memory(lowest_point)
    return max(1, min(resources.threads or available_cores(), fit))


def _bpe(job: Job, material: Material, names: Sequence[Name]) -> Results:
    for name in names:
        yield name, _cut(job, material.bpe, name.vocab, shared=name.vocab)


def _unigram(job: Job, material: Material, names: Sequence[Name]) -> Results:
    from montok.learning.trainers.unigram import train_unigram

    by_size, resources = {name.vocab: name for name in names}, material.resources
    settings = job.min_frequency, resources.threads, resources.progress, material.bpe_of
    for size, result in train_unigram(material.pretokens, job.pipeline, list(by_size), *settings):
        yield (
            by_size[size],
            result if isinstance(result, str) else Trained(format_tokenizer(result)),
        )


def _sentencepiece(job: Job, material: Material, names: Sequence[Name]) -> Results:
    from montok.learning.trainers.sentencepiece import train_sentencepiece

    by_size, resources = {name.vocab: name for name in names}, material.resources
    settings = job.pipeline, job.sentencepiece, resources.progress
    documents = list(chain.from_iterable(material.documents))
    for size, result in train_sentencepiece(documents, job.type, list(by_size), *settings):
        if isinstance(result, str):
            yield by_size[size], result
        else:
            yield by_size[size], Trained(format_tokenizer(result[0]), result[1])


def _superbpe(job: Job, material: Material, names: Sequence[Name]) -> Results:
    # Cells with one transition point nest, as BPE sizes do.
    cells: dict[int, list[Name]] = defaultdict(list)
    filled = len(material.bpe["model"]["vocab"])
    for name in names:
        point = transition_point(name.vocab, name.transition or 0)
        if point < job.first_entries:
            yield name, f"its transition lies within the first {job.first_entries} entries"
        elif point > filled:
            yield name, f"before the transition, {_fills_only(job, filled)}"
        else:
            cells[point].append(name)
    if not cells:
        return
    stage_two = material.stage_two
    progress = silent if len(cells) > 1 else material.resources.progress

    def train(point: int) -> dict[str, Any]:
        return stage_two.train(point, max(name.vocab for name in cells[point]), progress)

    documents = side_by_side(train, cells, superbpe_workers(material, min(cells)))
    for (point, nested), document in zip(cells.items(), documents, strict=True):
        for name in nested:
            yield name, _cut(job, document, name.vocab, shared=point)


def _cut(job: Job, largest: dict[str, Any], size: int, shared: int) -> Trained | str:
    filled = len(largest["model"]["vocab"])
    if size > filled:
        return _fills_only(job, filled)
    return Trained(format_tokenizer(cut(largest, size) if size < filled else largest), None, shared)


def _fills_only(job: Job, entries: int) -> str:
    return f"the corpus fills only {entries:,} entries at minimum frequency {job.min_frequency}"
