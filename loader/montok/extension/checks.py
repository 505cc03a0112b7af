"""Check a new vocabulary against its base. Nothing is written unless these checks pass."""

from collections.abc import Sequence

from montok.evaluation.checks import lost_text, unreachable_tokens
from montok.extension.base import Base, added_texts, bytes_in_text
from montok.extension.folder import checked_files
from montok.formats.extension_record import Extension
from montok.formats.sentencepiece import SentencePieceFile
from montok.formats.tokenizer_json import SPACE, TokenizerFile
from montok.text.round_trip import EDGE_CASE_STRINGS, ids_of, measure
from montok_manifests.errors import InputError, ValidationError


def check_result(
    base: Base,
    source: TokenizerFile,
    file: TokenizerFile,
    record: Extension,
    examples: Sequence[str],
    tokens: Sequence[str],
) -> tuple[dict[str, bytes], list[str]]:
    """Check the new `file`, and return the files that transformers reads, and any warnings.

    `source` is the file that `file` was made from: the base's, or after a swap the donor's.
    The checks use edge cases, some `examples`, and each added token between two of `tokens`.
    """
    around = (bytes_in_text(file, token).decode(errors="ignore") for token in reversed(tokens))
    added = _some_of(sorted(added_texts(file)))
    between = [text + token + text for token, text in zip(added, around, strict=False)]
    texts = [*EDGE_CASE_STRINGS, *_some_of(examples), *between]
    if record.method == "swap":
        fault = _swap_fault(source, file, texts)
    else:
        find_fault = _trim_fault if record.method == "trim" else _extension_fault
        fault = _moved(source, file, record) or find_fault(source, file, record, texts)
    if fault:
        raise ValidationError(
            f"Changing {source.label} gave {fault}. Nothing was written. Please report this."
        )
    return checked_files(base, file, texts), _check_conversion(base, examples)


def _some_of(texts: Sequence[str]) -> Sequence[str]:
    return texts[:: 1 + len(texts) // 100]


def _moved(base: TokenizerFile, after: TokenizerFile, record: Extension) -> str | None:
    expected = {token: record.id_map[id] for token, id in base.vocab.items()}
    expected |= {token.token: token.id for token in record.tokens}
    moved = (token for token, id in expected.items() if after.exact.token_to_id(token) != id)
    return next((f"tokens that lost their ids, such as {token!r}" for token in moved), None)


def _extension_fault(
    base: TokenizerFile, after: TokenizerFile, record: Extension, texts: Sequence[str]
) -> str | None:
    """New tokens must be reachable, and a text that round-trips with the base must still do so."""
    # With `ignore_merges`, every token would be reachable, because the model would look it up.
    merging = after.using_merges() if after.ignores_merges else after
    unreachable = unreachable_tokens(merging.exact, ids=[token.id for token in record.tokens])
    lost = measure(after.exact, texts).lost
    return unreachable or lost_text(sorted({*lost} - {*measure(base.exact, lost).lost}))


def _trim_fault(
    base: TokenizerFile, after: TokenizerFile, record: Extension, texts: Sequence[str]
) -> str | None:
    """A text whose tokens are all kept must be encoded as before."""
    for text, old, new in zip(
        texts, ids_of(base.exact, texts), ids_of(after.exact, texts), strict=True
    ):
        kept = [record.id_map[id] for id in old]
        if base.unknown_id not in old and None not in kept and kept != new:
            return f"other tokens for {text[:60]!r}"
    return None


def _swap_fault(donor: TokenizerFile, after: TokenizerFile, texts: Sequence[str]) -> str | None:
    """A text without added tokens must get the same tokens as from the donor."""
    added = added_texts(donor) | added_texts(after)
    texts = [text for text in texts if not any(token in text for token in added)]
    for text, old, new in zip(
        texts, ids_of(donor.exact, texts), ids_of(after.exact, texts), strict=True
    ):
        if list(map(donor.exact.id_to_token, old)) != list(map(after.exact.id_to_token, new)):
            return f"other tokens than the donor for {text[:60]!r}"
    return None


def _check_conversion(base: Base, examples: Sequence[str]) -> list[str]:
    """Refuse a `.model` whose conversion to `tokenizer.json` gives other ids, and return warnings.

    The two libraries use the same normalisation table, but apply it differently to a few runs of
    marks. That difference alone only earns a warning.
    """
    if (model := base.model) is None:
        return []
    probes = [f"{symbol}a{symbol} a {symbol}a" for symbol in _some_of(model.symbols)]
    # sentencepiece never finds a control symbol in text.
    special = [token["content"] for token in base.file.added_tokens if token["special"]]
    texts = [text for text in _some_of(examples) if not any(token in text for token in special)]
    differing = _differing(model, base.file, texts)
    normalized = [model.processor.Normalize(text).replace(SPACE, " ") for text in differing]
    if faults := _differing(model, base.file, probes + normalized):
        raise InputError(
            f"No tokenizer.json gives the ids of {model.label} for {faults[0][:60]!r}. "
            "Give the model's folder instead, so that transformers defines the tokenizer."
        )
    warning = (
        f"tokenizers normalises {len(differing)} of {len(texts)} sampled texts in another way "
        "than sentencepiece, as it does for any converted .model, so their ids differ."
    )
    return [warning] if differing else []


def _differing(model: SentencePieceFile, file: TokenizerFile, texts: Sequence[str]) -> list[str]:
    """Unigram's ties, such as `0 00` and `00 0`, depend on rounding, so order does not count."""
    pairs = zip(texts, ids_of(file.exact, texts), strict=True)
    return [text for text, ids in pairs if sorted(ids) != sorted(model.processor.Encode(text))]
