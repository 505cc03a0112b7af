"""What must hold before a new vocabulary is written. A fault here is never left to the user."""

from collections.abc import Sequence

from tokenizers import Tokenizer
from tokenizers.models import BPE

from montok.evaluation.checks import lost_text, unreachable_tokens
from montok.extension.base import OpenedBase, added_texts, bytes_in_text
from montok.formats.extension_record import Extension
from montok.formats.sentencepiece import SentencePieceFile
from montok.formats.tokenizer_json import SPACE, TokenizerFile
from montok.text.round_trip import EDGE_CASE_STRINGS, encoded, measure
from montok_manifests.errors import InputError, ValidationError


def texts_to_try(file: TokenizerFile, examples: Sequence[str], tokens: Sequence[str]) -> list[str]:
    """Edge-case strings, some of the corpus, and the added tokens between the last `tokens`."""
    texts = (bytes_in_text(file, token).decode(errors="ignore") for token in reversed(tokens))
    added = some_of(sorted(added_texts(file)))
    between = [text + token + text for token, text in zip(added, texts, strict=False)]
    return [*EDGE_CASE_STRINGS, *some_of(examples), *between]


def some_of(texts: Sequence[str], most: int = 100) -> Sequence[str]:
    return texts[:: 1 + len(texts) // most]


def check_extension(
    base: OpenedBase, after: Tokenizer, record: Extension, texts: Sequence[str]
) -> None:
    _refuse(
        base,
        _moved(base.file, after, record)
        or _unreachable(after, [token.id for token in record.tokens])
        or lost_text(_newly_lost(base.tokenizer, after, texts)),
    )


def check_trim(base: OpenedBase, after: Tokenizer, record: Extension, texts: Sequence[str]) -> None:
    """A text whose tokens all stay is encoded as before."""
    unknown = base.file.unknown_id
    changed = (
        text
        for text, old, new in zip(
            texts, _ids(base.tokenizer, texts), _ids(after, texts), strict=True
        )
        if unknown not in old and None not in (kept := [record.id_map[id] for id in old])
        if kept != new
    )
    fault = next((f"other tokens for {text[:60]!r}" for text in changed), None)
    _refuse(base, _moved(base.file, after, record) or fault)


def check_swap(
    base: OpenedBase, donor: TokenizerFile, after: TokenizerFile, texts: Sequence[str]
) -> None:
    """Text without an added token of either is encoded as the donor does it."""
    added = added_texts(donor) | added_texts(after)
    texts = [text for text in texts if not any(token in text for token in added)]
    theirs, ours = (
        [list(map(file.exact.id_to_token, ids)) for ids in _ids(file.exact, texts)]
        for file in (donor, after)
    )
    changed = (text for text, a, b in zip(texts, theirs, ours, strict=True) if a != b)
    _refuse(base, next((f"other tokens than the donor for {t[:60]!r}" for t in changed), None))


def check_conversion(base: OpenedBase, examples: Sequence[str]) -> list[str]:
    """Refuse a `.model` that its `tokenizer.json` cannot stand for, and give any warnings.

    The two libraries read the same table of normalisation, but differ on a few runs of marks.
    """
    if (model := base.model) is None:
        return []
    probes = [f"{symbol}a{symbol} a {symbol}a" for symbol in some_of(model.symbols)]
    # sentencepiece never finds a control symbol in text.
    special = [token["content"] for token in base.file.added_tokens if token["special"]]
    texts = [text for text in some_of(examples) if not any(token in text for token in special)]
    differing = _differing(model, base.tokenizer, texts)
    normalized = [model.processor.Normalize(text).replace(SPACE, " ") for text in differing]
    if faults := _differing(model, base.tokenizer, probes + normalized):
        raise InputError(
            f"No tokenizer.json gives the ids of {model.label} for {faults[0][:60]!r}. "
            "Give the folder of its model, whose tokenizer transformers defines."
        )
    warning = (
        f"tokenizers normalises {len(differing)} of {len(texts)} sampled texts in another way "
        "than sentencepiece, as it does for any converted .model, so their ids differ."
    )
    return [warning] if differing else []


def _differing(model: SentencePieceFile, tokenizer: Tokenizer, texts: Sequence[str]) -> list[str]:
    """Unigram's ties, such as `0 00` and `00 0`, depend on rounding, so order does not count."""
    pairs = zip(texts, _ids(tokenizer, texts), strict=True)
    return [text for text, ids in pairs if sorted(ids) != sorted(model.processor.Encode(text))]


def _refuse(base: OpenedBase, fault: str | None) -> None:
    if fault:
        raise ValidationError(
            f"Changing {base.file.label} gave {fault}. Nothing was written. Please report this."
        )


def _ids(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[int]]:
    return [ids for _, batch in encoded(tokenizer, texts) for ids in batch]


def _moved(base: TokenizerFile, after: Tokenizer, record: Extension) -> str | None:
    expected = {token: record.id_map[id] for token, id in base.vocab.items()}
    expected |= {token.token: token.id for token in record.tokens}
    moved = (token for token, id in expected.items() if after.token_to_id(token) != id)
    return next((f"tokens that lost their ids, such as {token!r}" for token in moved), None)


def _unreachable(after: Tokenizer, ids: Sequence[int]) -> str | None:
    model = after.model
    if not isinstance(model, BPE):
        return unreachable_tokens(after, ids=ids)
    # With `ignore_merges`, the model would find any token by looking it up.
    ignore_merges, model.ignore_merges = model.ignore_merges, False
    fault = unreachable_tokens(after, ids=ids)
    model.ignore_merges = ignore_merges
    return fault


def _newly_lost(before: Tokenizer, after: Tokenizer, texts: Sequence[str]) -> list[str]:
    lost = measure(after, texts).lost
    return sorted({*lost} - {*measure(before, lost).lost})
