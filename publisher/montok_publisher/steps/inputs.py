"""Read and count a corpus once, for all the jobs that train on it."""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from itertools import chain

from montok.corpus import Batch, Corpus, EvalCorpus, HoldOut, Mixture, Reading, as_corpus, parts
from montok.corpus.parts import Find, Part
from montok.corpus.sample import HELD_OUT_BYTES, Sample, read_sample
from montok.corpus.stream import TextDigest
from montok.learning.counts.pretokens import count_corpus
from montok.runtime.progress import READING, Progress, silent
from montok.runtime.workers import Resources
from montok.text.special_tokens import missing_markers
from montok_manifests.errors import InputError, first_few
from montok_manifests.languages import byte_premiums, is_multilingual
from montok_manifests.manifest import Text
from montok_publisher.job import Job
from montok_publisher.steps.filters import TextFilters
from montok_publisher.trainers import trainer_of
from montok_publisher.trainers.shared import LanguageCounts, Needs, SharedText

_log = logging.getLogger(__name__)

_BALANCE_ONE_IN, _BALANCE_BYTES = 10, 200_000
"""Without parallel text, each language holds out one document in ten, up to this many bytes."""


class TrainingInputs:
    """The counted training text and the texts to score on. Creating this object reads them all."""

    def __init__(self, jobs: Sequence[Job], resources: Resources, find: Find) -> None:
        self._job = job = jobs[0]
        _warn_of_missing_markers(job)
        self.resources = resources
        self._parts = _planned(job, find, resources.progress)
        self._readings = [part.reading(silent) for part in self._parts]
        has_many = job.row.balances or is_multilingual(job.language)
        self._languages = parts.sources_by_language(self._parts) if has_many else {}
        self._filters = TextFilters(job)
        self._hold_outs: list[HoldOut] = []
        self.samples = [self._sample(corpus, find) for corpus in job.scored_on]
        self.settings: dict[str, object] = {}
        """Settings that affect the tokenizers, and are known only once the text has been read."""
        needs = [
            trainer_of(each.type).needs(name, each.first_entries)
            for each in jobs
            for name in each.largest_names()
        ]
        self.shared = self._count_apart(needs, find) if job.row.balances else self._count(needs)
        self._check_amounts()
        self._filters.check_script()
        self.read = _joined([reading.digest.text() for reading in self._readings])
        """All the text that was read."""
        self.text = self._filters.recorded_in(self.read)
        """The text that was read, less any evaluation text that was removed from it."""
        for hold_out in self._hold_outs:
            self.text = hold_out.without_removed(self.text)
        self.reachable = 0
        """How many of the shared BPE's first entries an earlier check has found reachable."""

    @cached_property
    def sha256_in_order(self) -> str | None:
        """The digest of the text that `--size` gives under sampling version 1.

        That version reads the files in order until the budget is full. Doing so takes another pass
        over the corpus, so with a pipe the digest is unknown.
        """
        if any(source.is_pipe for part in self._parts for source in part.langs):
            return None
        return _joined([_first_documents(part) for part in self._parts]).sha256

    def _sample(self, corpus: Corpus, find: Find) -> Sample:
        if self._languages:
            return parts.read_languages(corpus, self._languages, find=find)
        return read_sample(corpus, lang=self._job.language, find=find)

    def _batches(self, readings: Iterable[Reading], hold_out: HoldOut) -> Iterator[Batch]:
        """The documents to train on."""
        self._hold_outs.append(hold_out)
        self.resources.progress(READING, 0, self._job.budget())
        # Copies go first, or a held-out page would be trained on under another date.
        for batch in hold_out.withhold(chain.from_iterable(map(self._filters.apply, readings))):
            done = sum(reading.digest.bytes for reading in self._readings)
            self.resources.progress(READING, done, self._job.budget())
            yield batch

    def _shared_text(self, batches: Iterable[Batch], needs: Sequence[Needs]) -> SharedText:
        job = self._job
        settings = job.pipeline, job.min_frequency, self.resources
        return SharedText(batches, needs, *settings, merges=job.merges, counting=job.counting)

    def _count(self, needs: Sequence[Needs]) -> SharedText:
        hold_out = HoldOut(0 if self._job.eval else HELD_OUT_BYTES, evaluation=self.samples)
        batches = parts.repeated(self._batches(self._readings, hold_out), self._parts)
        shared = self._shared_text(batches, needs)
        if whole := hold_out.sample():
            held = {lang: hold_out.sample(set(own)) for lang, own in self._languages.items()}
            languages = {lang: sample for lang, sample in held.items() if sample}
            self.samples.insert(0, replace(whole, languages=languages))
        return shared

    def _count_apart(self, needs: Sequence[Needs], find: Find) -> SharedText:
        """For `fairbpe`: count each language by itself, and the text that it is balanced on."""
        job, balance = self._job, None
        if job.balance:
            balance = self._sample(as_corpus(job.balance), find)
            parts.check_parallel(balance.languages, self._languages, as_corpus(job.balance))
        elif unknown := [lang for lang in self._languages if lang not in byte_premiums()]:
            raise InputError(
                f"The byte premium of {first_few(unknown)} is not known, so held-out text cannot "
                "be compared across the languages. Give parallel text with --balance."
            )
        shared = self._shared_text((), needs)
        held: dict[str, Sample] = {}
        for lang, sources in self._languages.items():
            most = 0 if balance else _BALANCE_BYTES
            hold_out = HoldOut(most, _BALANCE_ONE_IN, evaluation=self.samples)
            readings = [reading for reading in self._readings if reading.sources[0] in sources]
            pretokens = shared.count(self._batches(readings, hold_out))
            if not (sample := balance.languages[lang] if balance else hold_out.sample()):
                raise InputError(
                    f"{lang} has too few short documents to hold any out for balancing. Give more "
                    "text, or parallel text with --balance."
                )
            held[lang], documents = sample, [text.encode() for text in sample.documents]
            batch = Batch(sources[0], list(range(1, len(documents) + 1)), documents)
            amount = 1 if balance else sum(map(len, documents)) / byte_premiums()[lang]
            counts = count_corpus([batch], job.pipeline, threads=1).pretokens
            shared.languages.append(LanguageCounts(lang, pretokens, counts, amount))
        # The score on the balancing text comes last, because that text is no independent test.
        if not balance:
            pooled = [document for sample in held.values() for document in sample.documents]
            text = _joined([sample.text for sample in held.values()])
            balance = Sample("held-out text", pooled, text, held_out=True, languages=held)
        others = [other for other in self.samples if other.text.sha256 != balance.text.sha256]
        self.samples = [*others, replace(balance, balanced=True)]
        self.settings = {"balance_sha256": balance.text.sha256, "languages": list(self._languages)}
        shared.fairness = job.fairness
        return shared

    def _check_amounts(self) -> None:
        job = self._job
        short = [r for r in self._readings if r.budget and not r.reached_budget]
        if short and not job.row.balances:
            repeat = " To repeat a short part, give --upsample." * (len(self._parts) > 1)
            raise InputError(
                f"{short[0].corpus} holds {short[0].digest.bytes:,} bytes of text, and {job.size} "
                f"{job.scaling} needs {short[0].budget:,}. Give a smaller size, or none to read "
                f"all.{repeat}"
            )
        if short:
            names = first_few([reading.corpus for reading in short])
            _log.warning("These hold less than their share of %s: %s.", job.size, names)


