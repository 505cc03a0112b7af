"""What a language's manifest becomes when new work joins it."""

from dataclasses import replace

from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import parse_path


def merged(old: Manifest, new: Manifest) -> Manifest:
    """Nothing is lost, apart from a tokenizer whose name a new one takes."""
    known = {entry.name: entry for entry in old.tokenizers}
    entries = [_keeping(known.get(entry.name), entry) for entry in new.tokenizers]
    # A target answers for the ids that it was measured with.
    changed = {e.name for e in entries if e.name in known and not same_ids(known[e.name], e)}
    targets = tuple(target for target in old.targets if target.name not in changed)
    return replace(old, targets=targets).adding(entries, new.skipped, new.targets)


def rebuilt(old: Manifest, new: Manifest) -> Manifest:
    """Also drops what a fresh build would not have made: what is now skipped, or not optimal."""
    manifest = merged(old, new)
    skipped = {skip.name for skip in new.skipped}
    outdated = {t.name for t in old.targets} - {t.name for t in manifest.targets if t.reached}
    entries = []
    for entry in manifest.tokenizers:
        files = entry.files
        if entry.name in outdated:
            files = tuple(file for file in files if not _is_optimal(file.path))
        if files and entry.name not in skipped:
            entries.append(replace(entry, files=files))
    return replace(manifest, tokenizers=tuple(entries)).adding((), new.skipped)


def same_ids(old: Entry, new: Entry) -> bool:
    return old.files[0].sha256 == new.files[0].sha256


def _keeping(old: Entry | None, new: Entry) -> Entry:
    """When the same tokenizer is trained again, what was known about it stays."""
    if old is None or not same_ids(old, new):
        return new
    # An optimal size that is also on the grid lies in both folders.
    files = {file.path: file for file in (*old.files, *new.files)}
    new = replace(new, files=tuple(files[path] for path in sorted(files, key=_is_optimal)))
    if old.corpus.sha256 != new.corpus.sha256:
        return new
    rescored = {score.text.sha256 for score in new.scores}
    return replace(
        new,
        scores=(*new.scores, *(s for s in old.scores if s.text.sha256 not in rescored)),
        corpus=replace(
            new.corpus,
            license=new.corpus.license or old.corpus.license,
            credit=new.corpus.credit or old.corpus.credit,
        ),
        license=new.license or old.license,
    )


def _is_optimal(path: str) -> bool:
    return path.endswith(".json") and parse_path(path)[1]
