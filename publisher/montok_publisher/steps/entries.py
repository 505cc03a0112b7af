"""From names to manifest entries: train what the suite lacks, then check and score it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import NamedTuple

from montok.corpus.sample import Sample
from montok.evaluation.token_kinds import FindingCounter
from montok.formats.sentencepiece import SentencePieceFile
from montok.formats.tokenizer_json import TokenizerFile
from montok.runtime.workers import side_by_side
from montok.suites.stores import FolderStore
from montok_manifests import changes
from montok_manifests.errors import InputError, NotFoundError, ValidationError
from montok_manifests.lookup import find_entry
from montok_manifests.manifest import (
    Entry,
    Manifest,
    Score,
    Skip,
    Target,
    Validation,
    describe_file,
)
from montok_manifests.names import Name, ShortName, format_path, parse_target
from montok_manifests.parallel import are_parallel
from montok_manifests.tokenizer_types import TYPES
from montok_publisher.job import Job
from montok_publisher.steps.inputs import TrainingInputs
from montok_publisher.steps.plan import digest, training_key
from montok_publisher.steps.scores import counted_apart, score_of
from montok_publisher.steps.write import ConflictError, Mode
from montok_publisher.trainers import trainer_of
from montok_publisher.trainers.optimal_size import SizeSearch
from montok_publisher.trainers.shared import Result, TooLittleText, Trained
from montok_publisher.validation.tokenizer import check_tokenizer

SAMPLING_VERSION = 2
"""Raise this whenever hold-out or `--size` picks other documents from the same corpus."""


class PendingEntries(NamedTuple):
    """Validated tokenizers, skips and targets that are ready to be written to a suite."""

    manifest: Manifest
    files: dict[str, bytes]
    trained: set[Name]
    """The names that were trained in this run, and not reused from the suite."""


def is_outdated(entry: Entry) -> bool:
    """Whether today's trainer or sampling differs from the one that made `entry`."""
    versions = entry.settings.get("trainer_version", 1), entry.settings.get("sampling_version", 1)
    return versions != (TYPES[entry.name.type].trainer_version, SAMPLING_VERSION)


