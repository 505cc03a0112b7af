"""What a user says about a corpus: where it is, and how to read it."""

import glob
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, fields, replace
from pathlib import Path

from montok_manifests.errors import InputError
from montok_manifests.languages import parse_language

MAX_DOCUMENT_BYTES = 128 * 10**6
"""A document is held in memory whole."""

DOCUMENTS = ("lines", "paragraphs", "files")

Address = str | os.PathLike[str]
Rows = Iterator[tuple[int, bytes]]
"""What a reader gives: each text in UTF-8 with its line or row number. A text may still be blank
or invalid."""


@dataclass(frozen=True)
class Corpus:
    """Where text is, and how to read it. The keywords are the command line's reading options."""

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
                f"{self.documents!r} is not a kind of document. Give lines, paragraphs or files."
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

    @property
    def flags(self) -> list[str]:
        """The reading options that differ from their defaults, as words of a command."""
        words: list[str] = []
        for option in fields(self)[1:]:
            if (value := getattr(self, option.name)) != option.default:
                flag = option.name.replace("_", "-")
                words += [f"--no-{flag}"] if value is False else [f"--{flag}", value]
        return words

    def anchored(self, folder: Path) -> "Corpus":
        """The same corpus, with its relative paths taken to start from `folder`."""
        dataset = bool(self.config or self.split)
        addresses = map(os.path.expanduser, self.addresses)
        return replace(self, sources=tuple(anchor(a, folder, dataset) for a in addresses))

    def __str__(self) -> str:
        first, *others = self.addresses
        return f"{first} (and {len(others)} more)" if others else first


class EvalCorpus(Corpus):
    """Text that shares its reading options with another corpus of the same command.

    `--eval` text may be plain although the corpus needs `--text-field`, so here an option that the
    files cannot use is ignored. For a `Corpus`, such an option is an error.
    """

    @classmethod
    def like(cls, corpus: Corpus, sources: Address | Sequence[Address]) -> "EvalCorpus":
        """Read `sources` with the options of `corpus`, except its dataset config and split."""
        return replace(cls(**asdict(corpus)), sources=sources, config=None, split=None)


CorpusSpec = Corpus | Address | Sequence[Address]
"""Anything that a function accepts as a corpus."""


def as_corpus(spec: CorpusSpec) -> Corpus:
    return spec if isinstance(spec, Corpus) else Corpus(spec)


def each_of(specs: Sequence[CorpusSpec] | CorpusSpec) -> Sequence[CorpusSpec]:
    """The corpora of an option that takes a list of them, but also accepts a single one."""
    return [specs] if isinstance(specs, Corpus | str | os.PathLike) else specs


def anchor(address: str, folder: Path, may_be_dataset: bool = False) -> str:
    """Prefix a relative path or pattern with `folder`. Other addresses are returned unchanged.

    If the address `may_be_dataset`, ORG/NAME is taken for a Hub dataset unless that path exists.
    """
    if address.startswith("hf://") or Path(os.path.expanduser(address)).is_absolute():
        return address
    if os.path.lexists(folder / address):
        return str(folder / address)
    if glob.has_magic(address):  # Escape the folder, which may be called `my [v2]`.
        return str(Path(glob.escape(str(folder)), address))
    return address if may_be_dataset else str(folder / address)


@dataclass(frozen=True)
class Mixture:
    """Several corpora, each of which gives its share of the bytes to read."""

    corpora: Sequence[Corpus]
    shares: Sequence[float] = ()
    """In any unit: 70 and 30 mean the same as 0.7 and 0.3. Without any, they are equal."""
    langs: Sequence[str | None] = ()
    """The language of each corpus, or None where the file names give it."""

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
