"""The checks that a tokenizer must pass before it enters a suite."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

from tokenizers.normalizers import NFC

from montok.evaluation import checks as health
from montok.formats.tokenizer_json import BYTE_PIECES, parse_tokenizer, without_word_cache
from montok.text.backtracking import explaining_panics
from montok.text.round_trip import EDGE_CASE_STRINGS, Counts, measure
from montok_manifests.errors import ValidationError
from montok_manifests.names import Name
from montok_manifests.tokenizer_types import TYPES


@dataclass(frozen=True)
class CheckResults:
    checks: dict[str, str | None]
    """The name of each check that ran, with its fault, or None if it passed."""
    counts: tuple[Counts, ...] = ()
    """The token counts of each sample."""

    @property
    def faults(self) -> list[str]:
        return [f"{check}: {fault}" for check, fault in self.checks.items() if fault]


@explaining_panics()
def check_tokenizer(
    content: bytes,
    name: Name,
    normalize: str,
    *samples: Sequence[str],
    model: bytes | None = None,
    byte_fallback: bool = True,
    reachable: int = 0,
) -> CheckResults:
    """Check a `tokenizer.json` against its name and its declared normaliser, and on `samples`.

    The SentencePiece types also need their `model` and their declared `byte_fallback`. The first
    `reachable` entries are shared with a file whose check tests them, and are not tested again.
    """
    try:
        tokenizer = without_word_cache(parse_tokenizer(content, "it"))
    except ValidationError as error:
        return CheckResults({"loads": str(error)})
    # Use the declared normaliser. With the file's own, any loss that it caused would pass.
    normalizer: Callable[[str], str] = NFC().normalize_str if normalize == "nfc" else str
    documents = list(chain.from_iterable(samples))
    row, allowed = TYPES[name.type], normalizer
    if not row.byte_level:
        allowed = health.sentencepiece_losses(tokenizer, normalizer, byte_fallback)
    with ThreadPoolExecutor(1) as pool:  # Encoding releases the GIL, so the other checks overlap.
        texts = (EDGE_CASE_STRINGS, *(samples if documents else ()))
        counting = pool.map(lambda sample: measure(tokenizer, sample, allowed), texts)
        checks = {"loads": None, "size": health.wrong_size(tokenizer, name.vocab, reachable)}
        if row.byte_level:
            checks["bytes"] = health.missing_bytes(tokenizer)
        elif byte_fallback:
            checks["bytes"] = health.missing_bytes(tokenizer, BYTE_PIECES)
        checks["decoder"] = health.missing_decoder(tokenizer)
        if row.byte_level:
            untested = range(reachable, name.vocab)
            checks["reachable"] = health.unreachable_tokens(tokenizer, ids=untested)
        else:
            if row.model == "BPE":
                checks["reachable"] = health.unreachable_tokens(tokenizer, frozenset(BYTE_PIECES))
            checks["same_ids"] = health.disagreement(tokenizer, model, normalizer, documents)
        edge_cases, *counts = counting
    checks["hard_strings"] = health.lost_text(edge_cases.lost)
    if counts:
        checks["held_out"] = health.lost_text([text for sample in counts for text in sample.lost])
    return CheckResults(checks, tuple(counts))