class EntryMaker:
    """Makes either the listed or the optimal sizes of one job, reusing what the suite has."""

    def __init__(self, job: Job, inputs: TrainingInputs, store: FolderStore, mode: Mode) -> None:
        self._job, self._inputs, self._store, self._mode = job, inputs, store, mode
        self._findings = FindingCounter(job.language)
        self._reachable = 0
        retrain_all = mode is Mode.OVERWRITE
        self._suite = Manifest(job.language) if retrain_all else store.manifest(job.language)
        self._settings = job.settings() | inputs.settings | {"sampling_version": SAMPLING_VERSION}
        self._key = training_key(job, inputs.text, self._settings)
        self._keys: set[str | None] = {self._key}
        """The training keys of what can be reused."""
        if Mode.OVERWRITE not in mode:
            self._keys |= {e.key for e in self._suite.tokenizers if self._trained_earlier(e)}
        self._reusable = {e.name: e for e in self._suite.tokenizers if e.key in self._keys}
        self._trained: set[Name] = set()

    def listed_sizes(self) -> PendingEntries:
        """Make the sizes in the job's `vocab`."""
        return self._make(self._job.names(self._inputs.read.bytes))

    def optimal_sizes(self, unsaved: Manifest) -> PendingEntries:
        """Make the sizes that the job's targets choose. A reference may still be `unsaved`."""
        targets = list(self._targets(unsaved))
        counts = {target.name: target.count for target in targets if target.reached}
        pending = self._make(sorted(counts, key=Name.sort_key), targets)
        for entry in filter(is_outdated, pending.manifest.tokenizers):
            if entry.scores[0].tokens != counts[entry.name]:
                # Today's trainer chose a size at which the suite has an earlier release's ids.
                conflict = changes.Conflict(entry.name, "the ids of an earlier release")
                raise ConflictError(conflict.message("the suite"))
        return pending

    def _trained_earlier(self, entry: Entry) -> bool:
        """Whether an earlier release trained `entry` for this job and text, by another method.

        Its training key differs from today's. Training it again could change its ids although the
        user changed nothing, so it is reused.
        """
        job, inputs, stored = self._job, self._inputs, entry.settings
        if entry.name.type != job.type or not is_outdated(entry) or not job.asks_for(stored):
            return False
        if job.balance and stored.get("balance_sha256") != inputs.settings["balance_sha256"]:
            return False
        # The key is the only record of whether the job held text out.
        if entry.key not in (None, training_key(job, entry.corpus, stored)):
            return False
        if entry.corpus.sha256 in (inputs.read.sha256, inputs.text.sha256):
            return True
        was_read_in_order = job.size is not None and "sampling_version" not in stored
        return was_read_in_order and entry.corpus.sha256 == inputs.sha256_in_order

    def _targets(self, unsaved: Manifest) -> Iterator[Target]:
        """Search for the size of each target, unless the suite records the same search."""
        job, inputs, sample = self._job, self._inputs, self._inputs.samples[0]
        wanted = [self._target_count(parse_target(t), unsaved) for t in job.target_tokens]
        keys = {key: digest(key, sample.text.sha256, job.max_vocab) for key in self._keys}
        for family in job.families(inputs.read.bytes):
            known = (t for t in self._suite.targets if t.name in family and t.key in keys.values())
            found = {target.tokens: target for target in known}
            missing = sorted({count for count, _ in wanted} - set(found))
            search = SizeSearch(family, missing, sample.documents, job.max_vocab)
            sizes = trainer_of(job.type).find_sizes(inputs.shared, search) if missing else iter(())
            for done, count in enumerate(missing):
                inputs.resources.progress("Finding sizes", done, len(missing))
                vocab, tokens, reached = next(sizes)
                name, key = family.name(vocab), keys[self._key]
                found[count] = Target(count, sample.text, reached, name, tokens, key=key)
            for count, reference in wanted:
                yield replace(found[count], text=sample.text, reference=reference, arrival=0)

    def _target_count(self, target: int | ShortName, unsaved: Manifest) -> tuple[int, Name | None]:
        """A target's token count and reference. A reference gives its count on a parallel text."""
        if isinstance(target, int):
            return target, None
        manifest, sample = self._store.manifest(target.family.lang), self._inputs.samples[0]
        if manifest.lang == unsaved.lang:
            manifest = changes.add(manifest, unsaved)
        entry = find_entry(manifest, target.family, target.vocab)
        if entry is None:
            raise NotFoundError(
                f"The reference {target} is not in the suite. Train it first, with --eval."
            )
        for score in entry.scores:
            if not score.held_out and are_parallel(score, sample.profile):
                return score.tokens, entry.name
        raise InputError(
            f"Token counts are comparable only on parallel text, and the reference {entry.name} "
            f"has no score on a line-by-line translation of {', '.join(sample.text.sources)} "
            f"({sample.text.documents:,} documents). Train it again with such text as --also-eval."
        )

    def _make(self, names: Sequence[Name], targets: Sequence[Target] = ()) -> PendingEntries:
        """Make each of `names`. If there are `targets`, they chose these sizes."""
        resources, entries, files = self._inputs.resources, [], {}
        skipped = {skip.name: skip for skip in self._lasting_skips() if skip.name in names}
        wanted = [name for name in names if name not in skipped]
        self._reachable = self._inputs.reachable
        check = partial(self._checked, bool(targets))
        results = side_by_side(check, self._candidates(wanted), resources.checkers())
        for done, (made, contents) in enumerate(results, 1):
            resources.progress("Validating", done, len(wanted))
            if isinstance(made, Skip):
                skipped[made.name] = made
            else:
                entries.append(made)
                files.update(contents)
        self._inputs.reachable = self._reachable  # Only now have all the checks passed.
        empty = Manifest(self._job.language, about=self._job.about)
        manifest = empty.adding(entries, skipped.values(), targets)
        return PendingEntries(manifest, files, self._trained)

    def _lasting_skips(self) -> list[Skip]:
        """The suite's skips that training would only repeat. A build also keeps deleted names."""
        keys = {*self._keys, *map(self._threshold_key, self._keys)}
        retired = self._suite.retirements if self._mode is Mode.RECIPE else {}
        return [s for s in self._suite.skipped if s.key in keys or str(s.name) in retired]

    def _threshold_key(self, training_key: str | None) -> str:
        """Whether a tokenizer misses a threshold also depends on the thresholds and the texts."""
        texts = [sample.text.sha256 for sample in self._inputs.samples]
        return digest(training_key, texts, asdict(self._job.floors))

    def _candidates(self, names: Sequence[Name]) -> Iterator[tuple[Name, Result]]:
        """Take each name from the suite, or else train it."""
        job, missing = self._job, []
        for name in names:
            if name in self._reusable and (files := _read_files(self._store, self._reusable[name])):
                yield name, files
            else:
                missing.append(name)
        if missing:
            trainer = trainer_of(job.type)
            for name, result in trainer.train(self._inputs.shared, missing, job.sentencepiece):
                if isinstance(result, Trained):
                    self._trained.add(name)
                yield name, result

    def _checked(
        self, optimal: bool, candidate: tuple[Name, Result]
    ) -> tuple[Entry | Skip, dict[str, bytes]]:
        """A candidate's entry and its files by path, or the reason why it is skipped."""
        job, inputs, (name, result) = self._job, self._inputs, candidate
        if isinstance(result, str):
            return Skip(name, result, key=self._key), {}
        if isinstance(result, TooLittleText):
            return Skip(name, result.reason, key=self._key, largest_vocab=result.entries), {}
        stored = None if name in self._trained else self._reusable[name]
        # An outdated tokenizer keeps the record of how it was made. It was trained on the text
        # that is held out now, so it also keeps its own held-out scores.
        outdated = stored if stored and is_outdated(stored) else None
        samples = [sample for sample in inputs.samples if not (outdated and sample.held_out)]
        scores, validation = _stored_scores(stored, samples) or self._check(name, result, samples)
        if outdated:
            held_out = [score for score in outdated.scores if score.held_out]
            scores = sorted([*held_out, *scores], key=lambda score: score.balanced)
        is_retired = stored and self._suite.is_retired(name)
        if not is_retired and (shortfall := job.floors.shortfall(scores)):
            reason = f"it misses a quality threshold: {shortfall}"
            if any(kept.name == name for kept in self._suite.tokenizers):
                reason += ". The suite keeps the tokenizer that it already has"
            return Skip(name, reason, failed=True, key=self._threshold_key(self._key)), {}
        # A size that the job lists anyway was not chosen by the evaluation text.
        if optimal and name.vocab not in job.vocab:
            scores[0] = replace(scores[0], chose_size=True)
        path = format_path(name, optimal=optimal)
        files = {path: result.file.content}
        if result.model:
            files[f"{path.removesuffix('.json')}.model"] = result.model.content
        text = outdated.corpus if outdated else inputs.text
        entry = Entry(
            name=name,
            files=tuple(describe_file(path, content) for path, content in files.items()),
            settings=outdated.settings if outdated else self._settings,
            corpus=replace(text, credit=job.credit, license=job.data_license),
            scores=tuple(scores),
            validation=validation,
            license=job.license,
            key=outdated.key if outdated else self._key,
            out_of_text=(stored or result).out_of_text,
            sampled=(stored or result).sampled,
            findings=stored.findings if stored else self._findings.count(result.file),
        )
        return entry, files

    def _check(
        self, name: Name, trained: Trained, samples: Sequence[Sample]
    ) -> tuple[list[Score], Validation]:
        """Validate a tokenizer, and score it on each sample."""
        # A token is reachable in all cuts of the shared BPE that have it, or in none. So each check
        # tests only the tokens that no other check has taken on.
        taken, self._reachable = self._reachable, max(self._reachable, trained.from_bpe)
        results = check_tokenizer(
            trained.file.content,
            name,
            self._job.pipeline.normalize,
            *(own.documents for sample in samples for own in counted_apart(sample)),
            model=trained.model.content if trained.model else None,
            byte_fallback=self._job.sentencepiece.byte_fallback,
            reachable=min(trained.from_bpe, taken),
        )
        if results.faults:
            raise ValidationError(
                f"{name} fails {'; '.join(results.faults)}. It was not written. "
                "Check the pre-tokenizer and the special tokens."
            )
        counts = iter(results.counts)
        scores = [score_of(s, [next(counts) for _ in counted_apart(s)]) for s in samples]
        return scores, Validation(passed=True, checks=tuple(results.checks))


def _read_files(store: FolderStore, entry: Entry) -> Trained | None:
    """The files of a tokenizer in the suite, or None if one is missing or damaged."""
    first, *others = entry.files
    try:
        models = [SentencePieceFile(store.read(f)) for f in others if f.path.endswith(".model")]
        return Trained(TokenizerFile(store.read(first)), models[0] if models else None)
    except ValidationError:
        return None


def _stored_scores(
    stored: Entry | None, samples: Sequence[Sample]
) -> tuple[list[Score], Validation] | None:
    """The suite's scores and validation of a tokenizer, if it has a score for every sample."""
    if not stored:
        return None
    known = {score.text.sha256: score for score in stored.scores}
    for sample in samples:
        score = known.get(sample.text.sha256)
        if not score or len(score.languages) != len(sample.languages):
            return None
    scores = [replace(known[s.text.sha256], text=s.text, chose_size=False) for s in samples]
    return scores, stored.validation
