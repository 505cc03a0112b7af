"""Findings that are paid for in tokens, each with the characters to blame."""

from collections.abc import Iterator, Mapping

from montok.evaluation.codec import Codec
from montok.evaluation.counts.tokens import Usage
from montok.evaluation.doctor.evidence import Evidence
from montok.evaluation.results import Culprit, Finding, Severity
from montok.evaluation.tables import percent
from montok.text.characters import code_point, name_of, nfc

# Shares of the corpus's tokens.
NEGLIGIBLE, NOTABLE, SERIOUS = 0.001, 0.01, 0.05

_CULPRITS = 10


def costly_findings(codec: Codec, evidence: Evidence) -> Iterator[Finding]:
    if not evidence.usage.tokens:
        return
    spread = (
        _byte_fallback(codec, evidence)
        if codec.fallback_ids
        else _split_characters(codec, evidence)
    )
    others = _unknown(codec, evidence), _normal_form_gap(evidence), _split_at_marks(codec, evidence)
    yield from filter(None, (spread, *others))


def _byte_fallback(codec: Codec, evidence: Evidence) -> Finding | None:
    usage = evidence.usage
    cost = sum(usage.uses[id] for id in codec.fallback_ids)
    if not cost:
        return None
    blame = usage.cuts + usage.split  # A character takes one more token than it has cuts.
    for id in codec.fallback_ids:
        if codec.spell(id).isascii():
            blame[codec.spell(id).decode()] += usage.uses[id]
    culprits = _culprits(blame, cost)
    cause, fix = _why_in_pieces(codec, evidence, culprits)
    message = f"{percent(cost / usage.tokens)} of tokens are fallback bytes{_led_by(culprits)}."
    return Finding(
        "byte_fallback", _short_of_error(cost, usage), message, cause, fix, cost, culprits
    )


def _split_characters(codec: Codec, evidence: Evidence) -> Finding | None:
    usage = evidence.usage
    if not (cost := usage.cuts.total()):
        return None
    culprits = _culprits(usage.cuts, cost)
    cause, fix = _why_in_pieces(codec, evidence, culprits)
    share = min(usage.split.total() / evidence.census.characters.total(), 1)
    message = f"{percent(share)} of characters are split across tokens{_led_by(culprits)}."
    severity = _short_of_error(cost, usage)
    return Finding("split_characters", severity, message, cause, fix, cost, culprits)


def _why_in_pieces(
    codec: Codec, evidence: Evidence, culprits: tuple[Culprit, ...]
) -> tuple[str, str]:
    """The normal form is to blame if a cheaper one mends most of the worst character's cuts."""
    if culprits and (form := _cheaper_form(evidence)):
        top = culprits[0]
        if 2 * evidence.forms[form].cuts[top.character] < evidence.usage.cuts[top.character]:
            cause = (
                f"A normal-form gap: the vocabulary knows {top.code_point} as part of the {form} "
                "spelling, and this text is written in another."
            )
            return cause, _normalize_advice(form, evidence)
    extend = ", or add tokens for it with `montok extend`" * codec.is_bpe
    cause = "The vocabulary has no whole token for these characters where they stand."
    return cause, f"Train on this text with `montok train`{extend}."


def _unknown(codec: Codec, evidence: Evidence) -> Finding | None:
    usage, unknown = evidence.usage, codec.unknown_id
    if unknown is None or not (cost := usage.uses[unknown]):
        return None
    culprits = _culprits(evidence.unknown, cost)
    message = f"{percent(cost / usage.tokens)} of tokens are the unknown token{_led_by(culprits)}."
    cause = "These characters have no token, and no byte stands in for them."
    fix = "Use a byte-level tokenizer or one with byte fallback, such as `montok train` makes."
    left = {form: other.uses[unknown] for form, other in evidence.forms.items()}
    if left and 2 * min(left.values()) < cost:
        form = min(left, key=left.__getitem__)
        cause = f"A normal-form gap: in {form} form, only {left[form]:,} would be unknown."
        fix = _normalize_advice(form, evidence)
    elif not culprits:
        cause = "Whole words have no token or are too long, or the text spells the unknown token."
    # The round trip decides whether text was lost, which is the error.
    return Finding("unknown_characters", "warning", message, cause, fix, cost, culprits)


