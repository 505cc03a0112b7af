"""What a user says about a corpus, and how its paths are anchored."""

import glob
import math
import os
from collections.abc import Generator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

from montok_manifests.errors import InputError
from montok_manifests.languages import parse_language

MAX_DOCUMENT_BYTES = 128 * 10**6
"""A document is held in memory whole."""

DOCUMENTS = ("lines", "paragraphs", "files")

Address = str | os.PathLike[str]
Rows = Generator[tuple[int, bytes], None, None]
"""What a reader gives: texts in UTF-8 with their line or row number, some blank or invalid."""


@dataclass(frozen=True)
class Corpus:
    sources: Address | Sequence[Address]
    """Files, folders, globs and `hf://datasets/...` addresses, read in this order."""
    _: KW_ONLY
    text_field: str = "text"
    encoding: str = "utf-8"
    quotes: bool = True
    """False if `"` is an ordinary character in CSV and TSV files."""
    config: str | None = None
    split: str | None = None
    """With `config`, selects from a Hub dataset. The default is `train`."""
    documents: str = DOCUMENTS[0]
    """What a document of plain text is: `lines`, `paragraphs` between blank lines, or `files`."""

    def __post_init__(self) -> None:
        if not self.addresses or not all(self.addresses):
            raise InputError("The corpus has no name. Give a file, a folder or a Hub dataset.")
        if not self.text_field.strip():
            raise InputError("The text field has no name. Give one, or leave --text-field out.")
        object.__setattr__(self, "documents", self.documents.strip().lower())
        if self.documents not in DOCUMENTS:
            raise InputError(
                f"{self.documents!r} is no kind of document. Give lines, paragraphs or files."
            )
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"{self.encoding!r} is not a text encoding. Give a name that Python knows, "
                "such as utf-16, cp1251 or gb18030."
            ) from None

    @property
    def addresses(self) -> tuple[str, ...]:
        if isinstance(self.sources, str | os.PathLike):
            return (os.fspath(self.sources),)
        try:
            return tuple(os.fsdecode(source) for source in self.sources)
        except TypeError:
            raise InputError(
                f"{self.sources!r:.60} is not a corpus. Give a path, a list of paths or a Corpus."
            ) from None

    def anchored(self, folder: Path) -> "Corpus":
        """With relative paths that start from `folder`."""
        dataset = bool(self.config or self.split)
        addresses = map(os.path.expanduser, self.addresses)
        return replace(self, sources=tuple(anchor(a, folder, dataset) for a in addresses))

    def __str__(self) -> str:
        first, *others = self.addresses
        return f"{first} (and {len(others)} more)" if others else first


CorpusSpec = Corpus | Address | Sequence[Address]
"""Whatever a function takes for a corpus."""


def as_corpus(spec: CorpusSpec) -> Corpus:
    return spec if isinstance(spec, Corpus) else Corpus(spec)


def each_of(specs: Sequence[CorpusSpec] | CorpusSpec) -> Sequence[CorpusSpec]:
    """For an option that takes several corpora, and may be given one alone."""
    return [specs] if isinstance(specs, Corpus | str | os.PathLike) else specs


def anchor(address: str, folder: Path, may_be_dataset: bool = False) -> str:
    """The address as it must be written, so that a relative path starts from `folder`.

    With a config or a split, ORG/NAME `may_be_dataset`: it is one unless that path exists.
    """
    if address.startswith("hf://") or Path(os.path.expanduser(address)).is_absolute():
        return address
    if os.path.lexists(folder / address):
        return str(folder / address)
    if glob.has_magic(address):  # Then all of it is a pattern, also a folder called `my [v2]`.
        return str(Path(glob.escape(str(folder)), address))
    return address if may_be_dataset else str(folder / address)


@dataclass(frozen=True)
class Mixture:
    """Several corpora, each of which gives its share of the bytes to read."""

    corpora: Sequence[Corpus]
    shares: Sequence[float] = ()
    """In any unit: 70 and 30 mean the same as 0.7 and 0.3. Without any, they are equal."""
    langs: Sequence[str | None] = ()
    """The language of each corpus, where its name does not say."""

    def __post_init__(self) -> None:
        positive = [share for share in self.shares if 0 < share < math.inf]
        complete = len(self.corpora) == len(positive) == len(self.shares)
        if not self.corpora or (self.shares and not complete):
            raise InputError("Give every source of a mixed corpus a positive share, such as 0.5.")
        if self.langs and len(self.langs) != len(self.corpora):
            raise InputError("Give a language, or None, for every source of a mixed corpus.")
        object.__setattr__(self, "langs", [lang and parse_language(lang) for lang in self.langs])

    @property
    def fractions(self) -> list[float]:
        shares = self.shares or [1] * len(self.corpora)
        return [round(share / sum(shares), 9) for share in shares]

    def anchored(self, folder: Path) -> "Mixture":
        return replace(self, corpora=[corpus.anchored(folder) for corpus in self.corpora])

    def __str__(self) -> str:
        return " and ".join(map(str, self.corpora))
