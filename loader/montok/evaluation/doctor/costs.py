"""Findings that cost tokens, each with the characters that cost the most."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise

from montok.evaluation.codec import Codec
from montok.evaluation.doctor.evidence import NEGLIGIBLE, NOTABLE, SERIOUS, Advice, Evidence
from montok.evaluation.results import CostlyCharacter, Finding, Severity
from montok.evaluation.tables import percent
from montok.evaluation.vocabulary import script_of_vocabulary
from montok.formats.tokenizer_json import TokenizerFile
from montok.suites.folders import read_settings
from montok.text.characters import code_point, is_in_word, is_mark, name_of, nfc, precomposed
from montok.text.round_trip import fertility
from montok.text.scripts import is_unspaced, script_of, script_of_text, share_letters
from montok_manifests.errors import InputError

_CHARACTERS_KEPT = 10

_Characters = tuple[CostlyCharacter, ...]


def costly_findings(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.written.tokens:
        return
    for check in (_in_pieces, _unknown_characters, _normal_form_gap, _split_at_marks):
        if finding := check(evidence):
            yield finding


def _in_pieces(evidence: Evidence) -> Finding | None:
    """Characters that take several tokens: fallback bytes, or those of a byte-level model."""
    codec, written, fallback = evidence.codec, evidence.written, evidence.codec.fallback_ids
    if not (cost := sum(written.uses[id] for id in fallback) if fallback else written.cuts.total()):
        return None
    if fallback:
        check, costs = "byte_fallback", written.cuts + written.split  # One more token than cuts.
        for id in fallback:
            if codec.bytes_of(id).isascii():
                costs[codec.bytes_of(id).decode()] += written.uses[id]
        found = f"{percent(cost / written.tokens)} of tokens are fallback bytes"
    else:
        check, costs = "split_characters", written.cuts
        share = min(written.split.total() / evidence.totals.characters.total(), 1)
        found = f"{percent(share)} of characters are split across tokens"
    characters = _costliest(costs, cost)
    severity, message = _severity(cost, evidence), f"{found}{_led_by(characters)}."
    advice = _why_in_pieces(evidence, characters)
    return Finding(check, severity, message, *advice, cost=cost, characters=characters)


def _why_in_pieces(evidence: Evidence, characters: _Characters) -> Advice:
    """The normal form is the cause if a cheaper one avoids most of the worst character's cuts."""
    if characters and (form := evidence.cheaper_form):
        top = characters[0]
        if 2 * evidence.forms[form].cuts[top.character] < evidence.sampled.cuts[top.character]:
            cause = (
                f"A normal-form gap: the vocabulary knows {top.code_point} as part of the {form} "
                "form, and this text is written in another."
            )
            return _fixed_by_form(cause, form, evidence)
    cause = "The vocabulary has no whole token for these characters where they stand."
    codec, fix = evidence.codec, "Train on this text with `montok train`"
    ours, theirs = codec.once(script_of_vocabulary), script_of_text(evidence.sample)
    if ours == theirs == "mymr" and evidence.has_zawgyi:
        return (
            "Much of this text is in Zawgyi, a font encoding that misuses Myanmar letters.",
            "Convert the text to Unicode before encoding it, with ICU's Zawgyi-my transform.",
        )
    same_script = not ours or not theirs or share_letters(ours, theirs)
    is_used = [id in evidence.written.uses for id, token in codec.learned.items() if len(token) > 1]
    # If the vocabulary was made for such text, the same training would give the same tokenizer.
    if same_script and (codec.lang or 2 * sum(is_used) >= len(is_used)):
        cause += " The vocabulary is too small, or they were rare in its training text."
        command = f"montok train --vocab {2 * codec.vocab_size}"
        fix = f"Train a larger vocabulary on more text, with `{command}`"
    if not evidence.can_extend:
        return cause, f"{fix}."
    # By default, `extend` adds no token for punctuation that other scripts use too.
    if sum(each.share for each in characters if not script_of(each.character)) > 0.5:
        fix += ", or use `montok extend --no-only-script`, which may change other scripts' ids."
        return cause, fix
    return cause, f"{fix}, or add tokens for this text with `montok extend`."


