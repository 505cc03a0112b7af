"""What to measure on: corpora, the languages of a FLORES-style folder, or text in memory."""

import glob
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from montok.corpus import Corpus, Reading, find_sources
from montok.corpus.spec import Address
from montok.evaluation.characters import SCRIPTS, as_utf8
from montok_manifests.errors import InputError
from montok_manifests.languages import parse_language

_log = logging.getLogger(__name__)

CorpusSpec = Address | Corpus

DEFAULT_REFERENCE = "eng_latn"

_SCRIPT_CODES = "|".join([*SCRIPTS, "hans", "hant", "jpan", "kore", "code", "zyyy"])
_NAMED_BY_LANGUAGE = re.compile(rf"([a-z]{{3}}[_-](?:{_SCRIPT_CODES}))(\..*)?", re.IGNORECASE)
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
        """Its documents in UTF-8, without the blank ones. `budget` limits a corpus's bytes."""
        if isinstance(self.text, Corpus):
            yield from (batch.documents for batch in Reading(self.text, budget))
            return
        for start in range(0, len(self.text), _DOCUMENTS_PER_BATCH):
            yield list(map(as_utf8, self.text[start : start + _DOCUMENTS_PER_BATCH]))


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
    subjects = []
    for spec in specs:
        corpus = spec if isinstance(spec, Corpus) else Corpus(spec)
        subjects += _languages(corpus, langs) or [whole(corpus)]
    if not subjects:
        raise InputError("There is no corpus. Give a file, a folder or a Hub dataset.")
    return list({subject.label: subject for subject in subjects}.values())


def _languages(corpus: Corpus, langs: Sequence[str]) -> list[Subject]:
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
        Subject(f"{corpus}:{lang}", replace(corpus, sources=paths), lang, from_folder=True)
        for lang, paths in sorted(files.items())
        if not langs or lang in langs
    ]


def _language_of(path: str) -> str | None:
    match = _NAMED_BY_LANGUAGE.fullmatch(Path(path).name)
    return parse_language(match[1]) if match else None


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
