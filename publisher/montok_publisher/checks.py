"""The checks that a tokenizer passes to enter a suite."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

from tokenizers import normalizers

from montok.evaluation import checks as health
from montok.evaluation.checks import disagreement, with_accepted_losses
from montok.formats.tokenizer_json import BYTE_PIECES, parse_tokenizer, without_word_cache
from montok.text.round_trip import EDGE_CASE_STRINGS, Counts, measure
from montok_manifests.errors import ValidationError
from montok_manifests.names import Name
from montok_manifests.tokenizer_types import SENTENCEPIECE_TYPES


@dataclass(frozen=True)
class Verdict:
    checks: dict[str, str | None]
    """Each check that ran, with its fault or None."""
    counts: tuple[Counts, ...] = ()
    """For each sample."""

    @property
    def faults(self) -> list[str]:
        return [f"{check}: {fault}" for check, fault in self.checks.items() if fault]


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
        checks["reachable"] = health.unreachable_tokens(tokenizer, ids=range(reachable, name.vocab))
    hard = measure(tokenizer, EDGE_CASE_STRINGS, normalizer)
    checks["hard_strings"] = health.lost_text(hard.lost)
    if not documents:
        return Verdict(checks)
    counts = tuple(measure(tokenizer, sample, normalizer) for sample in samples)
    lost = [document for sample in counts for document in sample.lost]
    return Verdict(checks | {"held_out": health.lost_text(lost)}, counts)
