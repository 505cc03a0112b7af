"""What must hold before an extension is written. A fault here is never left to the user."""

from collections.abc import Sequence

from tokenizers import Tokenizer

from montok.evaluation.measuring import encoded
from montok.extension.base import Base
from montok.extension.record import Extension
from montok_manifests.errors import ValidationError


def check_extension(base: Base, after: Tokenizer, record: Extension, texts: Sequence[str]) -> None:
    faults = {
        "tokens that lost their ids": _moved(base, after, record),
        "new tokens that the merges never produce": _unreachable(after, record),
        "texts that no longer round-trip": _lost(base.tokenizer, after, texts),
    }
    for what, items in faults.items():
        if items:
            examples = ", ".join(repr(item[:40]) for item in items[:3])
            raise ValidationError(
                f"Extending {base.label} gave {what}: {len(items):,}, such as {examples}. "
                "Nothing was written. Try another --method, and please report this."
            )


def _moved(base: Base, after: Tokenizer, record: Extension) -> list[str]:
    kept = {token: record.id_map[id] for token, id in base.vocab.items()}
    expected = kept | {token.token: token.id for token in record.tokens}
    return [token for token, id in expected.items() if after.token_to_id(token) != id]


def _unreachable(after: Tokenizer, record: Extension) -> list[str]:
    if record.method == "expand":  # Each added token was tried when it was chosen.
        return []
    model = after.model
    # With `ignore_merges`, the model would find any token by looking it up.
    ignore_merges, model.ignore_merges = model.ignore_merges, False
    unreachable = [
        token.token
        for token in record.tokens
        if [piece.id for piece in model.tokenize(token.token)] != [token.id]
    ]
    model.ignore_merges = ignore_merges
    return unreachable


def _lost(before: Tokenizer, after: Tokenizer, texts: Sequence[str]) -> list[str]:
    changed = _changed(after, texts)
    return sorted(changed - _changed(before, list(changed)))


def _changed(tokenizer: Tokenizer, texts: Sequence[str]) -> set[str]:
    return {
        text
        for batch, ids in encoded(tokenizer, texts)
        for text, back in zip(batch, tokenizer.decode_batch(ids, False), strict=True)
        if back != text
    }
