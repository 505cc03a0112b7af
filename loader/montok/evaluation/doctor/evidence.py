"""The doctor's evidence: exact counts of the whole corpus, and slower tests on a sample of it."""

from collections import Counter
from functools import cached_property

from montok.corpus.zawgyi import ZawgyiConverter
from montok.evaluation.codec import Codec
from montok.evaluation.counts.text import TextCounts
from montok.evaluation.counts.tokens import TokenCounts, count_text
from montok.text.characters import NORMAL_FORMS

# Shares of the corpus's tokens.
NEGLIGIBLE, NOTABLE, SERIOUS = 0.001, 0.01, 0.05

Advice = tuple[str, str]
"""A finding's cause, and its fix."""


class Evidence:
    def __init__(self, codec: Codec, totals: TextCounts, written: TokenCounts) -> None:
        """`written` holds the counts of the whole corpus, as it is written."""
        self.codec, self.totals, self.written = codec, totals, written

        def count(texts: list[str]) -> TokenCounts:
            return count_text([codec], [[text.encode() for text in texts]])[1][0]

        self.sample = [document.decode(errors="ignore") for document in totals.sample.values()]
        self.words = Counter(" ".join(self.sample).split())
        is_whole = sum(map(len, totals.sample.values())) == totals.bytes
        self.sampled = written if is_whole else count(self.sample)
        """The counts of the sample, as it is written."""
        self.scale = written.tokens / max(self.sampled.tokens, 1)
        """The factor that turns a count in the sample into an estimate for the whole corpus."""
        self.forms: dict[str, TokenCounts] = {}
        """The counts of the sample in each normal form. Empty if the tokenizer unifies them."""
        if not codec.normalizers or codec.normalizers[0] not in ("NFC", "NFD", "NFKC", "NFKD"):
            for form, convert in NORMAL_FORMS.items():
                converted = list(map(convert, self.sample))
                self.forms[form] = self.sampled if converted == self.sample else count(converted)

    @cached_property
    def cheaper_form(self) -> str | None:
        """The normal form with the fewest tokens, among those that lose no more text than now."""
        fair = {form: c.tokens for form, c in self.forms.items() if c.lost <= self.sampled.lost}
        best = min(fair, key=fair.__getitem__, default=None)
        return best if best and fair[best] <= self.sampled.tokens * (1 - NEGLIGIBLE) else None

    @cached_property
    def has_zawgyi(self) -> bool:
        """Training converts Zawgyi to Unicode, so no vocabulary that montok trains would fit it."""
        documents = [text.encode() for text in self.sample[:: len(self.sample) // 100 + 1]]
        convert = ZawgyiConverter().to_unicode
        return sum(convert(document) != document for document in documents) > len(documents) / 10

    @cached_property
    def can_extend(self) -> bool:
        """`extend` refuses Whisper, which would read new ids after this token as timestamps."""
        is_whisper = b"<|notimestamps|>" in map(self.codec.bytes_of, self.codec.special_ids)
        return self.codec.file.is_extendable and not is_whisper
