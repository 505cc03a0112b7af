"""The text that a tokenizer is scored on: a corpus of its own, or a held-out share.

A parallel folder has files named by language, as FLORES has. Only one language of it is read.
"""

import logging
import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from montok.corpus.sources import Source, files_in, find_sources
from montok.corpus.spec import Corpus, CorpusSpec, as_corpus
from montok.corpus.stream import Batch, Reading, TextDigest
from montok.corpus.suffixes import is_corpus_file
from montok_manifests.errors import InputError
from montok_manifests.languages import is_multilingual, language_name, parse_language
from montok_manifests.manifest import Text

_log = logging.getLogger(__name__)

MAX_EVAL_BYTES = 100 * 10**6
"""Evaluation text is kept in memory, and encoded once for each tokenizer."""
MAX_EVAL_DOCUMENT_BYTES = 10 * 10**6
"""`tokenizers` needs about a hundred times a document's size to encode it."""
HELD_OUT_BYTES = 10**6
EXTENSION_HELD_OUT_BYTES = 100_000
"""`extend` and `warm` hold out the same documents."""

_FIRST_STRIDE = 100
_NAMED_BY_LANGUAGE = re.compile(r"([a-z]{3}[_-]([a-z]{4}))(\..*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    label: str
    """For people: which text this is."""
    documents: list[str] = field(repr=False)
    text: Text
    held_out: bool = False
    languages: Mapping[str, "Sample"] = field(default_factory=dict, repr=False)
    """The same documents by language, for a tokenizer of many."""
    balanced: bool = False
    """A tokenizer's merges are balanced on it."""

    @classmethod
    def of(cls, label: str, documents: Iterable[str]) -> "Sample":
        """Of text that is already in memory."""
        texts, digest = list(documents), TextDigest()
        digest.add(label, [text.encode() for text in texts])
        return cls(label, texts, digest.text())


def read_sample(
    corpus: CorpusSpec,
    *training: Reading,
    lang: str | None = None,
    find: Callable[[Corpus], list[Source]] = find_sources,
) -> Sample:
    """All of a corpus. It is refused if too long, and warned of if part of `training`."""
    corpus = in_language(corpus, lang)
    reading = Reading(corpus, MAX_EVAL_BYTES, sources=find(corpus))
    trained_on = {source.identity for part in training for source in part.sources}
    for source in reading.sources:
        if source.identity in trained_on:
            _log.warning("%s is also in the training corpus, which flatters scores.", source.name)
    sample = _read(reading)
    if reading.reached_budget:
        raise InputError(
            f"{corpus} reaches {MAX_EVAL_BYTES // 10**6} MB, the limit for evaluation text. "
            "Give a part of it: a megabyte is plenty."
        )
    return sample


def read_start(corpus: CorpusSpec, most: int, *, lang: str | None) -> Sample:
    """The first `most` bytes of a corpus. The label says so if there is more."""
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
    label = ", ".join(text.sources)
    if reading.budget and reading.reached_budget:
        label = f"the first {reading.budget / 10**6:g} MB of {label}"
    return Sample(label, documents, text)


class HoldOut:
    """Keeps every 100th document; every 200th, 400th, ... if that exceeds `most` bytes.

    So the sample spans the whole corpus, and depends on nothing but the order of its documents.
    None may take more than a quarter of it.
    """

    def __init__(self, most: int = HELD_OUT_BYTES, stride: int = _FIRST_STRIDE) -> None:
        self._held: dict[int, Batch] = {}  # By their place in the corpus.
        self._most, self._stride, self._bytes = most, stride, 0

    def withhold(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass on the rest. A document that is given back comes late, which counting ignores."""
        seen = 0
        for batch in batches:
            count = len(batch.documents)
            first_due = self._stride - 1 - seen % self._stride
            for i in reversed(range(first_due, count, self._stride)):
                if len(batch.documents[i]) <= self._most // 4:
                    self._bytes += len(batch.documents[i])
                    one = Batch(batch.source, [batch.numbers.pop(i)], [batch.documents.pop(i)])
                    self._held[seen + i + 1] = one
            seen += count
            yield batch
            while self._bytes > self._most:
                self._stride *= 2
                due = sorted(place for place in self._held if place % self._stride)
                for source, group in groupby(map(self._held.pop, due), lambda one: one.source):
                    taken = [(one.numbers[0], one.documents[0]) for one in group]
                    numbers, documents = [n for n, _ in taken], [text for _, text in taken]
                    self._bytes -= sum(map(len, documents))
                    yield Batch(source, numbers, documents)

    def sample(self, of: Container[Source] | None = None) -> Sample | None:
        """In the order of the corpus. None if it had too few documents to spare one."""
        digest, documents = TextDigest(), []
        for _, batch in sorted(self._held.items()):
            if of is None or batch.source in of:
                digest.add(batch.source.public_name, batch.documents)
                documents.append(batch.documents[0].decode())
        if not documents:
            return None
        return Sample("held-out text", documents, digest.text(), held_out=True)


def in_language(corpus: CorpusSpec, lang: str | None) -> Corpus:
    """With each parallel folder replaced by its files in `lang`, a code or an English name."""
    corpus = as_corpus(corpus)
    own = (path for address in corpus.addresses for path in _in_language(address, lang))
    return replace(corpus, sources=tuple(own))


def _in_language(address: str, lang: str | None) -> list[str]:
    if not (files := files_by_language(address)):
        return [address]
    paths = [path for own in files.values() for path in own]
    if lang is None:
        _log.warning("Reading all %d languages of %s. Choose one with --lang.", len(files), address)
        # A folder makes the shorter label, but reading it would leave out FLORES's `.dev` files.
        return [address] if all(map(is_corpus_file, paths)) else paths
    word = lang.strip().lower()
    codes = [
        code
        for code in files
        if word.replace("-", "_") in (code, code[:3]) or word == language_name(code).lower()
    ]
    if len(codes) == 1:
        return files[codes[0]]
    if codes:
        raise InputError(f"{address} has {lang} as {' and '.join(codes)}. Give one as --lang.")
    if is_multilingual(word):
        return paths
    raise InputError(
        f"{address} has files for {len(files)} languages, such as {min(files)}, and none for "
        f"{lang}. Check the language, or name the files to score on."
    )


def files_by_language(address: str) -> dict[str, list[str]]:
    """The files of a parallel folder, or nothing for any other address.

    A language's files may be in several subfolders, such as `dev` and `devtest`.
    """
    folder = os.path.expanduser(address)
    if not os.path.isdir(folder):
        return {}
    named: dict[str, list[str]] = {}
    unnamed = []
    for path in files_in(folder):
        if lang := language_of(path):
            named.setdefault(lang, []).append(path)
        else:
            unnamed.append(path)
    if len(named) < 2 or len(unnamed) > sum(map(len, named.values())):
        return {}
    if unnamed:
        _log.warning("Files not named by language are left out, such as %s.", unnamed[0])
    return dict(sorted(named.items()))


def language_of(path: str) -> str | None:
    """The language that a file is named by, as `eng_Latn.devtest` is and `our_text.txt` is not."""
    if not (match := _NAMED_BY_LANGUAGE.fullmatch(Path(path).name)):
        return None
    from montok.text.scripts import is_script  # Its tables would slow every command's start.

    script = match[2].lower()
    return parse_language(match[1]) if is_script(script) or script == "code" else None
