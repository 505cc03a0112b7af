"""Findings that are not paid for in tokens: a broken file, lost text, and suspicious tokens."""

from collections.abc import Iterator
from itertools import takewhile

from montok.evaluation import checks
from montok.evaluation.codec import Codec, JsonCodec
from montok.evaluation.doctor.evidence import NOTABLE, SERIOUS, Advice, Evidence
from montok.evaluation.normalizer_loss import normalizer_loss
from montok.evaluation.results import Finding, Severity
from montok.evaluation.tables import percent
from montok.evaluation.token_kinds import KINDS, find_kinds, script_meant_by
from montok.evaluation.vocabulary import usage_kinds
from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import BYTE_PIECES
from montok.text.characters import nfc
from montok.text.round_trip import EDGE_CASE_STRINGS, Fidelity, fidelity
from montok_manifests.errors import InputError

_NOT_IN_UTF8 = frozenset((0xC0, 0xC1, *range(0xF5, 0x100)))
_EXCERPT = 12
_USES_PER_TOKEN, _DOCUMENTS = 10, 100
"""A smaller corpus leaves many tokens unused, however good the vocabulary."""

_CLEAN = "Clean the training text and train again. `montok vocab` lists the tokens."
_SHRINK = "If this text is typical, use a smaller vocabulary, or train on more varied text."
_CAUSES_AND_FIXES = {
    "joined_fragments": (
        "BPE merged bytes across the boundaries of characters, which costs tokens.",
        "Train a tokenizer that builds whole characters first, as `montok train` does by default.",
    ),
    "unused": ("The vocabulary was trained on other text, or is too large for its own.", _SHRINK),
    "one_document": (
        "The tokens are rare, or were learned from text that one page repeats. A published "
        "vocabulary reveals such text.",
        _SHRINK,
    ),
    "other_script": ("The training text had passages in other languages.", _CLEAN),
    "mojibake": ("Some of the training text was decoded with the wrong encoding.", _CLEAN),
    "address": ("The training text repeats them, and a vocabulary reveals them.", _CLEAN),
    "key": ("The training text repeats them, and a vocabulary reveals them.", _CLEAN),
}


def file_faults(codec: Codec) -> list[Finding]:
    """Suite validation runs the same checks."""
    if not isinstance(codec, JsonCodec):  # sentencepiece refuses a `.model` with most of these.
        return []
    file, tokenizer, found = codec.file, codec.tokenizer, []
    if fault := checks.missing_decoder(tokenizer):
        decoder = "a ByteLevel decoder" if file.byte_level else "the decoder for its pre-tokenizer"
        severity: Severity = "info" if file.kind == "WordLevel" else "error"
        cause = "Without a decoder, decoding joins the raw tokens with spaces."
        fix = f'Put {decoder} under "decoder" in the file.'
        found.append(Finding("missing_decoder", severity, _sentence(fault), cause, fix))
    if file.byte_level or file.byte_fallback:
        byte_tokens = BYTE_ALPHABET if file.byte_level else BYTE_PIECES
        if fault := checks.missing_bytes(tokenizer, byte_tokens, exempt=_NOT_IN_UTF8):
            cause = "Training kept only the bytes that it saw, so text with any other byte is lost."
            fix = "Add a token for each, or train with all 256, as `montok train` does."
            found.append(Finding("missing_bytes", "error", _sentence(fault), cause, fix))
    if fault := checks.clashing_ids(file.entries()):
        cause = "Tokens were added or vocabularies joined without new ids."
        fix = "Give each token one id of its own."
        found.append(Finding("clashing_ids", "error", _sentence(fault), cause, fix))
    if file.is_plain_bpe and (fault := checks.unreachable_tokens(tokenizer, set(BYTE_PIECES))):
        cause = "Their merges are missing, or earlier merges take their parts."
        fix = "Each wastes an embedding. Remove them, or add their merges."
        found.append(Finding("unreachable_tokens", "warning", _sentence(fault), cause, fix))
    return found


def round_trip_faults(evidence: Evidence) -> Iterator[Finding]:
    """Report the worst change to the corpus. If it has none, try the edge-case strings."""
    codec, counts, total = evidence.codec, evidence.written, evidence.totals.documents
    for grade in (Fidelity.LOST, Fidelity.ALTERED):
        if changed := counts.documents[grade]:
            lost = grade == Fidelity.LOST
            what = "lose text" if lost else "change in spacing, case or compatibility forms"
            example = _difference(codec, counts.changed[grade])
            message = f"{changed:,} of {total:,} documents {what} in a round trip: {example}."
            advice = _why_changed(evidence, lost)
            yield Finding("round_trip", "error" if lost else "warning", message, *advice)
            return
    if fault := checks.lost_text([text for text in EDGE_CASE_STRINGS if _changes(codec, text)]):
        yield Finding(
            "hard_strings",
            "info",
            f"The corpus comes back whole, but some edge-case strings do not. {_sentence(fault)}",
            "The tokenizer drops or rewrites rare characters or unusual spacing.",
            "If such text matters, use a byte-level tokenizer with no normaliser beyond NFC.",
        )