def _planned(job: Job, find: Find, progress: Progress) -> list[Part]:
    """The parts of the job's corpus, each with how much of it to read and to repeat."""
    corpus, found = job.corpus, parts.parts_of(job.mixture, find)
    by_language = bool(parts.sources_by_language(found))
    if job.row.balances and not by_language:
        unnamed = (s.name for part in found for s, lang in part.langs.items() if lang is None)
        cause = next((f"{name} is not named by language" for name in unnamed), "there is only one")
        raise InputError(
            f"{job.type} balances several languages, and {cause}. Give a folder with a file or a "
            "subfolder for each, such as eng_latn.txt, or a `lang` for each source of a recipe."
        )
    if job.row.balances or (job.temperature and by_language):
        found = parts.split_by_language(found)
    elif job.temperature and isinstance(corpus, Corpus):
        each = [replace(EvalCorpus(**asdict(corpus)), sources=one) for one in corpus.addresses]
        found = parts.parts_of(Mixture(each), find)
    if job.temperature or job.upsample:
        return parts.upsampled(found, job.budget(), job.temperature, progress)
    return parts.with_budgets(found, job.budget())


def _warn_of_missing_markers(job: Job) -> None:
    if missing := missing_markers(job.pipeline.chat_template or "", job.pipeline.reserved_tokens):
        _log.warning(
            "The chat template uses markers that are not tokens, so they will be split into "
            "pieces: %s. To keep each whole, give it with --special.",
            first_few(missing),
        )


def _first_documents(part: Part) -> Text:
    digest = TextDigest()
    for batch in replace(part, budget=None).reading(silent):
        for document in batch.documents:
            if part.budget and digest.bytes + len(document) + 1 > part.budget:
                return digest.text()
            digest.add(batch.source.public_name, [document])
    return digest.text()


def _joined(texts: list[Text]) -> Text:
    """One record for several texts, in this order."""
    if len(texts) == 1:
        return texts[0]
    return Text(
        tuple(dict.fromkeys(source for text in texts for source in text.sources)),
        hashlib.sha256("".join(text.sha256 for text in texts).encode()).hexdigest(),
        sum(text.bytes for text in texts),
        sum(text.documents for text in texts),
    )
