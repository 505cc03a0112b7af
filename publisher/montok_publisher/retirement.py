"""Take tokenizers of a suite back. The next publish tells the Hub."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from montok.suites.stores import FolderStore, open_store
from montok_manifests.errors import InputError, NotFoundError
from montok_manifests.manifest import Manifest, Retirement
from montok_manifests.names import Name, parse_name
from montok_publisher.steps.write import conclude


def retire(
    names: str | Name | Iterable[str | Name],
    *,
    repo: str | Path,
    reason: str,
    use: str | Name | None = None,
    delete: bool = False,
) -> list[Retirement]:
    """Stop offering `names` in the suite in the folder `repo`. They load, with a warning.

    The warning gives the `reason`, and the successor to `use`. With `delete`, their files go.
    """
    store = open_store(repo)
    given = [names] if isinstance(names, str | Name) else names
    parsed = dict.fromkeys(parse_name(str(name)) for name in given)
    if not reason.strip() or re.search("[\ud800-\udfff]", reason):
        raise InputError("Whoever loads a retired name is told why. Give a --reason, in UTF-8.")
    successor = None if use is None else parse_name(str(use))
    if successor and (successor in parsed or not _is_offered(store, successor)):
        raise InputError(
            f"{successor} cannot be the successor: {store} would not offer it. "
            f"Give --use another of the names that `montok list --repo {store}` shows."
        )
    reason, use = " ".join(reason.split()), str(successor) if successor else None
    new = {n: Retirement(str(n), _sha256_of(store, n), reason, use, delete) for n in parsed}
    gone = {retirement.name for retirement in new.values()}
    for manifest in store.manifests():
        # Whoever was sent to one of these names is now sent on to its successor.
        own = [replace(earlier, use=use) for earlier in manifest.retired if earlier.use in gone]
        own += (retirement for name, retirement in new.items() if name.lang == manifest.lang)
        if own:
            conclude(store.folder, Manifest(manifest.lang, retired=tuple(own)))
    return list(new.values())


def _is_offered(store: FolderStore, name: Name) -> bool:
    return any(entry.name == name for entry in store.manifest(name.lang).offered.tokenizers)


def _sha256_of(store: FolderStore, name: Name) -> str:
    manifest = store.manifest(name.lang)
    if earlier := manifest.retirements.get(str(name)):
        return earlier.sha256
    for entry in manifest.tokenizers:
        if entry.name == name:
            return entry.files[0].sha256
    raise NotFoundError(
        f"{store} has no {name}, and nothing was retired. "
        f"`montok list --repo {store}` shows its names."
    )