def _why_changed(evidence: Evidence, lost: bool) -> Advice:
    codec = evidence.codec
    if isinstance(codec, JsonCodec) and checks.missing_decoder(codec.tokenizer):
        return "The file has no decoder.", "Add the decoder."
    if not lost:
        return (
            "The normaliser or the split rewrites text, and no decoder can tell what stood there.",
            "If a model must write this text, use a tokenizer with no normaliser beyond NFC.",
        )
    has_unknown = codec.unknown_id in evidence.written.uses
    # A ByteLevel normaliser replaces letters with stand-ins for their bytes, and loses none.
    can_lose = "ByteLevel" not in codec.normalizers
    loss = normalizer_loss(codec.normalize, evidence.sample) if can_lose else None
    strips_marks = {"BertNormalizer", "StripAccents"} & set(codec.normalizers)
    if loss and loss.is_serious and strips_marks and evidence.can_extend:
        return loss.message, (
            "Use a tokenizer that keeps marks, such as a cased BERT, or run `montok extend`, which "
            "changes the normaliser to keep the marks of this script."
        )
    if loss and (loss.is_serious or not has_unknown):
        return loss.message, "New tokens cannot help. Use a normaliser that keeps them."
    if has_unknown:
        return "The unknown token takes the place of text.", "See unknown_characters."
    return (
        "The vocabulary lacks some characters, the normaliser replaces some text, or the decoder "
        "does not undo the pre-tokenizer.",
        "Match the decoder to the pre-tokenizer, and use no normaliser beyond NFC.",
    )


def _changes(codec: Codec, text: str) -> bool:
    try:
        return fidelity(text, codec.decode(codec.encode([text]))[0]) >= Fidelity.ALTERED
    except InputError:  # The tokenizer has no unknown token, so it cannot encode the text.
        return True


def _difference(codec: Codec, document: str) -> str:
    """Show the first of the worst-changed words, or else the place where the spacing changes."""
    words = document.split()[:10_000]
    pairs = zip(words, codec.decode(codec.encode(words)), strict=True)
    old, new = max(pairs, key=lambda pair: fidelity(*pair))
    if fidelity(old, new) < Fidelity.ALTERED:
        old, new = document, codec.decode(codec.encode([document]))[0]
    old, new = nfc(old), nfc(new)
    same = sum(takewhile(bool, map(str.__eq__, old, new)))
    start = max(same - _EXCERPT, 0)
    return f"{old[start : start + 3 * _EXCERPT]!r} becomes {new[start : start + 3 * _EXCERPT]!r}"


def token_faults(evidence: Evidence) -> Iterator[Finding]:
    """Report the kinds of token that `montok vocab` finds, if there are enough to matter."""
    codec, counts, found = evidence.codec, evidence.written, dict(evidence.codec.once(_kinds))
    del found["partial_characters"]  # Only the joined fragments among them do harm.
    if sum(counts.uses[id] for id in found["joined_fragments"]) < NOTABLE * max(counts.tokens, 1):
        del found["joined_fragments"]
    has_enough_tokens = counts.tokens >= _USES_PER_TOKEN * codec.vocab_size
    # Zawgyi leaves most tokens of a Unicode vocabulary unused, which is no fault of theirs.
    if has_enough_tokens and counts.documents.total() >= _DOCUMENTS and not evidence.has_zawgyi:
        found |= usage_kinds(codec, counts)
    for kind, ids in found.items():
        share = len(ids) / codec.vocab_size
        if not ids or (kind in ("unused", "one_document", "other_script") and share < SERIOUS):
            continue
        is_harmless = kind in ("unused", "other_script") or share < NOTABLE
        severity: Severity = "info" if is_harmless and kind != "joined_fragments" else "warning"
        longest = sorted(map(codec.bytes_of, ids), key=len, reverse=True)[:3]
        message = (
            f"Tokens that {KINDS[kind]}: {len(ids):,}, or {percent(share)} of the vocabulary, such "
            f"as {', '.join(repr(token.decode(errors='replace')[:40]) for token in longest)}."
        )
        figures: dict[str, float] = {"tokens": len(ids)}
        yield Finding(kind, severity, message, *_CAUSES_AND_FIXES[kind], figures=figures)


def _kinds(codec: Codec) -> dict[str, list[int]]:
    return find_kinds(codec.learned, script_meant_by(codec.lang) if codec.lang else None)


def _sentence(fault: str) -> str:
    return f"{fault[0].upper()}{fault[1:]}."
