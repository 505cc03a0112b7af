"""What to measure on: corpora, the languages of a FLORES-style folder, or text in memory."""

import glob
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import accumulate, takewhile
from pathlib import Path

from montok.corpus import Corpus, Reading, find_sources
from montok.corpus.spec import Address
from montok.text.characters import as_utf8
from montok.text.scripts import is_script
from montok_manifests.errors import InputError
from montok_manifests.languages import parse_language

_log = logging.getLogger(__name__)

CorpusSpec = Address | Corpus

DEFAULT_REFERENCE = "eng_latn"

_NAMED_BY_LANGUAGE = re.compile(r"([a-z]{3}[_-]([a-z]{4}))(\..*)?", re.IGNORECASE)
_DOCUMENTS_PER_BATCH = 4096


@dataclass(frozen=True)
class Subject:
    """A text that gets results of its own."""

    label: str
    text: Corpus | Sequence[str]
    lang: str | None = None
    """Known if its files are named by language."""
    from_folder: bool = False
    """It is one of a FLORES-style folder's languages."""

    def batches(self, budget: int | None = None) -> Iterator[list[bytes]]:
        """Its documents in UTF-8, without the blank ones. `budget` limits their bytes."""
        if isinstance(self.text, Corpus):
            yield from (batch.documents for batch in Reading(self.text, budget))
            return
        texts = self.text if budget is None else _within(self.text, budget)
        for start in range(0, len(texts), _DOCUMENTS_PER_BATCH):
            yield list(map(as_utf8, texts[start : start + _DOCUMENTS_PER_BATCH]))


def _within(texts: Sequence[str], budget: int) -> Sequence[str]:
    """The first documents that fit, each with a newline, as in a corpus."""
    ends = accumulate(len(as_utf8(text)) + 1 for text in texts)
    if not (count := sum(1 for _ in takewhile(lambda end: end <= budget, ends))):
        raise InputError(
            f"The first document is longer than the {budget:,} bytes to read. Raise max_bytes."
        )
    return texts[:count]


def in_memory(documents: Iterable[str]) -> Subject:
    texts = [documents] if isinstance(documents, str) else list(documents)
    if not all(isinstance(text, str) for text in texts):
        raise InputError("A document is not a string. Give documents as a list of strings.")
    if not (texts := [text for text in texts if text.strip()]):
        raise InputError("The documents hold no text. Give at least one that is not blank.")
    return Subject("documents", texts)


def whole(spec: CorpusSpec) -> Subject:
    corpus = spec if isinstance(spec, Corpus) else Corpus(spec)
    found = {_language_of(source.name) for source in find_sources(corpus)}
    return Subject(str(corpus), corpus, found.pop() if len(found) == 1 else None)


def subjects_of(specs: Iterable[CorpusSpec], langs: Sequence[str] = ()) -> list[Subject]:
    """One for each corpus, but one for each language of a folder, or for each of `langs` in it."""
    given = (spec if isinstance(spec, Corpus) else Corpus(spec) for spec in specs)
    corpora = list(dict.fromkeys(replace(corpus, sources=corpus.addresses) for corpus in given))
    if not corpora:
        raise InputError("There is no corpus. Give a file, a folder or a Hub dataset.")
    subjects = []
    for corpus, label in zip(corpora, _labels(corpora), strict=True):
        subjects += _languages(corpus, label, langs) or [replace(whole(corpus), label=label)]
    return subjects


def _labels(corpora: Sequence[Corpus]) -> Iterator[str]:
    """Results are told apart by these, so corpora of one name get the settings that differ."""
    settings = [field.name for field in fields(Corpus) if field.name != "sources"]
    seen: Counter[str] = Counter()
    for corpus in corpora:
        namesakes = [other for other in corpora if str(other) == str(corpus)]
        differences = ", ".join(
            f"{name}={getattr(corpus, name)}"
            for name in settings
            if len({getattr(other, name) for other in namesakes}) > 1
        )
        label = f"{corpus} ({differences})" if differences else str(corpus)
        seen[label] += 1
        yield label if seen[label] == 1 else f"{label} ({seen[label]})"


def in_languages(subjects: Sequence[Subject], langs: Sequence[str], suite: bool) -> list[Subject]:
    """Those of `langs`. Text of no known language stays if `langs` selects from a `suite`."""
    if not langs:
        return list(subjects)
    if not suite and (unnamed := [subject for subject in subjects if subject.lang is None]):
        raise InputError(
            f"{unnamed[0].label} is not named by language, as eng_latn.txt is, so --lang cannot "
            "select it. Leave --lang out."
        )
    known = {subject.lang for subject in subjects}
    if None not in known and (missing := [lang for lang in langs if lang not in known]):
        raise InputError(f"The corpora have no file named {missing[0]}. Check --lang.")
    return [subject for subject in subjects if subject.lang in (None, *langs)]


def _languages(corpus: Corpus, label: str, langs: Sequence[str]) -> list[Subject]:
    """A language's files may be in several subfolders, such as `dev` and `devtest`."""
    folder, *others = map(os.path.expanduser, corpus.addresses)
    if others or not os.path.isdir(folder):
        return []
    files = defaultdict(list)
    for path in sorted(glob.glob(f"{glob.escape(folder)}/**", recursive=True)):
        if not os.path.isdir(path):
            files[_language_of(path)].append(path)
    unnamed = files.pop(None, [])
    if len(files) < 2 or len(unnamed) > sum(map(len, files.values())):
        return []
    if unnamed:
        _log.warning("Files not named by language are left out, such as %s.", unnamed[0])
    if missing := [lang for lang in langs if lang not in files]:
        raise InputError(f"{folder} has no file named {missing[0]}. Check --lang and --reference.")
    return [
        Subject(f"{label}:{lang}", replace(corpus, sources=paths), lang, from_folder=True)
        for lang, paths in sorted(files.items())
        if not langs or lang in langs
    ]


def _language_of(path: str) -> str | None:
    match = _NAMED_BY_LANGUAGE.fullmatch(Path(path).name)
    named = match and (is_script(match[2].lower()) or match[2].lower() == "code")
    return parse_language(match[1]) if match and named else None


def find_reference(subjects: Sequence[Subject], reference: str | None) -> Subject | None:
    """Only a folder of languages is taken for parallel text without being told so."""
    if reference is None:
        found = [s for s in subjects if s.from_folder and s.lang == DEFAULT_REFERENCE]
        return found[0] if len(found) == 1 else None
    found = [s for s in subjects if reference == s.label or reference.lower() == s.lang]
    if len(found) != 1:
        raise InputError(
            f"The reference {reference!r} matches {len(found)} of the corpora, and must match one. "
            f"Give its language or its name, such as {subjects[0].lang or subjects[0].label}."
        )
    return found[0]
