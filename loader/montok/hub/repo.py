"""What the Hub calls things: repos, revisions and the digests of files."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

from montok_manifests.errors import InputError

MAIN = "main"
PREFIX = "hf://datasets/"

_PART = r"\w(?:[\w.-]{0,94}\w)?"


@dataclass(frozen=True)
class HubAddress:
    """What a request asks for, as the user wrote it: a repo, or files in one."""

    id: str
    kind: Literal["dataset", "model"] = "dataset"

    def __str__(self) -> str:
        return self.id


@dataclass(frozen=True)
class HubRepo(HubAddress):
    """A well-formed ORG/NAME."""

    def __post_init__(self) -> None:
        if not is_repo_id(self.id):
            page = re.match(rf"(?:https?://[^/]+|hf:/)/(?:datasets/)?+({_PART}/{_PART})", self.id)
            hint = f", as in {page[1]}" if page else ""
            raise InputError(f"{self.id!r} is not a repo on the Hub. Give ORG/NAME{hint}.")


@dataclass(frozen=True)
class Blob:
    """A file as the Hub lists it."""

    size: int
    digest: str
    lfs: bool
    """The digest of a large file is its SHA-256. That of any other is git's."""

    @property
    def is_masked(self) -> bool:
        """A gated repo lists its large files to anyone, but with asterisks for their digests."""
        return "*" in self.digest

    def holds(self, content: bytes) -> bool:
        if self.lfs:
            return hashlib.sha256(content).hexdigest() == self.digest
        algorithm = "sha1" if len(self.digest) == 40 else "sha256"
        blob = b"blob %d\0%s" % (len(content), content)
        return hashlib.new(algorithm, blob, usedforsecurity=False).hexdigest() == self.digest


def is_repo_id(text: str) -> bool:
    well_formed = re.fullmatch(f"{_PART}/{_PART}", text, re.ASCII)
    return bool(well_formed) and not re.search(r"--|\.\.|\.git$", text)


def is_commit(revision: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", revision))


def parse_revision(revision: object) -> str:
    """A name that git would take for a branch or a tag, or a commit."""
    forbidden = r"[\x00-\x20\x7f~^:?*\[\\\ud800-\udfff]|\.\.|//|@\{|^[./-]|[./]$|\.lock$"
    if not isinstance(revision, str) or not revision or re.search(forbidden, revision):
        raise InputError(
            f"{revision!r} cannot name a branch, a tag or a commit. Give one such as v1.0."
        )
    return revision
