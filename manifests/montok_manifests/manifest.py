"""The manifest: everything a suite records about one language. See docs/formats.md."""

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
from montok_manifests.languages import is_multilingual
from montok_manifests.names import Family, Name, is_name_like, parse_name, parse_path
from montok_manifests.records import NOT_STORED, UNLESS_DEFAULT, Record, from_json, to_json
from montok_manifests.tokenizer_types import TYPES

FORMAT = 1
MANIFEST_FOLDER = "manifests"

_NAME_FIELDS = tuple(each.name for each in fields(Name))


@dataclass(frozen=True)
class File(Record):
    path: str
    bytes: int
    sha256: str

    def __post_init__(self) -> None:
        # A manifest may come from anyone, so refuse absolute paths, drives and `..`.
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", self.path, re.ASCII):
            raise InputError(f"the path {self.path!r} does not stay inside the suite")


@dataclass(frozen=True)
class LeftOut(Record):
    """Text of a corpus that was read, but not trained on as it stood."""

    reason: str
    """A short phrase that names the text, such as `copies of other documents`."""
    documents: int
    bytes: int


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
    left_out: tuple[LeftOut, ...] = field(default=(), metadata=UNLESS_DEFAULT)
    """What the filters removed. `bytes` and `documents` still include it."""
    converted: tuple[LeftOut, ...] = field(default=(), metadata=UNLESS_DEFAULT)
    """What was trained on only after a conversion, such as `Zawgyi to Unicode`."""


@dataclass(frozen=True)
class LanguageScore(Record):
    """One language's share of the score of a multilingual tokenizer."""

    lang: str
    documents: int
    tokens: int
    fertility: float
    bytes_per_token: float
    cost: float | None
    """Its token count for the same content, divided by the mean of all languages, if known."""


@dataclass(frozen=True)
class Score(Record):
    """How a tokenizer did on one evaluation text."""

    text: Text
    held_out: bool
    """True for a share of the training corpus, False for a separate evaluation corpus."""
    tokens: int
    words: int
    fertility: float
    bytes_per_token: float
    chose_size: bool = False
    """True if this text chose the vocabulary size, so that it is not an independent test."""
    balanced: bool = field(default=False, metadata=UNLESS_DEFAULT)
    """True if the merges were balanced on this text, so that it is not an independent test."""
    parallel: bool = field(default=False, metadata=UNLESS_DEFAULT)
    """True if the text's languages translate each other. If not, costs use byte premiums."""
    gini: float | None = field(default=None, metadata=UNLESS_DEFAULT)
    """The Gini coefficient of the languages' costs."""
    languages: tuple[LanguageScore, ...] = field(default=(), metadata=UNLESS_DEFAULT)
    lengths: str = field(default="", metadata=UNLESS_DEFAULT)
    """The text's `LengthProfile`, if recorded. It shows whether two texts are parallel."""

    @property
    def documents(self) -> int:
        return self.text.documents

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
    """Tables and quality thresholds use the first score."""
    validation: Validation
    license: str | None = None
    key: str | None = None
    """The training key: a digest of the settings and the text. An equal key means no retraining."""
    out_of_text: tuple[str, ...] = field(default=(), metadata=UNLESS_DEFAULT)
    """The languages that could not be balanced because their text ran out."""
    sampled: float | None = field(default=None, metadata=UNLESS_DEFAULT)
    """The share of the text that SuperBPE's second stage trained on, if not all of it."""
    findings: dict[str, int] | None = field(default=None, metadata=UNLESS_DEFAULT)
    """How many tokens are of each kind that `montok vocab` finds without a corpus, if recorded."""
    arrival: int = field(default=0, compare=False, metadata=UNLESS_DEFAULT)
    """Of the tokenizers that match one request, the lowest answers. See `lookup`."""

    def __post_init__(self) -> None:
        if not self.files or parse_path(self.files[0].path)[0] != self.name:
            raise InputError(f"the first file of {self.name} is not at the path for that name")

    @property
    def full_settings(self) -> dict[str, Any]:
        """`settings`, with what it means that `merges` or `counting` is not recorded."""
        merges = {"merges": "bytes"} if TYPES[self.name.type].byte_level else {}
        return merges | {"counting": "occurrences"} | self.settings

    @property
    def is_optimal(self) -> bool:
        """Whether a target chose this vocabulary size, and nobody asked for the size itself."""
        return parse_path(self.files[0].path)[1]

    @property
    def languages(self) -> set[str]:
        """The languages that the tokenizer was scored on, or else the one in its name."""
        return {own.lang for score in self.scores for own in score.languages} or {self.name.lang}

    @property
    def is_shared(self) -> bool:
        """Whether the tokenizer serves several languages."""
        return is_multilingual(self.name.lang) or len(self.languages) > 1

    @property
    def score_by_language(self) -> Score | None:
        """The first score that has figures for each language."""
        return next((score for score in self.scores if score.languages), None)