def _unknown_characters(evidence: Evidence) -> Finding | None:
    written, unknown = evidence.written, evidence.codec.unknown_id
    if unknown is None or not (cost := written.uses[unknown]):
        return None
    characters = _costliest(_blame_for_unknown(evidence, unknown), cost, evidence.scale)
    cause = "Whole words have no token or are too long, or the text contains the unknown token."
    if characters:
        cause = "These characters have no token, and no byte takes their place."
    extend = bool(characters) and evidence.can_extend
    return Finding(
        "unknown_characters",
        "warning",  # The round trip decides whether text was lost, which is the error.
        f"{percent(cost / written.tokens)} of tokens are the unknown token{_led_by(characters)}.",
        cause,
        "Use a byte-level tokenizer or one with byte fallback, such as `montok train` makes."
        + " To keep this one, add the characters with `montok extend`." * extend,
        cost=cost,
        characters=characters,
    )


def _blame_for_unknown(evidence: Evidence, unknown: int) -> Mapping[str, float]:
    """Share each word's unknown tokens among those of its characters that are unknown alone."""
    codec, characters, words = evidence.codec, list(evidence.totals.characters), evidence.words
    alone = dict(zip(characters, codec.encode(characters), strict=True))
    blame: dict[str, float] = defaultdict(float)
    for word, ids in zip(words, codec.encode(list(words)), strict=True):
        missing = [character for character in word if unknown in alone[character]]
        for character in missing:
            blame[character] += words[word] * ids.count(unknown) / len(missing)
    return blame


def _normal_form_gap(evidence: Evidence) -> Finding | None:
    """Report a normal form in which the text takes fewer tokens, or else one that takes more."""
    written, scale = evidence.written, evidence.scale
    tokens = {"as written": written.tokens}
    tokens |= {form: round(counts.tokens * scale) for form, counts in evidence.forms.items()}
    listing = ", ".join(f"{form} {count:,}" for form, count in tokens.items())
    figures: dict[str, float] = dict(tokens)
    if form := evidence.cheaper_form:
        cost = written.tokens - tokens[form]
        avoided = evidence.sampled.cuts - evidence.forms[form].cuts
        cause = (
            "The tokenizer does not apply Unicode normalisation, and its vocabulary "
            f"favours the {form} form{', which NFC takes apart' * (form == 'precomposed')}."
        )
        return Finding(
            "normal_form_gap",
            _severity(cost, evidence, may_be_error=True),
            f"The same text takes {percent(cost / written.tokens)} fewer tokens in {form} form "
            f"({listing}).",
            *_fixed_by_form(cause, form, evidence),
            cost=cost,
            characters=_costliest(avoided, max(cost, avoided.total() * scale), scale),
            figures=figures,
        )
    costlier = [form for form in tokens if tokens[form] >= written.tokens * (1 + NOTABLE)]
    # A form that loses less text takes more tokens for good reason.
    costlier = [form for form in costlier if evidence.forms[form].lost >= evidence.sampled.lost]
    if not costlier:
        return None
    return Finding(
        "normal_form_gap",
        # Most text in the world is in NFC, and little is in any other form.
        "warning" if "NFC" in costlier else "info",
        f"The same text would take {percent(tokens[costlier[0]] / written.tokens - 1)} more "
        f"tokens in {costlier[0]} form ({listing}).",
        "The tokenizer does not apply Unicode normalisation.",
        "Convert other text to the normal form of this corpus before encoding it.",
        figures=figures,
    )


