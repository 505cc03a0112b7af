"""Join a local manifest to the published one of the same language."""

from dataclasses import replace

from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import parse_path


def merge(published: Manifest, local: Manifest) -> Manifest:
    """All that either has. Where a name has other bytes, the local entry takes its place."""
    known = {entry.name: entry for entry in published.tokenizers}
    entries, replaced = [], set()
    for entry in local.tokenizers:
        old = known.get(entry.name)
        if old and same_bytes(old, entry):
            entries.append(_joined(old, entry))
        else:
            entries.append(entry)
            if old:
                replaced.add(entry.name)
    # A target's count was that of the tokenizer that is going.
    targets = tuple(target for target in published.targets if target.name not in replaced)
    kept = replace(published, targets=targets, failure=local.failure)
    return kept.adding(entries, local.skipped, local.targets)


def same_bytes(old: Entry, new: Entry) -> bool:
    """Whether they are one tokenizer. Either may have files that the other lacks."""
    hashes = {file.path: file.sha256 for file in old.files}
    agree = all(hashes.get(file.path, file.sha256) == file.sha256 for file in new.files)
    return agree and old.files[0].sha256 == new.files[0].sha256


def _joined(old: Entry, new: Entry) -> Entry:
    # A size of the grid stays one when it also turns out to be the answer to a target.
    first, second = (old, new) if _is_chosen(new) and not _is_chosen(old) else (new, old)
    scored = {score.text.sha256 for score in first.scores}
    return replace(
        new,
        files=tuple(dict.fromkeys((*first.files, *second.files))),
        scores=(*first.scores, *(s for s in second.scores if s.text.sha256 not in scored)),
        corpus=replace(
            new.corpus,
            credit=new.corpus.credit or old.corpus.credit,
            license=new.corpus.license or old.corpus.license,
        ),
        license=new.license or old.license,
    )


def _is_chosen(entry: Entry) -> bool:
    return parse_path(entry.files[0].path)[1]
