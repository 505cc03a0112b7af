"""The files that go with the tokenizers: `.gitattributes`, the index, the card and its plots."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress

from montok_cards.card import CARD_PATH, END_OF_CARD, derived_files, own_notes
from montok_cards.index import INDEX_PATH, render_index
from montok_manifests.errors import InputError
from montok_manifests.manifest import Manifest
from montok_publisher.upload.remote import Remote

ATTRIBUTES_PATH = ".gitattributes"


def attribute_changes(remote: Remote, patterns: Iterable[str]) -> dict[str, bytes]:
    """Have files stored as large ones. Without a rule, each would travel inside its commit."""
    old = remote.read(ATTRIBUTES_PATH) or b""
    present = [line.split() for line in old.splitlines()]
    rules = (f"{pattern} filter=lfs diff=lfs merge=lfs -text\n".encode() for pattern in patterns)
    new = b"".join(sorted(rule for rule in rules if rule.split() not in present))
    gap = b"\n" if old and not old.endswith(b"\n") else b""
    return {ATTRIBUTES_PATH: old + gap + new} if new else {}


def description_changes(
    remote: Remote, manifests: Sequence[Manifest], notes: bytes, overwrite: bool
) -> dict[str, bytes]:
    """The index and the card of `manifests`. The notes on the Hub outrank local ones."""
    published = published_notes(remote)
    if published is None:
        return remote.differing({INDEX_PATH: render_index(manifests)})
    kept = notes if notes.strip() and (overwrite or not published.strip()) else published
    return remote.differing(derived_files(manifests, kept, remote.repo.id))


def published_notes(remote: Remote) -> bytes | None:
    """What a person wrote below the card, or None if all of the README is someone else's."""
    card = remote.read(CARD_PATH) or b""
    return own_notes(card) if card.strip() else b""


def card_warnings(remote: Remote, notes: bytes = b"", overwrite: bool = False) -> list[str]:
    published = published_notes(remote)
    if published is None:
        return [
            f"montok did not write the {CARD_PATH} of {remote.repo}, and leaves it alone. For a "
            f"generated card, delete it, or put this line above the text to keep: {END_OF_CARD}"
        ]
    if not overwrite and notes.strip() and published.strip() not in (b"", notes.strip()):
        return [f"{remote.repo} keeps its own notes below the card. --overwrite sends yours."]
    return []


def refuse_foreign_index(remote: Remote) -> None:
    with suppress(ValueError, TypeError):
        rows = (remote.read(INDEX_PATH) or b"").splitlines()
        if not rows or {"name", "lang", "vocab", "path", "sha256"} <= set(json.loads(rows[0])):
            return
    raise InputError(
        f"The {INDEX_PATH} of {remote.repo} was not written by montok, and would be lost. "
        "Nothing was sent. Move it, or choose another --repo."
    )
