"""What must hold before an extension is written. A fault here is never left to the user."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from montok.evaluation import checks as health
from montok.extension.base import Base
from montok.formats.extension_record import Extension
from montok.text.round_trip import measure
from montok_manifests.errors import ValidationError


def check_extension(base: Base, after: Tokenizer, record: Extension, texts: Sequence[str]) -> None:
    expected = {token: record.id_map[id] for token, id in base.vocab.items()}
    expected |= {token.token: token.id for token in record.tokens}
    moved = [token for token, id in expected.items() if after.token_to_id(token) != id]
    fault = (
        (moved and f"tokens that lost their ids, such as {moved[0]!r}")
        or _unreachable(after, [token.id for token in record.tokens])
        or health.lost_text(_newly_lost(base.tokenizer, after, texts))
    )
    if fault:
        raise ValidationError(
            f"Extending {base.label} gave {fault}. "
            "Nothing was written. Try another --method, and please report this."
        )


def _unreachable(after: Tokenizer, ids: Sequence[int]) -> str | None:
    model = after.model
    # With `ignore_merges`, the model would find any token by looking it up.
    ignore_merges, model.ignore_merges = model.ignore_merges, False
    fault = health.unreachable_tokens(after, ids=ids)
    model.ignore_merges = ignore_merges
    return fault


def _newly_lost(before: Tokenizer, after: Tokenizer, texts: Sequence[str]) -> list[str]:
    lost = measure(after, texts, str).lost
    return sorted({*lost} - {*measure(before, lost, str).lost})
