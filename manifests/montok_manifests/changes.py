"""What a language's manifest becomes when new work joins it."""

from collections.abc import Callable
from dataclasses import replace

from montok_manifests.errors import InputError
from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import parse_path


def merged(old: Manifest, new: Manifest) -> Manifest:
    """Nothing is lost, apart from a tokenizer or a target's answer that a new one replaces."""
    manifest = replace(_joined(old, new, _with_all_known), about=new.about or old.about)
    ended = new.failure or new.recipe
    return replace(manifest, failure=new.failure, recipe=new.recipe) if ended else manifest


def rebuilt(old: Manifest, new: Manifest) -> Manifest:
    """What a fresh build would not say goes too: old scores and licences, and outdated sizes."""
    manifest = _joined(old, new, _with_all_files)
    skipped = {skip.name for skip in new.skipped}
    outdated = {t.name for t in old.targets if t.reached}
    outdated -= {t.name for t in manifest.targets if t.reached}
    entries = []
    for entry in manifest.tokenizers:
        files = entry.files
        if entry.name in outdated:
            files = tuple(file for file in files if not _is_optimal(file.path))
        if files and entry.name not in skipped:
            entries.append(replace(entry, files=files))
    skips = tuple(skip for skip in manifest.skipped if skip.name not in outdated)
    manifest = replace(manifest, tokenizers=tuple(entries), skipped=skips, about=new.about)
    return manifest.adding((), new.skipped)


def refuse_moved_targets(old: Manifest, new: Manifest, place: object) -> None:
    """`load(target_tokens=...)` keeps its ids, as a name does."""
    answers = {target.question: target.name for target in old.targets if target.reached}
    for target in new.targets:
        answer = answers.get(target.question)
        if answer and (answer != target.name or not target.reached):
            raise InputError(
                f"{place} answers the target {target.question[1]} with {answer}, and models may "
                "depend on its ids. Nothing was changed. Pass --overwrite for the new answer."
            )


def same_bytes(old: Entry, new: Entry) -> bool:
    """Whether they are one tokenizer. Either may have files that the other lacks."""
    hashes = {file.path: file.sha256 for file in old.files}
    agree = all(hashes.get(file.path, file.sha256) == file.sha256 for file in new.files)
    return agree and old.files[0].sha256 == new.files[0].sha256


def _joined(old: Manifest, new: Manifest, again: Callable[[Entry, Entry], Entry]) -> Manifest:
    """`again` makes the entry of a tokenizer that both have."""
    known, entries, changed = {entry.name: entry for entry in old.tokenizers}, [], set()
    for entry in new.tokenizers:
        if (earlier := known.get(entry.name)) and not same_bytes(earlier, entry):
            changed.add(entry.name)
        entries.append(again(earlier, entry) if earlier and entry.name not in changed else entry)
    # A target answers for the ids that it was measured with.
    targets = tuple(target for target in old.targets if target.name not in changed)
    return replace(old, targets=targets).adding(entries, new.skipped, new.targets)


def _with_all_files(old: Entry, new: Entry) -> Entry:
    first, second = _grid_first(old, new)
    return replace(new, files=tuple(dict.fromkeys((*first.files, *second.files))))


def _with_all_known(old: Entry, new: Entry) -> Entry:
    first, second = _grid_first(old, new)
    new = _with_all_files(old, new)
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


def _grid_first(old: Entry, new: Entry) -> list[Entry]:
    """A size of the grid stays one when it also turns out to be the answer to a target."""
    return sorted((new, old), key=lambda entry: _is_optimal(entry.files[0].path))


def _is_optimal(path: str) -> bool:
    return path.endswith(".json") and parse_path(path)[1]
