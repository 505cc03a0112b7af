"""The text that a tokenizer is scored on: a separate corpus, or documents held out of training.

A separate corpus may be a folder with a file for each language, as FLORES is. Only the files of the
wanted language are then read.
"""

import hashlib
import logging
import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, filterfalse, groupby
from pathlib import Path

from montok.corpus.listing import is_no_corpus
from montok.corpus.readers import KNOWN_FORMATS, format_of
from montok.corpus.sources import Source, files_in_folder, find_sources
from montok.corpus.spec import Corpus, CorpusSpec, as_corpus
from montok.corpus.stream import Batch, Reading, TextDigest
from montok_manifests.errors import InputError, first_few
from montok_manifests.languages import is_multilingual, matching_languages, parse_language
from montok_manifests.manifest import Text
from montok_manifests.parallel import LengthProfile

_log = logging.getLogger(__name__)

MAX_EVAL_BYTES = 100 * 10**6
"""Evaluation text is kept in memory, and encoded once for each tokenizer."""
MAX_EVAL_DOCUMENT_BYTES = 10 * 10**6
"""`tokenizers` needs about a hundred times a document's size to encode it."""
HELD_OUT_BYTES = 10**6
EXTENSION_HELD_OUT_BYTES = 100_000
"""`extend` and `warm` both use this amount, so that they hold out the same documents."""

_LONG = 1 << 32
"""Added to the hash of a document that would fill over a quarter of the held-out text."""
_RELEASED_BATCH_BYTES = 1 << 21
_NAMED_BY_LANGUAGE = re.compile(r"([a-z]{3}[_-]([a-z]{4}))(\..*)?", re.IGNORECASE)
# Beside its languages, FLORES has tables of metadata and varieties such as cat_Latn_vale1252.
_FLORES_EXTRAS = re.compile(r"metadata|[a-z]{3}_[A-Z][a-z]{3}_[a-z]{4}\d{4}\.")


@dataclass(frozen=True)
class Sample:
    """Documents to score on, in memory."""

    label: str
    """Names the text in messages and tables."""
    documents: list[str] = field(repr=False)
    text: Text
    held_out: bool = False
    languages: Mapping[str, "Sample"] = field(default_factory=dict, repr=False)
    """The same documents by language, for a multilingual tokenizer."""
    balanced: bool = False
    """True if a `fairbpe` is balanced on this text."""

    @cached_property
    def profile(self) -> LengthProfile:
        """For the test of whether this text is parallel to another."""
        return LengthProfile(len(document.encode()) for document in self.documents)

    @cached_property
    def remove_from(self) -> Callable[[Batch], Batch]:
        """A function that removes this text from a batch of training documents."""
        from montok.corpus.overlap import EvaluationLines  # Only training installs NumPy.

        return EvaluationLines(self.documents).remove_from

    @classmethod
    def of(cls, label: str, documents: Iterable[str]) -> "Sample":
        texts, digest = list(documents), TextDigest()
        digest.add(label, [text.encode() for text in texts])
        return cls(label, texts, digest.text())


def read_sample(
    corpus: CorpusSpec,
    *,
    lang: str | None = None,
    find: Callable[[Corpus], list[Source]] = find_sources,
) -> Sample:
    """Read a whole corpus, and refuse one that is too large to keep in memory."""
    corpus = in_language(corpus, lang)
    reading = Reading(corpus, MAX_EVAL_BYTES, sources=find(corpus))
    sample = _read(reading)
    if reading.reached_budget:
        raise InputError(
            f"{corpus} is larger than {MAX_EVAL_BYTES // 10**6} MB, the limit for evaluation text. "
            "Give a part of it: a megabyte is plenty."
        )
    return sample


def read_start(corpus: CorpusSpec, most: int, *, lang: str | None) -> Sample:
    """Read up to `most` bytes of a corpus. The sample's label says so if there is more."""
    return _read(Reading(in_language(corpus, lang), most))


def _read(reading: Reading) -> Sample:
    documents = []
    for batch in reading:
        for index, document in enumerate(batch.documents):
            if len(document) > MAX_EVAL_DOCUMENT_BYTES:
                raise InputError(
                    f"{batch.place(index)} is longer than {MAX_EVAL_DOCUMENT_BYTES // 10**6} MB, "
                    "the limit for one document of evaluation text. Break it into lines."
                )
            documents.append(document.decode())
    text = reading.digest.text()
    label = first_few(text.sources)
    if reading.budget and reading.reached_budget:
        label = (
            f"{'the first ' * (len(reading.sources) == 1)}{reading.budget / 10**6:g} MB of {label}"
        )
    return Sample(label, documents, text)


