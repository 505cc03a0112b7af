"""The manifest: all that a suite records of one language. docs/formats.md describes the file."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

from montok_manifests.errors import InputError, first_few, one_line
from montok_manifests.names import Family, Name, is_name_like, parse_name, parse_path
from montok_manifests.records import NO_KEY, UNLESS_DEFAULT, Record, from_json, to_json
from montok_manifests.tokenizer_types import TYPES

FORMAT = 1
MANIFEST_FOLDER = "manifests"
SECTIONS = ("tokenizers", "skipped", "targets")

_NAME_FIELDS = tuple(each.name for each in fields(Name))


@dataclass(frozen=True)
class File(Record):
    path: str
    bytes: int
    sha256: str

    def __post_init__(self) -> None:
        # A manifest may come from anyone: no root, no drive, no `..`.
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", self.path, re.ASCII):
            raise InputError(f"the path {self.path!r} does not stay inside the suite")


@dataclass(frozen=True)
class Text(Record):
    """What was read from a corpus."""

    sources: tuple[str, ...]
    """Public addresses or bare file names, never local paths."""
    sha256: str
    bytes: int
    documents: int
    credit: str | None = None
    license: str | None = None


@dataclass(frozen=True)
class LanguageScore(Record):
    """One language's part in the score of a tokenizer for many."""

    lang: str
    documents: int
    tokens: int
    fertility: float
    bytes_per_token: float
    cost: float | None
    """Its tokens over the mean of all languages, for the same content. None if that is unknown."""


@dataclass(frozen=True)
class Score(Record):
    text: Text
    held_out: bool
    """True for a share of the training corpus, False for a separate evaluation corpus."""
    tokens: int
    words: int
    fertility: float
    bytes_per_token: float
    chose_size: bool = False
    """True if the vocabulary's size was chosen on this text, which is then no fair test of it."""
    balanced: bool = field(default=False, metadata=UNLESS_DEFAULT)
    """True if the merges were balanced on this text, which is then no fair test either."""
    parallel: bool = field(default=False, metadata=UNLESS_DEFAULT)
    """True if its languages say the same. If not, byte premiums correct their costs."""
    gini: float | None = field(default=None, metadata=UNLESS_DEFAULT)
    """Of the costs of its languages."""
    languages: tuple[LanguageScore, ...] = field(default=(), metadata=UNLESS_DEFAULT)

    @property
    def scored_on(self) -> str:
        text = "held-out text" if self.held_out else ", ".join(self.text.sources)
        documents = f"{self.text.documents:,} document{'s' * (self.text.documents != 1)}"
        roles = "; it chose the size" * self.chose_size + "; the balancing text" * self.balanced
        return f"{text} ({documents}{roles})"


@dataclass(frozen=True)
class Validation(Record):
    passed: bool
    checks: tuple[str, ...]


@dataclass(frozen=True)
class Entry(Record):
    """One tokenizer of a suite."""

    derived_keys = _NAME_FIELDS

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
    out_of_text: tuple[str, ...] = field(default=(), metadata=UNLESS_DEFAULT)
    """The languages that could not be balanced, since their text ran out."""

    def __post_init__(self) -> None:
        if not self.files or parse_path(self.files[0].path)[0] != self.name:
            raise InputError(f"the first file of {self.name} is not the one that its name gives")


@dataclass(frozen=True)
class Skip(Record):
    """A tokenizer that was asked for and could not be made."""

    derived_keys = _NAME_FIELDS

    name: Name
    reason: str
    failed: bool = False
    """True if it fell short of a quality threshold, which fails a build."""
    key: str | None = None


@dataclass(frozen=True)
class Target(Record):
    """A token count that was asked for, and the vocabulary size that it takes."""

    tokens: int
    text: Text
    reached: bool
    name: Name
    """The smallest tokenizer that reaches it. If none does, the largest that was tried."""
    count: int
    """The tokens that this tokenizer takes for the text."""
    reference: str | Name | None = None
    """The tokenizer that set the target, by its count on the same text in its own language.

    It stays a string only if this release does not know the name.
    """
    key: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.reference, str) and not _is_unknown({"name": self.reference}):
            object.__setattr__(self, "reference", parse_name(self.reference))

    @property
    def asked(self) -> int | str | Name:
        """The target as it was given: a reference tokenizer, or else a count."""
        return self.reference or self.tokens

    @property
    def identity(self) -> tuple[Family, int | str | Name]:
        """A manifest has one chosen size for each."""
        return self.name.family, self.asked


@dataclass(frozen=True)
class Retirement(Record):
    """A tokenizer that is no longer offered. Its names are text, so may be a later release's."""

    name: str
    sha256: str
    """Of its `tokenizer.json`. Other bytes under the same name are not retired."""
    reason: str
    use: str | None = None
    """Its successor."""
    deleted: bool = False
    """Its files are gone, and a skip has taken the place of its entry."""

    @property
    def notice(self) -> str:
        """It follows `NAME was` or `it was`."""
        successor = f". Use {self.use} instead" if self.use else ""
        return f"retired{' and deleted' * self.deleted}: {self.reason.rstrip('.')}{successor}"


@dataclass(frozen=True)
class Unknown:
    """A tokenizer, a skip or a target whose name only a later release can read."""

    section: str
    """The list of the manifest that holds it."""
    values: dict[str, Any]
    """As they were read, and as they will be written."""

    @property
    def name(self) -> str:
        return str(self.values["name"])

    @cached_property
    def files(self) -> tuple[File, ...]:
        return from_json(_Files, self.values).files


@dataclass(frozen=True)
class About(Record):
    """How the card introduces the whole suite."""

    title: str | None = None
    description: str | None = None


