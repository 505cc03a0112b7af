"""The manifest: the truth about one language of a suite. docs/formats.md describes the file."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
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
    chose_size: bool = False
    """True if the vocabulary's size was chosen on this text, which is then no fair test of it."""

    @property
    def scored_on(self) -> str:
        text = "held-out text" if self.held_out else ", ".join(self.text.sources)
        documents = f"{self.text.documents:,} document{'s' * (self.text.documents != 1)}"
        return f"{text} ({documents}{'; it chose the size' * self.chose_size})"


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
    key: str | None = None
    """A digest of all that went into training, by which a build knows that it is done."""

    def __post_init__(self) -> None:
        if not self.files or parse_path(self.files[0].path)[0] != self.name:
            raise InputError(f"the first file of {self.name} is not the one that its name gives")


@dataclass(frozen=True)
class Skip:
    """A tokenizer that was asked for and could not be made."""

    name: Name
    reason: str
    failed: bool = False
    """True if it fell short of a quality floor, which fails a build."""
    key: str | None = None


@dataclass(frozen=True)
class Target:
    """A token count that was asked for, and the vocabulary size that it takes."""

    tokens: int
    text: Text
    reached: bool
    name: Name
    """The smallest tokenizer that reaches it. If none does, the largest that was tried."""
    count: int
    """The tokens that this tokenizer takes for the text."""
    reference: Name | None = None
    """The tokenizer that set the target, by its count on the same text in its own language."""
    key: str | None = None

    @property
    def question(self) -> tuple[Name, int | Name]:
        """A manifest has one answer to each: the name apart from its size, and what was asked."""
        return replace(self.name, vocab=1), self.reference or self.tokens


@dataclass(frozen=True)
class About:
    """How the card introduces the whole suite."""

    title: str | None = None
    description: str | None = None


@dataclass(frozen=True)
class Manifest:
    lang: str
    tokenizers: tuple[Entry, ...] = ()
    skipped: tuple[Skip, ...] = ()
    targets: tuple[Target, ...] = ()
    failure: str | None = None
    """Why the last build of this language stopped short, if it did."""
    recipe: str | None = None
    """If that build ended well: a digest of what it was asked for."""
    about: About | None = None

    def __post_init__(self) -> None:
        seen = set()
        for name in (*(e.name for e in self.tokenizers), *(s.name for s in self.skipped)):
            if name.lang != self.lang or name in seen:
                raise InputError(f"{name} is listed twice, or is not in {self.lang}")
            seen.add(name)

    @property
    def path(self) -> str:
        return manifest_path(self.lang)

    def adding(
        self,
        tokenizers: Iterable[Entry],
        skipped: Iterable[Skip] = (),
        targets: Iterable[Target] = (),
    ) -> Self:
        """A copy with more in it. New replaces old, but a skip never replaces a tokenizer."""
        entries = {entry.name: entry for entry in (*self.tokenizers, *tokenizers)}
        skips = {skip.name: skip for skip in (*self.skipped, *skipped)}
        answers = {target.question: target for target in (*self.targets, *targets)}
        return replace(
            self,
            tokenizers=tuple(entries[name] for name in sorted(entries, key=Name.sort_key)),
            skipped=tuple(skips[n] for n in sorted(skips.keys() - entries, key=Name.sort_key)),
            targets=tuple(sorted(answers.values(), key=_order_of_target)),
        )


def _order_of_target(target: Target) -> tuple[object, ...]:
    return target.question[0].sort_key(), target.tokens, str(target.reference)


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

    def with_names(target: Target) -> dict[str, Any]:
        reference = target.reference and str(target.reference)
        return asdict(target) | {"name": str(target.name), "reference": reference}

    document = {
        "format": FORMAT,
        "lang": manifest.lang,
        "tokenizers": [spelled_out(entry) for entry in manifest.tokenizers],
        "skipped": [spelled_out(skip) for skip in manifest.skipped],
        "targets": [with_names(target) for target in manifest.targets],
        "failure": manifest.failure,
        "recipe": manifest.recipe,
        "about": manifest.about and asdict(manifest.about),
    }
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def parse_manifest(content: bytes, origin: str) -> Manifest:
    """Read a manifest. `origin` names it in errors."""
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats, parse_int=_count)
        version = from_json(_Header, document).format
        if version == FORMAT:
            if "tokenizers" not in document:  # Or the next writer would take it for empty.
                raise InputError("tokenizers is missing")
            # What could not be written back: NaN, Infinity and lone surrogates.
            json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
            return from_json(Manifest, document)
        if version < FORMAT:
            raise InputError(f"there is no format {version}")
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{origin} is not a valid manifest: {str(error).rstrip('.')}. Restore it from a copy "
            "of the suite, or delete it and train that language again."
        ) from None
    raise InputError(
        f"{origin} has format {version}, and this montok reads format {FORMAT}. Upgrade montok."
    )


def _count(digits: str) -> int:
    if not 0 <= (count := int(digits)) < 2**63:
        raise InputError(f"{digits[:30]} is not a count")
    return count


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would silently keep the last, as after a merge of two branches."""
    values = dict(pairs)
    if len(values) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{key} is given twice")
    return values


@dataclass(frozen=True)
class _Header:
    format: int
