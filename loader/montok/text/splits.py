"""Splits: the regular expressions that cut text into pre-tokens.

This module defines montok's own splits, recognises them in a `tokenizer.json`, and repairs another
model's split so that it keeps combining marks inside words.
"""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tokenizers import Tokenizer

Step = dict[str, Any]
"""A normaliser, a pre-tokenizer or the like, as `tokenizer.json` has it."""


@dataclass(frozen=True)
class Split:
    """A split into words, numbers, other symbols and whitespace, which compiled code can run."""

    word: str
    """The character class of words."""
    other: str
    """The character class of punctuation and other symbols."""
    max_digits: int | None = None
    contractions: bool = False

    @property
    def pattern(self) -> str:
        return (
            ("'s|'t|'re|'ve|'m|'ll|'d|" if self.contractions else "")
            + f" ?{self.word}+|{self._number}| ?{self.other}+"
            + r"|\s+(?!\S)|\s+"
        )

    @property
    def superword_pattern(self) -> str:
        """The split of SuperBPE's second stage: only numbers and runs of punctuation or spaces."""
        return rf"{self._number}| ?(?!{self.word}){self.other}{{2,}}[\r\n/]*| +(?!\S)"

    @property
    def for_superwords(self) -> "Split":
        """The split whose `superword_pattern` SuperBPE's second stage uses.

        It never takes a combining mark for punctuation. Digits are grouped as in the first stage,
        so that the first stage's number tokens stay in use.
        """
        return replace(SPLITS["marks"], max_digits=self.max_digits)

    @property
    def _number(self) -> str:
        return r" ?\p{N}" + (f"{{1,{self.max_digits}}}" if self.max_digits else "+")


@dataclass(frozen=True)
class QwenSplit(Split):
    """Qwen3.5's split. A word takes any one symbol before it, and line breaks stay together."""

    @property
    def pattern(self) -> str:
        return (
            rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?{self.word}+|\p{{N}}"
            rf"| ?{self.other}+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        )

    @property
    def superword_pattern(self) -> str:
        """llama.cpp's split for SuperBPE, which isolates only numbers, in threes from the right."""
        return r"\p{N}(?:(?!(?:[0-9]{3})+(?![0-9]))\p{N})*"

    @property
    def for_superwords(self) -> Split:
        return self


SPLITS = {
    "marks": Split(r"[\p{L}\p{M}\u200C\u200D]", r"[^\s\p{L}\p{M}\p{N}]", max_digits=3),
    "gpt2": Split(r"\p{L}", r"[^\s\p{L}\p{N}]", contractions=True),
    "qwen35": QwenSplit(r"[\p{L}\p{M}]", r"[^\s\p{L}\p{M}\p{N}]", 1, contractions=True),
}

# GPT-2's split, with marks kept inside words. Marks also stay in the class of other symbols, so
# that an emoji keeps its variation selector and its ids.
JOINED_GPT2 = replace(SPLITS["gpt2"], word=SPLITS["marks"].word)

LONE_DIGIT = r"\p{N}"

_WORD_WITH_MARKS = "किताबें"
# Finds \p{L}+ in a pattern. Other escapes and [classes] are matched only to skip their insides.
_LETTER_RUN = re.compile(r"(?P<run>\\p\{L\}\+\+?)|\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


class KnownSplit(NamedTuple):
    split: Split
    superwords: bool
    """The file uses the split's `superword_pattern`, and not its `pattern`."""


def split_step(pattern: str) -> Step:
    """The pre-tokenizer whose pre-tokens are the matches of `pattern`, and the text between."""
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}


def pattern_of(step: Step) -> str | None:
    """The regular expression of a step that works like `split_step`. None for any other step."""
    match step:
        case {"pattern": {"Regex": str(pattern)}, "behavior": "Isolated", "invert": False}:
            return pattern
        case {"type": "ByteLevel"} if step.get("use_regex", True):
            return SPLITS["gpt2"].pattern
    return None


def patterns_of(steps: list[Step]) -> tuple[str, ...]:
    """The expressions that a byte-level pre-tokenizer applies in turn. Empty if it does more."""
    match steps:
        case [*splits, {"type": "ByteLevel", "add_prefix_space": False} as last]:
            if any(step["type"] == "ByteLevel" for step in splits):
                return ()
            splits += [last] * last.get("use_regex", True)
        case _:
            return ()
    found = [LONE_DIGIT if s.get("individual_digits") else pattern_of(s) for s in splits]
    return tuple(filter(None, found)) if all(found) else ()


def recognise(steps: list[Step]) -> KnownSplit | None:
    """The split of a byte-level pre-tokenizer, if it is one that the compiled code can run."""
    patterns = patterns_of(steps)
    with_split_digits = (replace(split, max_digits=1) for split in SPLITS.values())
    for split in (*SPLITS.values(), JOINED_GPT2, *with_split_digits):
        if patterns == (split.pattern,):
            return KnownSplit(split, superwords=False)
        if patterns == (split.for_superwords.superword_pattern,):
            return KnownSplit(split.for_superwords, superwords=True)
    return None


def without_model(normalizers: list[Step], pretokenizers: list[Step]) -> Tokenizer:
    """A tokenizer without a vocabulary, to run these steps alone."""
    document = {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": pretokenizers},
        "model": {"type": "BPE", "vocab": {}, "merges": []},
    }
    return Tokenizer.from_str(json.dumps(document))


def cuts_at_marks(steps: list[Step]) -> bool:
    return len(without_model([], steps).pre_tokenizer.pre_tokenize_str(_WORD_WITH_MARKS)) > 1


def joining_marks(steps: list[Step]) -> list[Step] | None:
    """The same pre-tokenizer, changed to keep combining marks, ZWJ and ZWNJ inside words.

    None if the pre-tokenizer cuts at these characters in a way that cannot be repaired.
    """
    repaired = [new for step in steps for new in _repaired(step)]
    return None if cuts_at_marks(repaired) else repaired


def _repaired(step: Step) -> list[Step]:
    if step["type"] == "Split" and "Regex" in step["pattern"]:
        return [step | {"pattern": {"Regex": _joined_pattern(step["pattern"]["Regex"])}}]
    if step["type"] != "ByteLevel" or not step.get("use_regex", True):
        return [step]
    split = split_step(JOINED_GPT2.pattern)
    # After a split, ByteLevel would add its prefix space to every pre-token. A Metaspace step
    # before the split adds the space once, to the whole text.
    blank = {"type": "Metaspace", "replacement": " ", "prepend_scheme": "always", "split": False}
    bytes_only = step | {"add_prefix_space": False, "use_regex": False}
    return [blank, split, bytes_only] if step["add_prefix_space"] else [split, bytes_only]


def _joined_pattern(pattern: str) -> str:
    if pattern == SPLITS["gpt2"].pattern:
        return JOINED_GPT2.pattern
    word = rf"\p{{L}}{JOINED_GPT2.word}*"
    return _LETTER_RUN.sub(lambda match: word if match["run"] else match[0], pattern)