@dataclass(frozen=True)
class Skip(Record):
    """A tokenizer that was asked for and could not be made."""

    derived_keys = _NAME_FIELDS

    name: Name
    reason: str
    failed: bool = False
    """True if the tokenizer missed a quality threshold, which fails the build."""
    key: str | None = None
    largest_vocab: int | None = field(default=None, metadata=UNLESS_DEFAULT)
    """If the corpus was too small: the largest vocabulary that it has enough text for."""


@dataclass(frozen=True)
class Target(Record):
    """A token count that was asked for, and the vocabulary size that it takes."""

    tokens: int
    text: Text
    reached: bool
    name: Name
    """The smallest tokenizer that reaches the count. If none does, the largest that was tried."""
    count: int
    """The number of tokens that this tokenizer takes for the text."""
    reference: Name | None = None
    """The tokenizer whose count on a translation of the text is the target, if one was named."""
    key: str | None = None
    arrival: int = field(default=0, compare=False, metadata=UNLESS_DEFAULT)
    """Of the targets that match one request, the lowest answers. See `lookup`."""

    @property
    def asked(self) -> int | Name:
        """The target as it was given: a reference tokenizer, or else a count."""
        return self.reference or self.tokens

    @property
    def identity(self) -> tuple[Family, int | Name]:
        """A manifest holds at most one target with each identity."""
        return self.name.family, self.asked


@dataclass(frozen=True)
class Retirement(Record):
    """A tokenizer that is no longer offered. Names are strings, to allow a later release's."""

    name: str
    sha256: str
    """The hash of the retired `tokenizer.json`. A replacement under the name is not retired."""
    reason: str
    use: str | None = None
    """The name of the successor."""
    deleted: bool = False
    """True if the files are gone, and a skip has taken the place of the entry."""

    @property
    def notice(self) -> str:
        """The end of a sentence that starts `NAME was`."""
        successor = f". Use {self.use} instead" if self.use else ""
        return f"retired{' and deleted' * self.deleted}: {self.reason.rstrip('.')}{successor}"


@dataclass(frozen=True)
class About(Record):
    """The title and the description at the top of the suite's card."""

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
    """Why the last build of this language failed, if it did."""
    recipe: str | None = None
    """If the last build succeeded: a digest of what the recipe asked for."""
    about: About | None = None
    retired: tuple[Retirement, ...] = field(default=(), metadata=UNLESS_DEFAULT)
    unknown: tuple[str, ...] = field(default=(), metadata=NOT_STORED)
    """The tokenizers and keys in the file that only a later release can read. They are left out."""

    def __post_init__(self) -> None:
        names = Counter([*(e.name for e in self.tokenizers), *(s.name for s in self.skipped)])
        for name, count in names.items():
            if name.lang != self.lang or count > 1:
                raise InputError(f"{name} is listed twice, or is not in {self.lang}")

    @property
    def path(self) -> str:
        return manifest_path(self.lang)

    @property
    def files(self) -> list[File]:
        return [file for entry in self.tokenizers for file in entry.files]

    @cached_property
    def retirements(self) -> dict[str, Retirement]:
        return {each.name: each for each in self.retired}

    def is_retired(self, name: Name) -> bool:
        return bool(self.retired) and str(name) in self.retirements

    @property
    def offered(self) -> Self:
        """This manifest without the tokenizers, skips and targets of retired names."""
        if not self.retired:
            return self
        return replace(
            self,
            tokenizers=tuple(each for each in self.tokenizers if not self.is_retired(each.name)),
            skipped=tuple(each for each in self.skipped if not self.is_retired(each.name)),
            targets=tuple(each for each in self.targets if not self.is_retired(each.name)),
        )

    def adding(
        self,
        tokenizers: Iterable[Entry],
        skipped: Iterable[Skip] = (),
        targets: Iterable[Target] = (),
    ) -> Self:
        """A copy with these added. They replace their namesakes, but no skip replaces an entry."""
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
    """A note that names what was left out of the manifests because a later release made it."""
    unknown = dict.fromkeys(one_line(item) for manifest in manifests for item in manifest.unknown)
    note = f"A later release made {first_few(list(unknown))}. Upgrade montok to read that."
    return note if unknown else None


