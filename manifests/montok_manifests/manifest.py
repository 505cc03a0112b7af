"""The manifest: the truth about one language of a suite. docs/formats.md describes the file."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self

from montok_manifests.errors import InputError
from montok_manifests.names import Name, parse_path
from montok_manifests.records import from_json

FORMAT = 1
MANIFEST_FOLDER = "manifests"


@dataclass(frozen=True)
class File:
    path: str
    bytes: int
    sha256: str

    def __post_init__(self) -> None:
        # A manifest may come from anyone: no root, no drive, no `..`.
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", self.path, re.ASCII):
            raise InputError(f"the path {self.path!r} does not stay inside the suite")


@dataclass(frozen=True)
class Text:
    """What was read from a corpus."""

    sources: tuple[str, ...]
    """Public addresses or bare file names, never local paths."""
    sha256: str
    bytes: int
    documents: int
    credit: str | None = None
    license: str | None = None


@dataclass(frozen=True)
class Score:
    text: Text
    held_out: bool
    """True for a share of the training corpus, False for a separate evaluation corpus."""
    tokens: int
    words: int
    fertility: float
    bytes_per_token: float

    @property
    def scored_on(self) -> str:
        text = "held-out text" if self.held_out else ", ".join(self.text.sources)
        return f"{text} ({self.text.documents:,} document{'s' * (self.text.documents != 1)})"


@dataclass(frozen=True)
class Validation:
    passed: bool
    checks: tuple[str, ...]


@dataclass(frozen=True)
class Entry:
    """One tokenizer of a suite."""

    name: Name
    files: tuple[File, ...]
    """The `tokenizers` file comes first."""
    settings: dict[str, Any]
    corpus: Text
    scores: tuple[Score, ...]
    """The first is the one that tables show."""
    validation: Validation
    license: str | None = None

    def __post_init__(self) -> None:
        if not self.files or parse_path(self.files[0].path)[0] != self.name:
            raise InputError(f"the first file of {self.name} is not the one that its name gives")


@dataclass(frozen=True)
class Skip:
    """A tokenizer that was asked for and could not be made."""

    name: Name
    reason: str


@dataclass(frozen=True)
class Manifest:
    lang: str
    tokenizers: tuple[Entry, ...] = ()
    skipped: tuple[Skip, ...] = ()

    def __post_init__(self) -> None:
        seen = set()
        for name in (*(e.name for e in self.tokenizers), *(s.name for s in self.skipped)):
            if name.lang != self.lang or name in seen:
                raise InputError(f"{name} is listed twice, or is not in {self.lang}")
            seen.add(name)

    @property
    def path(self) -> str:
        return manifest_path(self.lang)

    def adding(self, tokenizers: Iterable[Entry], skipped: Iterable[Skip] = ()) -> Self:
        """A copy with more in it. New replaces old, but a skip never replaces a tokenizer."""
        entries = {entry.name: entry for entry in (*self.tokenizers, *tokenizers)}
        skips = {skip.name: skip for skip in (*self.skipped, *skipped)}
        return type(self)(
            self.lang,
            tuple(entries[name] for name in sorted(entries, key=Name.sort_key)),
            tuple(skips[name] for name in sorted(skips.keys() - entries, key=Name.sort_key)),
        )


def manifest_path(lang: str) -> str:
    return f"{MANIFEST_FOLDER}/{lang}.json"


def describe_file(path: str, content: bytes) -> File:
    return File(path, len(content), hashlib.sha256(content).hexdigest())


def name_fields(name: Name) -> dict[str, Any]:
    """A name as manifests and the index spell it out: whole, then field by field."""
    return {"name": str(name), **asdict(name)}


def format_manifest(manifest: Manifest) -> bytes:
    def spelled_out(item: Entry | Skip) -> dict[str, Any]:
        return name_fields(item.name) | {k: v for k, v in asdict(item).items() if k != "name"}

    document = {
        "format": FORMAT,
        "lang": manifest.lang,
        "tokenizers": [spelled_out(entry) for entry in manifest.tokenizers],
        "skipped": [spelled_out(skip) for skip in manifest.skipped],
    }
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def parse_manifest(content: bytes, origin: str) -> Manifest:
    """Read a manifest. `origin` names it in errors."""
    try:
        document = json.loads(content)
        version = from_json(_Header, document).format
        if version == FORMAT:
            return from_json(Manifest, document)
        if version < FORMAT:
            raise InputError(f"there is no format {version}")
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{origin} is not a valid manifest: {error}. Restore it from a copy of the suite, "
            "or delete it and train that language again."
        ) from None
    raise InputError(
        f"{origin} has format {version}, and this montok reads format {FORMAT}. Upgrade montok."
    )


@dataclass(frozen=True)
class _Header:
    format: int
