"""Splits: how text is cut into pre-tokens."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Split:
    """A split into words, numbers, other symbols and whitespace, which compiled code can run."""

    word: str
    other: str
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
    def lifted_pattern(self) -> str:
        """What SuperBPE still isolates: numbers, runs of punctuation, and runs of spaces."""
        return rf"{self._number}| ?(?!{self.word}){self.other}{{2,}}[\r\n/]*| +(?!\S)"

    @property
    def _number(self) -> str:
        return r" ?\p{N}" + (f"{{1,{self.max_digits}}}" if self.max_digits else "+")


SPLITS = {
    "marks": Split(r"[\p{L}\p{M}\u200C\u200D]", r"[^\s\p{L}\p{M}\p{N}]", max_digits=3),
    "gpt2": Split(r"\p{L}", r"[^\s\p{L}\p{N}]", contractions=True),
}