class HoldOut:
    """Keeps the text that a result is scored on out of the text that it is trained on.

    It holds out one document in `one_in`, up to `most` bytes, and none if `most` is 0. It takes the
    documents with the lowest hashes, so all copies of a document go the same way, and the order of
    the corpus does not matter. With `at_least_one`, even a corpus of two documents gives up one.

    It also removes the `evaluation` texts from the corpus. Use a new `HoldOut` for each pass.
    """

    def __init__(
        self,
        most: int = HELD_OUT_BYTES,
        one_in: int = 100,
        *,
        evaluation: Iterable[Sample] = (),
        at_least_one: bool = False,
    ) -> None:
        self._most, self._one_in, self._at_least_one = most, one_in, at_least_one
        self._evaluation = list(evaluation)
        self._removed_bytes = self._removed_documents = self._documents = 0
        self._held: dict[tuple[Source, bytes], _Copies] = {}  # In the order of the corpus.
        self._held_bytes = 0
        self._limit = 2 * _LONG  # A document that ranks at or above this will not be held out.

    def withhold(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield the documents to train on.

        Which hashes are the lowest is known only at the end. So a candidate is kept back until
        others displace it, and then follows later documents. Counting does not depend on order.
        """
        if self._evaluation:
            batches = self._without_evaluation_text(batches)
        if not self._most:
            yield from batches
            return
        for batch in batches:
            if (rest := self._take_candidates(batch)).documents:
                yield rest
            if self._held_bytes > 2 * self._most:
                yield from self._release(self._lowest_that_fit())
        yield from self._release(self._final_choice())

    def sample(self, of: Container[Source] | None = None) -> Sample | None:
        """The held-out documents (from the sources in `of`), each once. None if there are none."""
        digest, documents = TextDigest(), dict[bytes, str]()
        for source, document in self._held:
            if (of is None or source in of) and document.strip() not in documents:
                digest.add(source.public_name, [document])
                documents[document.strip()] = document.decode()
        if not documents:
            return None
        return Sample("held-out text", list(documents.values()), digest.text(), held_out=True)

    def without_removed(self, read: Text) -> Text:
        """The record of a corpus that was `read`, less the evaluation text that was removed.

        The hash then covers the evaluation text too, since the result depends on both.
        """
        if not self._removed_bytes:
            return read
        hashes = read.sha256 + "".join(sorted({each.text.sha256 for each in self._evaluation}))
        return replace(
            read,
            sha256=hashlib.sha256(hashes.encode()).hexdigest(),
            bytes=read.bytes - self._removed_bytes,
            documents=read.documents - self._removed_documents,
        )

    def _without_evaluation_text(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        is_any_left = False
        for batch in batches:
            rest = batch
            for sample in self._evaluation:
                rest = sample.remove_from(rest)
            dropped = len(batch.documents) - len(rest.documents)
            self._removed_documents += dropped
            self._removed_bytes += sum(map(len, batch.documents)) + dropped
            self._removed_bytes -= sum(map(len, rest.documents))
            if rest.documents:
                is_any_left = True
                yield rest
        if self._removed_bytes and not is_any_left:
            labels = first_few([each.label for each in self._evaluation])
            raise InputError(
                f"Nothing is left to train on, because the whole corpus is also evaluation text "
                f"({labels}). Evaluate on other text, or give none to score on held-out documents."
            )
        if self._removed_bytes:
            _log.warning(
                "Left out %s bytes of the corpus (%s whole documents), which are used for scoring.",
                f"{self._removed_bytes:,}",
                f"{self._removed_documents:,}",
            )

    def _take_candidates(self, batch: Batch) -> Batch:
        """Keep back the documents that may be held out, and return the others."""
        self._documents += len(batch.documents)
        limit, passed_on = self._limit, [True] * len(batch.documents)
        checksums = enumerate(map(zlib.crc32, map(bytes.strip, batch.documents)))
        for index, checksum in [each for each in checksums if each[1] < limit]:
            document = batch.documents[index]
            rank = checksum + _LONG * (len(document.strip()) > self._most // 4)
            if rank >= limit:
                continue
            if (batch.source, document) not in self._held:
                self._held[batch.source, document] = _Copies(rank, batch.numbers[index])
                self._held_bytes += len(document)
            self._held[batch.source, document].count += 1
            passed_on[index] = False
        return batch.where(passed_on)

    def _lowest_that_fit(self) -> list[int]:
        """Lower the limit until the candidates fit in `most` bytes, and return their ranks."""
        sizes = {copies.rank: len(text.strip()) for (_, text), copies in self._held.items()}
        ranks = sorted(sizes)
        fitting = max(bisect_right(list(accumulate(map(sizes.__getitem__, ranks))), self._most), 1)
        if fitting < len(ranks):
            self._limit = ranks[fitting]
        return ranks[:fitting]

    def _final_choice(self) -> list[int]:
        """The lowest ranks whose documents, with their copies, stay within the corpus's share."""
        counts: Counter[int] = Counter()
        for copies in self._held.values():
            counts[copies.rank] += copies.count
        ranks, room, chosen = self._lowest_that_fit(), self._documents // self._one_in, []
        for rank in ranks:
            if counts[rank] <= room and rank < _LONG:
                chosen.append(rank)
                room -= counts[rank]
        if self._at_least_one and not chosen:
            return [rank for rank in ranks[:1] if counts[rank] < self._documents]
        return chosen

    def _release(self, ranks_to_keep: Iterable[int]) -> Iterator[Batch]:
        """Give back the other candidates, with all their copies."""
        keep = set(ranks_to_keep)
        released = [key for key, copies in self._held.items() if copies.rank not in keep]
        for source, keys in groupby(released, lambda key: key[0]):
            batch, size = Batch(source, [], []), 0
            for _, document in keys:
                copies = self._held.pop((source, document))
                self._held_bytes -= len(document)
                for number in range(copies.first_number, copies.first_number + copies.count):
                    if size > _RELEASED_BATCH_BYTES:
                        yield batch
                        batch, size = Batch(source, [], []), 0
                    batch.numbers.append(number)
                    batch.documents.append(document)
                    size += len(document)
            yield batch


@dataclass(slots=True)
class _Copies:
    """The copies of one document in one source."""

    rank: int
    first_number: int
    count: int = 0


def in_language(corpus: CorpusSpec, lang: str | None) -> Corpus:
    """Replace each folder of languages in a corpus by its files in `lang`, a code or a name."""
    corpus = as_corpus(corpus)
    paths = (path for address in corpus.addresses for path in _in_language(address, lang))
    return replace(corpus, sources=tuple(paths))


def _in_language(address: str, lang: str | None) -> list[str]:
    if not (files := files_by_language(address)):
        return [address]
    if lang is None:
        _log.warning("Reading all %d languages of %s. Choose one with --lang.", len(files), address)
    if lang is None or (lang not in files and is_multilingual(lang.strip().lower())):
        return [path for paths in files.values() for path in paths]
    match matching_languages(lang, files):
        case [code]:
            return files[code]
        case []:
            raise InputError(
                f"{address} has files for {len(files)} languages, such as {min(files)}, and none "
                f"for {lang}. Check the language, or name the files to score on."
            )
        case codes:
            raise InputError(f"{address} has {lang} as {' and '.join(codes)}. Give one as --lang.")


def files_by_language(address: str) -> dict[str, list[str]]:
    """The files of a folder by language, or nothing unless most files are named by language.

    The files of one language may be in several subfolders, such as `dev` and `devtest`.
    """
    named: dict[str, list[str]] = {}
    unnamed = []
    for path in filterfalse(is_no_corpus, files_in_folder(address)):
        if lang := language_of(path):
            named.setdefault(lang, []).append(path)
        elif format_of(path) in KNOWN_FORMATS and not _FLORES_EXTRAS.match(Path(path).name):
            unnamed.append(path)
    if len(named) < 2 or len(unnamed) > sum(map(len, named.values())):
        return {}
    if unnamed:
        raise InputError(
            f"{address} has a file for each language, but the language of {unnamed[0]} is unknown. "
            f"Name that file by its language, as in {min(named)}.txt, or move it out of the folder."
        )
    return dict(sorted(named.items()))


def language_of(path: str) -> str | None:
    """The language in a file's name: `eng_latn` for `eng_Latn.devtest`, None for `our_text.txt`."""
    if not (match := _NAMED_BY_LANGUAGE.fullmatch(Path(path).name)):
        return None
    from montok.text.scripts import is_script  # Its tables would slow the start of every command.

    script = match[2].lower()
    return parse_language(match[1]) if is_script(script) or script == "code" else None