def _fixed_by_form(cause: str, form: str, evidence: Evidence) -> Advice:
    steps = f"apply {form}"
    if form == "precomposed":  # No library has this form.
        letters = [one for one in set(precomposed(" ".join(evidence.sample))) if len(nfc(one)) > 1]
        pairs = (
            f"{' '.join(map(code_point, nfc(letter)))} with {code_point(letter)}"
            for letter in sorted(letters, key=lambda one: (-len(nfc(one)), one))
        )
        steps = f"apply NFC and then replace {', '.join(pairs)}"
    fix = "Train again with an NFC normaliser, as `montok train` does."
    return cause, f"{fix} To keep this tokenizer, {steps} before encoding."


def _split_at_marks(evidence: Evidence) -> Finding | None:
    """Report a pre-tokenizer that cuts words at combining marks, which no vocabulary can undo."""
    pretokens, by_mark = 0, Counter[str]()
    for word, times in evidence.words.items():
        pieces = list(filter(None, evidence.codec.pretokens(f" {word}")))
        pretokens += times * len(pieces)
        for mark in _marks_at_cuts(pieces):
            by_mark[mark] += times
    cuts, scale = by_mark.total(), evidence.scale
    if (cost := round(cuts * scale)) < NEGLIGIBLE * evidence.written.tokens:
        return None
    lowest, without = (fertility(pretokens - n, evidence.words.total()) for n in (0, cuts))
    floor = f"The lowest possible fertility is {lowest:.2f}, and would be {without:.2f}"
    if is_unspaced(evidence.totals.characters):
        least = round(pretokens * scale)
        floor = f"The text needs at least {least:,} tokens, and would need {least - cost:,}"
    joins = evidence.can_extend and _can_join_marks(evidence.codec)
    extend = " `montok extend` gives one to this tokenizer." * joins
    return Finding(
        "split_at_marks",
        _severity(cost, evidence, may_be_error=True),
        f"The split cuts words at combining marks, {cost:,} times. {floor} without those cuts.",
        "The pre-tokenizer does not count marks as part of a word, and no token can cross its "
        "cuts, however large the vocabulary.",
        f"Use a split that keeps marks in words, as `montok train` does.{extend}",
        cost=cost,
        characters=_costliest(by_mark, cost, scale),
        figures={"fertility_floor": lowest, "fertility_floor_without_cuts": without},
    )


def _marks_at_cuts(pieces: list[str]) -> Iterator[str]:
    """Yield the combining mark beside each cut within a word that has one."""
    in_word = False
    for left, right in pairwise(pieces):
        # A mark is part of a word only after a letter: U+FE0F, say, follows an emoji.
        bases = [character for character in left if not is_mark(character)]
        in_word = bases[-1].isalpha() if bases else in_word
        if in_word and is_in_word(right[0]):
            yield from [edge for edge in (right[0], left[-1]) if is_mark(edge)][:1]


def _can_join_marks(codec: Codec) -> bool:
    file = codec.file
    try:
        return isinstance(file, TokenizerFile) and read_settings(codec.folder).can_join_marks(file)
    except InputError:  # Measuring needs no settings, but `extend` would refuse broken ones.
        return False


def _severity(cost: int, evidence: Evidence, may_be_error: bool = False) -> Severity:
    tokens = evidence.written.tokens
    if may_be_error and cost >= SERIOUS * tokens:
        return "error"
    return "warning" if cost >= NOTABLE * tokens else "info"


def _costliest(costs: Mapping[str, float], total: float, scale: float = 1) -> _Characters:
    """The characters that cost the most, with their costs times `scale` and shares of `total`."""
    ranked = sorted((c for c in costs if costs[c]), key=lambda c: (-costs[c], c))
    return tuple(
        CostlyCharacter(
            c, code_point(c), name_of(c), round(costs[c] * scale), costs[c] * scale / total
        )
        for c in ranked[:_CHARACTERS_KEPT]
    )


def _led_by(characters: _Characters) -> str:
    if not characters:
        return ""
    top = characters[0]
    return f"; {top.code_point} {top.name} accounts for {percent(top.share)} of the cost"
