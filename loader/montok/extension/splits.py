"""Find out whether a split cuts words at combining marks, and repair one that does."""

import re
from dataclasses import replace

from montok.extension.base import Base, stages
from montok.formats.tokenizer_json import Step, steps_of
from montok.text.splits import SPLITS, Split
from montok_manifests.errors import InputError

# The other symbols still include marks, so that an emoji keeps its variation selector and its ids.
JOINED_GPT2 = replace(SPLITS["gpt2"], word=SPLITS["marks"].word)

_KNOWN = {split.pattern: split for split in (*SPLITS.values(), JOINED_GPT2)}
_WORD_WITH_MARKS = "किताबें"
# An escape, a class or a run of letters: matching the first two keeps the search out of them.
_LETTER_RUN = re.compile(r"(?P<run>\\p\{L\}\+\+?)|\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


def cuts_at_marks(steps: list[Step]) -> bool:
    return len(stages([], steps).pre_tokenizer.pre_tokenize_str(_WORD_WITH_MARKS)) > 1


def with_marks_joined(base: Base) -> Base:
    """The same tokenizer, but a word runs on through combining marks, ZWJ and ZWNJ."""
    steps = steps_of(base.document["pre_tokenizer"])
    if not cuts_at_marks(steps):
        return base
    steps = [repaired for step in steps for repaired in _repaired(step)]
    if cuts_at_marks(steps):
        raise InputError(
            f"The split of {base.label} cuts at combining marks, in a way that montok cannot "
            r"repair. Let its words take \p{M} in tokenizer.json, or leave out --join-marks."
        )
    pre_tokenizer = {"type": "Sequence", "pretokenizers": steps}
    return replace(base, document=base.document | {"pre_tokenizer": pre_tokenizer})


def _repaired(step: Step) -> list[Step]:
    if step["type"] == "Split" and "Regex" in step["pattern"]:
        return [step | {"pattern": {"Regex": _joined_pattern(step["pattern"]["Regex"])}}]
    if step["type"] != "ByteLevel" or not step.get("use_regex", True):
        return [step]
    pattern = {"Regex": JOINED_GPT2.pattern}
    split = {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False}
    # After the split, ByteLevel would put its blank before every pre-token. Metaspace goes first.
    blank = {"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": False}
    bytes_only = step | {"add_prefix_space": False, "use_regex": False}
    return [blank, split, bytes_only] if step["add_prefix_space"] else [split, bytes_only]


def _joined_pattern(pattern: str) -> str:
    if pattern == SPLITS["gpt2"].pattern:
        return JOINED_GPT2.pattern
    word = rf"\p{{L}}{JOINED_GPT2.word}*"
    return _LETTER_RUN.sub(lambda match: word if match["run"] else match[0], pattern)


def compiled_split(steps: list[Step]) -> Split | None:
    """The split of a byte-level pre-tokenizer, if it is one that compiled code can run."""
    match steps:
        case [{"type": "ByteLevel"} as step] if step.get("use_regex", True):
            return SPLITS["gpt2"]
        case [
            {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"},
            {"type": "ByteLevel", "use_regex": False},
        ]:
            return _KNOWN.get(pattern)
    return None
