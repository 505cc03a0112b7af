"""Make the tokenizers of a job, taking from the suite whatever is still current."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from montok.corpus.sample import Sample
from montok.runtime.workers import side_by_side
from montok.suites.stores import FolderStore
from montok.text.round_trip import Counts
from montok_manifests.changes import merged
from montok_manifests.errors import InputError, NotFoundError, ValidationError
from montok_manifests.manifest import (
    Entry,
    Manifest,
    Score,
    Skip,
    Target,
    Text,
    Validation,
    describe_file,
)
from montok_manifests.names import Name, format_path, parse_path, parse_target
from montok_publisher.checkers import check_apart
from montok_publisher.job import Job
from montok_publisher.steps.inputs import Material
from montok_publisher.steps.plan import digest
from montok_publisher.training.grid import Trained, train_names
from montok_publisher.training.optimal import find_sizes


@dataclass
class Made:
    """What is ready to enter a suite."""

    manifest: Manifest
    files: dict[str, bytes] = field(default_factory=dict)
    trained: set[Name] = field(default_factory=set)
    """The names that were not there already."""

    def add(self, other: "Made") -> None:
        self.manifest = merged(self.manifest, other.manifest)
        self.files |= other.files
        self.trained |= other.trained


class _Candidate(NamedTuple):
    """Files that wait for their checks."""

    name: Name
    trained: Trained
    earlier: Entry | None
    reachable: int = 0


def make_grid(job: Job, material: Material, store: FolderStore) -> Made:
    return _make(job, material, store, job.names(material.text.bytes), optimal=False)


def make_optimal(job: Job, material: Material, store: FolderStore, unsaved: Manifest) -> Made:
    """A reference tokenizer may be in the suite, or among the `unsaved`."""
    text = material.samples[0].text
    asked = [parse_target(target) for target in job.target_tokens]
    counts = {a: _count_of(a, store, unsaved, text) if isinstance(a, Name) else a for a in asked}
    key = digest(_training_key(job, material), text.sha256, job.max_vocab)
    known = store.manifest(unsaved.lang).targets
    targets: list[Target] = []
    for family in job.families(material.text.bytes):
        found = {t.tokens: t for t in known if t.question[0] == family and t.key == key}
        if missing := sorted(set(counts.values()) - set(found)):
            sizes = find_sizes(job, material, family.transition, missing)
            for done, target in enumerate(missing):
                material.resources.progress("Finding sizes", done, len(missing))
                vocab, tokens, reached = next(sizes)
                name = replace(family, vocab=vocab)
                found[target] = Target(target, text, reached, name, tokens, key=key)
        targets += (
            replace(found[count], text=text, reference=a if isinstance(a, Name) else None)
            for a, count in counts.items()
        )
    names = sorted({target.name for target in targets if target.reached}, key=Name.sort_key)
    made = _make(job, material, store, names, optimal=True)
    made.manifest = made.manifest.adding((), (), targets)
    return made


def _make(
    job: Job, material: Material, store: FolderStore, names: Sequence[Name], optimal: bool
) -> Made:
    known = store.manifest(job.language)
    known_entries = {entry.name: entry for entry in known.tokenizers}
    key = _training_key(job, material)
    texts = [sample.text.sha256 for sample in material.samples]
    floors_key = digest(key, texts, asdict(job.floors))
    skips = {s.name: s for s in known.skipped if s.name in names and s.key in (key, floors_key)}
    entries: list[Entry] = []
    made = Made(Manifest(job.language, about=job.about))

    def report() -> None:
        material.resources.progress("Validating", len(entries) + len(skips), len(names))

    def candidates() -> Iterator[_Candidate]:
        untrained = []
        for name in [name for name in names if name not in skips]:
            if stored := _stored(store, known_entries, name, key):
                yield _Candidate(name, stored, known_entries[name])
            else:
                untrained.append(name)
        for name, result in train_names(job, material, untrained):
            if isinstance(result, str):
                skips[name] = Skip(name, result, key=key)
            else:
                made.trained.add(name)
                report()
                # Later merges cannot undo earlier ones: what one cut of a BPE proved holds for all.
                yield _Candidate(name, result, None, min(result.shared, material.reachable))

    def check(candidate: _Candidate) -> tuple[Entry, dict[str, bytes], int]:
        name, trained, earlier, reachable = candidate
        files = files_of(name, trained, optimal)
        entry = describe(job, material, name, trained, files, earlier, reachable)
        return entry, files, trained.shared

    for entry, files, shared in side_by_side(check, candidates(), material.resources.checkers()):
        material.reachable = max(material.reachable, shared)
        if shortfall := job.floors.shortfall(entry.scores):
            reason = f"it misses a floor: {shortfall}"
            skips[entry.name] = Skip(entry.name, reason, True, floors_key)
        else:
            entries.append(replace(entry, key=key))
            made.files |= files
        report()
    made.manifest = made.manifest.adding(entries, skips.values())
    return made


def _stored(
    store: FolderStore, entries: Mapping[Name, Entry], name: Name, key: str
) -> Trained | None:
    """The files of a tokenizer, if they were trained just so and are still whole."""
    if name not in entries or entries[name].key != key:
        return None
    first, *others = entries[name].files
    try:
        models = [store.read(file) for file in others if file.path.endswith(".model")]
        return Trained(store.read(first), models[0] if models else None)
    except ValidationError:
        return None


def _count_of(reference: Name, store: FolderStore, unsaved: Manifest, text: Text) -> int:
    entries = (*unsaved.tokenizers, *store.manifest(reference.lang).tokenizers)
    entry = next((entry for entry in entries if entry.name == reference), None)
    if entry is None:
        raise NotFoundError(
            f"The reference {reference} is not in the suite. Train it first, with evaluation text."
        )
    for score in entry.scores:
        if not score.held_out and score.text.documents == text.documents:
            return score.tokens
    raise InputError(
        f"Counts compare only on parallel text, and the reference {reference} has no score on "
        f"{text.documents:,} documents, as {', '.join(text.sources)} has. Score it on such text."
    )


def _training_key(job: Job, material: Material) -> str:
    holds_out = job.eval is None
    return digest(job.settings(), material.text.sha256, holds_out)


def files_of(name: Name, trained: Trained, optimal: bool) -> dict[str, bytes]:
    path = format_path(name, optimal=optimal)
    model = {f"{path.removesuffix('.json')}.model": trained.model} if trained.model else {}
    return {path: trained.content, **model}


def describe(
    job: Job,
    material: Material,
    name: Name,
    trained: Trained,
    files: Mapping[str, bytes],
    earlier: Entry | None,
    reachable: int,
) -> Entry:
    """`earlier` describes the same files. It spares the checks if it has all the scores.

    The first `reachable` entries are known to be so.
    """
    recalled = _recalled(earlier, material)
    scores, validation = recalled or _checked(job, material, name, trained, reachable)
    # A size that the grid has anyway was fixed before any text was seen.
    if parse_path(next(iter(files)))[1] and name.vocab not in job.vocab:
        scores[0] = replace(scores[0], chose_size=True)
    return Entry(
        name=name,
        files=tuple(describe_file(path, content) for path, content in files.items()),
        settings=job.settings(),
        corpus=replace(material.text, credit=job.credit, license=job.data_license),
        scores=tuple(scores),
        validation=validation,
        license=job.license,
    )


def _recalled(earlier: Entry | None, material: Material) -> tuple[list[Score], Validation] | None:
    known = {score.text.sha256: score for score in earlier.scores} if earlier else {}
    if not earlier or any(sample.text.sha256 not in known for sample in material.samples):
        return None
    scores = [
        replace(known[s.text.sha256], text=s.text, chose_size=False) for s in material.samples
    ]
    return scores, earlier.validation


def _checked(
    job: Job, material: Material, name: Name, trained: Trained, reachable: int
) -> tuple[list[Score], Validation]:
    verdict = check_apart(
        trained.content,
        name,
        job.pipeline.normalize,
        *(sample.documents for sample in material.samples),
        model=trained.model,
        byte_fallback=job.sentencepiece.byte_fallback,
        reachable=reachable,
    )
    if verdict.faults:
        raise ValidationError(
            f"{name} fails {'; '.join(verdict.faults)}. It was not written. "
            "Check the pre-tokenizer and the special tokens."
        )
    scores = list(map(_score, material.samples, verdict.counts))
    return scores, Validation(passed=True, checks=tuple(verdict.checks))


def _score(sample: Sample, counts: Counts) -> Score:
    ratios = round(counts.fertility, 4), round(counts.bytes_per_token, 4)
    return Score(sample.text, sample.held_out, counts.tokens, counts.words, *ratios)