@dataclass(frozen=True)
class Manifest(Record):
    derived_keys = ("format",)

    lang: str
    tokenizers: tuple[Entry, ...] = ()
    skipped: tuple[Skip, ...] = ()
    targets: tuple[Target, ...] = ()
    failure: str | None = None
    """Why the last build of this language stopped short, if it did."""
    recipe: str | None = None
    """If that build ended well: a digest of what it was asked for."""
    about: About | None = None
    unknown: tuple[Unknown, ...] = field(default=(), metadata=NO_KEY)
    retired: tuple[Retirement, ...] = ()

    def __post_init__(self) -> None:
        names = Counter([*(e.name for e in self.tokenizers), *(s.name for s in self.skipped)])
        for name, count in names.items():
            if name.lang != self.lang or count > 1:
                raise InputError(f"{name} is listed twice, or is not in {self.lang}")

    @property
    def path(self) -> str:
        return manifest_path(self.lang)

    @property
    def all_tokenizers(self) -> list[Entry | Unknown]:
        return [*self.tokenizers, *self.unknown_in("tokenizers")]

    @property
    def files(self) -> list[File]:
        """Every file that the manifest lists, for tokenizers of unknown types too."""
        return [file for entry in self.all_tokenizers for file in entry.files]

    @cached_property
    def retirements(self) -> dict[str, Retirement]:
        return {each.name: each for each in self.retired}

    @property
    def offered(self) -> Self:
        """Without the tokenizers, skips and targets of retired names."""
        if not (retired := self.retirements):
            return self
        return replace(
            self,
            tokenizers=tuple(each for each in self.tokenizers if str(each.name) not in retired),
            skipped=tuple(each for each in self.skipped if str(each.name) not in retired),
            targets=tuple(each for each in self.targets if str(each.name) not in retired),
        )

    def unknown_in(self, section: str) -> list[Unknown]:
        return [entry for entry in self.unknown if entry.section == section]

    def adding(
        self,
        tokenizers: Iterable[Entry],
        skipped: Iterable[Skip] = (),
        targets: Iterable[Target] = (),
    ) -> Self:
        """A copy with more in it. New replaces old, but a skip never replaces a tokenizer."""
        entries = {entry.name: entry for entry in (*self.tokenizers, *tokenizers)}
        skips = {skip.name: skip for skip in (*self.skipped, *skipped)}
        chosen = {target.identity: target for target in (*self.targets, *targets)}
        return replace(
            self,
            tokenizers=tuple(entries[name] for name in sorted(entries, key=Name.sort_key)),
            skipped=tuple(skips[n] for n in sorted(skips.keys() - entries, key=Name.sort_key)),
            targets=tuple(sorted(chosen.values(), key=_order_of_target)),
        )


def _order_of_target(target: Target) -> tuple[object, ...]:
    return target.name.family.sort_key(), target.tokens, str(target.reference)


def upgrade_note(manifests: Iterable[Manifest]) -> str | None:
    """For whoever lists, checks or publishes a suite that has tokenizers of a later release."""
    names = [one_line(entry.name) for m in manifests for entry in m.unknown_in("tokenizers")]
    if not names:
        return None
    return f"A later release made {first_few(names)}. Upgrade montok to load or check that."


def manifest_path(lang: str) -> str:
    return f"{MANIFEST_FOLDER}/{lang}.json"


def describe_file(path: str, content: bytes) -> File:
    return File(path, len(content), hashlib.sha256(content).hexdigest())


def name_fields(name: Name) -> dict[str, Any]:
    """A name as manifests and the index write it: whole, then field by field."""
    return {"name": str(name)} | {key: getattr(name, key) for key in _NAME_FIELDS}


def format_manifest(manifest: Manifest) -> bytes:
    document = {"format": FORMAT} | to_json(manifest)
    for section in ("tokenizers", "skipped"):
        written = zip(getattr(manifest, section), document[section], strict=True)
        document[section] = [name_fields(entry.name) | values for entry, values in written]
    if not manifest.retired:  # Manifests from before there was such a list keep their bytes.
        del document["retired"]
    for entry in manifest.unknown:
        document[entry.section].append(entry.values)
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def parse_manifest(content: bytes, origin: str) -> Manifest:
    """Read a manifest. `origin` names it in errors."""
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
        version = from_json(_Header, document).format
        if version == FORMAT:
            if "tokenizers" not in document:  # Or the next writer would take it for empty.
                raise InputError("tokenizers is missing")
            # What could not be written back: NaN, Infinity and lone surrogates.
            json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
            unknown = _take_unknown(document)
            return replace(from_json(Manifest, document), unknown=unknown)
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


def _take_unknown(document: dict[str, Any]) -> tuple[Unknown, ...]:
    """Remove the entries that a later release wrote from the document."""
    unknown = []
    for section in SECTIONS:
        if isinstance(entries := document.get(section), list):
            document[section] = []
            for values in entries:
                if isinstance(values, dict) and _is_unknown(values):
                    unknown.append(Unknown(section, values))
                else:
                    document[section].append(values)
    return tuple(unknown)


def _is_unknown(values: dict[str, Any]) -> bool:
    """Whether an entry is a later release's. If not, it must parse: any fault in it is damage."""
    name = values.get("name")
    if not name or not isinstance(name, str):
        return False
    with suppress(InputError):
        parse_name(name)
        return False
    files = from_json(_Files, values).files  # Those of any type are copied, so must be valid.
    type = name.partition("_")[0] if "_" in name else values.get("type")
    if type and str(type).strip().lower() not in TYPES:
        return True
    # A known type may gain a form of name. Damage to a name would leave its file's path as it was.
    return is_name_like(name) and all(name in re.split(r"/|\.json$", f.path) for f in files[:1])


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


@dataclass(frozen=True)
class _Files:
    files: tuple[File, ...] = ()