def refuse_newer(manifests: Iterable[Manifest]) -> None:
    """Refuse to change a suite that a later release wrote, because the unknown parts would go."""
    if note := upgrade_note(manifests):
        raise InputError(f"This montok cannot change or publish the suite. {note}")


def manifest_path(lang: str) -> str:
    return f"{MANIFEST_FOLDER}/{lang}.json"


def describe_file(path: str, content: bytes) -> File:
    return File(path, len(content), hashlib.sha256(content).hexdigest())


def name_fields(name: Name) -> dict[str, Any]:
    """A name as manifests and the index write it: in full, and then field by field."""
    return {"name": str(name)} | {key: getattr(name, key) for key in _NAME_FIELDS}


def format_manifest(manifest: Manifest) -> bytes:
    refuse_newer([manifest])
    document = {"format": FORMAT} | to_json(manifest)
    for section in ("tokenizers", "skipped"):
        written = zip(getattr(manifest, section), document[section], strict=True)
        document[section] = [name_fields(entry.name) | values for entry, values in written]
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode()


def parse_manifest(content: bytes, origin: str) -> Manifest:
    """Read a manifest, leaving out what only a later release knows. Errors start with `origin`."""
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
        version = from_json(dict, document).get("format")
        if type(version) is not int or version < FORMAT:
            raise InputError(f"format should be {FORMAT}")
        if version == FORMAT:
            if "tokenizers" not in document:  # The next writer would take the suite for empty.
                raise InputError("tokenizers is missing")
            # Refuse what could not be written back: NaN, Infinity and lone surrogates.
            json.dumps(document, allow_nan=False, ensure_ascii=False).encode()
            names, keys = _remove_unknown_entries(document), set[str]()
            manifest = from_json(Manifest, document, keys)
            return replace(manifest, unknown=(*names, *(f"the key {k}" for k in sorted(keys))))
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{origin} is not a valid manifest: {str(error).rstrip('.')}. Restore it from a copy "
            "of the suite, or delete it and train that language again."
        ) from None
    raise InputError(
        f"{origin} has format {version}, and this montok reads format {FORMAT}. Upgrade montok."
    )


def _remove_unknown_entries(document: dict[str, Any]) -> list[str]:
    """Remove the entries whose names only a later release can read, and return those names."""
    names = []
    for section in ("tokenizers", "skipped", "targets"):
        entries = document.get(section)
        for values in entries[:] if isinstance(entries, list) else ():
            if isinstance(values, dict) and (name := _unknown_name(values)):
                names.append(name)
                document[section].remove(values)
    return names


def _unknown_name(values: dict[str, Any]) -> str | None:
    """A later release's name in an entry, if any. Other names that do not parse are damage."""
    for name in (values.get("name"), values.get("reference")):
        if isinstance(name, str) and is_name_like(name):
            with suppress(InputError):
                parse_name(name)
                continue
            # A known type may gain a form of name. A damaged name would differ from its path.
            if name.partition("_")[0] not in TYPES or name in str(values.get("files", name)):
                return name
    return None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key, as a git merge may leave. `json` would silently keep the last."""
    values = dict(pairs)
    if len(values) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{key} is given twice")
    return values