def _cheaper_form(evidence: Evidence) -> str | None:
    """A form that loses more text is no bargain, whatever its count."""
    written = evidence.usage
    fair = {form: u.tokens for form, u in evidence.forms.items() if u.lost <= written.lost}
    best = min(fair, key=fair.__getitem__, default=None)
    return best if best and fair[best] <= written.tokens * (1 - NEGLIGIBLE) else None


def _normal_form_gap(evidence: Evidence) -> Finding | None:
    written = evidence.usage
    counts = {"as written": written.tokens} | {f: u.tokens for f, u in evidence.forms.items()}
    listing = ", ".join(f"{form} {tokens:,}" for form, tokens in counts.items())
    figures: dict[str, float] = dict(counts)
    if form := _cheaper_form(evidence):
        cost = written.tokens - counts[form]
        mended = written.cuts - evidence.forms[form].cuts
        return Finding(
            "normal_form_gap",
            "error" if cost >= SERIOUS * written.tokens else _short_of_error(cost, written),
            f"The same text takes {percent(cost / written.tokens)} fewer tokens in {form} form "
            f"({listing}).",
            f"The tokenizer does not bring Unicode's normal forms to one, and its vocabulary "
            f"favours the {form} spelling{', which NFC takes apart' * (form == 'precomposed')}.",
            _normalize_advice(form, evidence),
            cost,
            _culprits(mended, max(cost, mended.total())),
            figures,
        )
    dearer = [form for form in counts if counts[form] >= written.tokens * (1 + NOTABLE)]
    # A form that loses less text takes more tokens for good reason.
    dearer = [form for form in dearer if evidence.forms[form].lost >= written.lost]
    if not dearer:
        return None
    return Finding(
        "normal_form_gap",
        # Most text in the world is in NFC, and little is in any other form.
        "warning" if "NFC" in dearer else "info",
        f"The same text would take {percent(counts[dearer[0]] / written.tokens - 1)} more tokens "
        f"in {dearer[0]} form ({listing}).",
        "The tokenizer does not bring Unicode's normal forms to one.",
        "Bring other text to the form of this corpus before encoding it.",
        figures=figures,
    )


def _normalize_advice(form: str, evidence: Evidence) -> str:
    steps = f"apply {form}"
    if form == "precomposed":  # No library has this form.
        pairs = (
            f"{' '.join(map(code_point, nfc(letter)))} with {code_point(letter)}"
            for letter in sorted(evidence.precomposed, key=lambda c: (-len(nfc(c)), c))
        )
        steps = f"apply NFC and then replace {', '.join(pairs)}"
    return (
        "Train again with an NFC normaliser, as `montok train` does. To keep this tokenizer, "
        f"{steps} before encoding."
    )


def _split_at_marks(codec: Codec, evidence: Evidence) -> Finding | None:
    usage, words = evidence.usage, evidence.census.words
    if (cost := evidence.mark_cuts.total()) < NEGLIGIBLE * usage.tokens:
        return None
    floor, without = evidence.pretokens / words, (evidence.pretokens - cost) / words
    extend = " `montok extend --join-marks` gives one to this tokenizer." * codec.is_bpe
    return Finding(
        "split_at_marks",
        "error" if cost >= SERIOUS * usage.tokens else _short_of_error(cost, usage),
        f"The split cuts words at combining marks, {cost:,} times. It sets a fertility floor of "
        f"{floor:.2f}, which would be {without:.2f} without those cuts.",
        "The pre-tokenizer does not count marks as part of a word, and no token can cross its "
        "cuts, however large the vocabulary.",
        f"Use a split that keeps marks in words, as `montok train` does.{extend}",
        cost,
        _culprits(evidence.mark_cuts, cost),
        {"fertility_floor": floor, "fertility_floor_without_cuts": without},
    )


def _short_of_error(cost: int, usage: Usage) -> Severity:
    return "warning" if cost >= NOTABLE * usage.tokens else "info"


def _culprits(blame: Mapping[str, float], total: int) -> tuple[Culprit, ...]:
    ranked = sorted((c for c in blame if blame[c]), key=lambda c: (-blame[c], c))[:_CULPRITS]
    return tuple(
        Culprit(c, code_point(c), name_of(c), round(blame[c]), blame[c] / total) for c in ranked
    )


def _led_by(culprits: tuple[Culprit, ...]) -> str:
    if not culprits:
        return ""
    top = culprits[0]
    return f"; {top.code_point} {top.name} accounts for {percent(top.share)} of the cost"
