"""The checks that a tokenizer passes to enter a suite, and a suite passes to be called valid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from tokenizers import normalizers

from montok.corpus import Corpus
from montok.evaluation import health
from montok.evaluation.measuring import Counts, measure
from montok.files import read_if_present
from montok.loading import parse_tokenizer, without_word_cache
from montok.progress import Progress, silent
from montok.sentencepiece import BYTE_PIECES
from montok.sentencepiece_checks import disagreement, with_accepted_losses
from montok.store import FolderStore, open_store
from montok_cards.card import CARD_PATH
from montok_cards.index import INDEX_PATH, render_index
from montok_manifests.errors import InputError, ValidationError
from montok_manifests.manifest import Entry, Manifest
from montok_manifests.names import Name
from montok_publisher.samples import read_sample
from montok_publisher.sentencepiece_options import SENTENCEPIECE_TYPES


@dataclass(frozen=True)
class Verdict:
    checks: dict[str, str | None]
    """Each check that ran, with its fault or None."""
    counts: tuple[Counts, ...] = ()
    """For each sample."""

    @property
    def faults(self) -> list[str]:
        return [f"{check}: {fault}" for check, fault in self.checks.items() if fault]


@dataclass(frozen=True)
class Report:
    tokenizers: int
    faults: list[str]
    """Each names its file. The suite is valid if there are none."""


def check_tokenizer(
    content: bytes,
    name: Name,
    normalize: str,
    *samples: Sequence[str],
    model: bytes | None = None,
    byte_fallback: bool = True,
    reachable: int = 0,
) -> Verdict:
    """Check a `tokenizer.json` against its name and its declared normaliser, and on `samples`.

    The SentencePiece types also need their `model`, and their declared `byte_fallback`.
    The first `reachable` entries are known to be so.
    """
    try:
        tokenizer = without_word_cache(parse_tokenizer(content, "it"))
    except ValidationError as error:
        return Verdict({"loads": str(error)})
    # The declared normaliser, not the file's own: that could excuse any loss.
    normalizer: Callable[[str], str] = (
        normalizers.NFC().normalize_str if normalize == "nfc" else str
    )
    documents = list(chain.from_iterable(samples))
    checks = {"loads": None, "size": health.wrong_size(tokenizer, name.vocab)}
    if name.type in SENTENCEPIECE_TYPES:
        if byte_fallback:
            checks["bytes"] = health.missing_bytes(tokenizer, BYTE_PIECES)
        checks["decoder"] = health.missing_decoder(tokenizer)
        if name.type == "spbpe":
            checks["reachable"] = health.unreachable_tokens(tokenizer, frozenset(BYTE_PIECES))
        checks["same_ids"] = disagreement(tokenizer, model, normalizer, documents)
        normalizer = with_accepted_losses(tokenizer, normalizer, byte_fallback)
    else:
        checks["bytes"] = health.missing_bytes(tokenizer)
        checks["decoder"] = health.missing_decoder(tokenizer)
        checks["reachable"] = health.unreachable_tokens(tokenizer, first=reachable)
    hard = measure(tokenizer, health.HARD_STRINGS, normalizer)
    checks["hard_strings"] = health.lost_text(hard.lost)
    if not documents:
        return Verdict(checks)
    counts = tuple(measure(tokenizer, sample, normalizer) for sample in samples)
    lost = [document for sample in counts for document in sample.lost]
    return Verdict(checks | {"held_out": health.lost_text(lost)}, counts)


def validate_suite(
    folder: str | Path, eval: Corpus | None = None, progress: Progress = silent
) -> Report:
    """Check every file again. A suite stores no text, so only `eval` adds to the hard strings."""
    store = open_store(folder)
    manifests, unreadable = [], []
    for lang in store.languages():
        try:
            manifests.append(store.manifest(lang))
        except InputError as error:
            unreadable.append(str(error))
    documents = read_sample(eval).documents if eval else []
    entries = [entry for manifest in manifests for entry in manifest.tokenizers]
    faults: list[str] = []
    for done, entry in enumerate(entries):
        progress("Validating", done, len(entries))
        faults += _entry_faults(store, entry, documents)
    # With a manifest unread, its files and rows would all look like strays.
    return Report(len(entries), [*faults, *(unreadable or _suite_faults(store, manifests))])


def _entry_faults(store: FolderStore, entry: Entry, documents: Sequence[str]) -> list[str]:
    try:
        content, *others = [store.read(file) for file in entry.files]
    except ValidationError as error:
        return [str(error)]
    verdict = check_tokenizer(
        content,
        entry.name,
        entry.settings.get("normalize", ""),
        documents,
        model=others[0] if others else None,
        byte_fallback=entry.settings.get("byte_fallback", True),
    )
    return [f"{store.folder / entry.files[0].path} fails {fault}" for fault in verdict.faults]


def _suite_faults(store: FolderStore, manifests: list[Manifest]) -> Iterator[str]:
    index, card = store.folder / INDEX_PATH, store.folder / CARD_PATH
    # Line by line: git may check the index out with other line endings.
    if (read_if_present(index) or b"").splitlines() != render_index(manifests).splitlines():
        yield f"{index} does not match the manifests. `montok card` writes it again."
    if not card.is_file():
        yield f"{card} is missing. `montok card` writes it again."
    listed = {f.path for m in manifests for entry in m.tokenizers for f in entry.files}
    for path in sorted(store.folder.glob("*_tokenizers/**/[!.]*")):
        is_tokenizer = path.suffix in (".json", ".model")
        if is_tokenizer and path.relative_to(store.folder).as_posix() not in listed:
            yield f"{path} is in no manifest. Train it again, or move it out of the suite."
