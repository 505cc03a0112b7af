"""What a language's manifest becomes when new work joins it."""

from dataclasses import replace

from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import parse_path


def merged(old: Manifest, new: Manifest) -> Manifest:
    """Nothing is lost, apart from a tokenizer whose name a new one takes."""
    known = {entry.name: entry for entry in old.tokenizers}
    entries = [_keeping(known.get(entry.name), entry) for entry in new.tokenizers]
    # A target answers for the ids that it was measured with.
    changed = {e.name for e in entries if e.name in known and not same_bytes(known[e.name], e)}
    targets = tuple(target for target in old.targets if target.name not in changed)
    return replace(old, targets=targets, about=new.about or old.about).adding(
        entries, new.skipped, new.targets
    )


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


def same_bytes(old: Entry, new: Entry) -> bool:
    """Whether they are one tokenizer. Either may have files that the other lacks."""
    hashes = {file.path: file.sha256 for file in old.files}
    agree = all(hashes.get(file.path, file.sha256) == file.sha256 for file in new.files)
    return agree and old.files[0].sha256 == new.files[0].sha256


def _keeping(old: Entry | None, new: Entry) -> Entry:
    """When the same tokenizer comes again, what was known about it stays."""
    if old is None or not same_bytes(old, new):
        return new
    # A size of the grid stays one when it also turns out to be the answer to a target.
    first, second = sorted((new, old), key=lambda entry: _is_optimal(entry.files[0].path))
    new = replace(new, files=tuple(dict.fromkeys((*first.files, *second.files))))
    if old.corpus.sha256 != new.corpus.sha256:
        return new
    scored = {score.text.sha256 for score in first.scores}
    return replace(
        new,
        scores=(*first.scores, *(s for s in second.scores if s.text.sha256 not in scored)),
        corpus=replace(
            new.corpus,
            license=new.corpus.license or old.corpus.license,
            credit=new.corpus.credit or old.corpus.credit,
        ),
        license=new.license or old.license,
    )


def _is_optimal(path: str) -> bool:
    return path.endswith(".json") and parse_path(path)[1]
