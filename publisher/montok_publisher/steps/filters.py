"""Prepare web text for training: convert Zawgyi, drop copied pages, and check the script."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, starmap

from montok.corpus import Batch, Reading
from montok.corpus.zawgyi import ZawgyiConverter
from montok.evaluation.token_kinds import script_meant_by
from montok.learning.copies import marking_copies
from montok.text.scripts import main_script, script_share
from montok_manifests.errors import InputError
from montok_manifests.manifest import LeftOut, Text
from montok_publisher.job import Job

_WINDOW_BYTES, _WINDOWS = 64, 2000
"""The script is judged on short windows of text. They thin out once there are this many."""


class TextFilters:
    """Filters each part of a job's corpus, and keeps count of what was changed."""

    def __init__(self, job: Job) -> None:
        self._job, self._zawgyi = job, ZawgyiConverter()
        self._script = script_meant_by(job.language)
        self._drops_copies = job.counting == "documents"
        # Byte merges with counted occurrences reproduce the stock trainer on the text as it is.
        self._converts = self._drops_copies or job.settings().get("merges") == "characters"
        self._copies = self._copied_bytes = 0
        self._characters: list[Counter[str]] = []
        """For each part, an estimate of how often it has each character."""

    def apply(self, reading: Reading) -> Iterator[Batch]:
        """Each part has its own copies, so a mixture that lists a text twice keeps its shares."""
        batches = self._noting_characters(reading) if self._script else iter(reading)
        if self._drops_copies:
            batches = starmap(self._without_copies, marking_copies(batches))
        for batch in batches:
            if batch.documents:
                yield self._zawgyi.convert(batch) if self._converts else batch

    def check_script(self) -> None:
        """Refuse text that is mostly in another script than the language code names.

        A mixture may be meant to hold much of another language, so one of its parts is enough.
        """
        if not self._script:
            return
        lang = self._job.language
        share = max(script_share(self._script, characters) for characters in self._characters)
        if share < 0.5:
            found = main_script(sum(self._characters, Counter[str]()))
            raise InputError(
                f"Only {share:.0%} of {self._job.corpus} is in the script of {lang}, and most is "
                f"in {found}. Check the corpus and --lang. To train on a mixture of scripts, give "
                f"--shares, or a code that names no script, such as {lang[:3]}_zyyy."
            )

    def recorded_in(self, text: Text) -> Text:
        copies = LeftOut("copies of other documents", self._copies, self._copied_bytes)
        zawgyi = LeftOut("Zawgyi to Unicode", self._zawgyi.documents, self._zawgyi.size)
        left_out, converted = ((each,) if each.documents else () for each in (copies, zawgyi))
        return replace(text, left_out=left_out, converted=converted)

    def _noting_characters(self, reading: Reading) -> Iterator[Batch]:
        self._characters.append(characters := Counter[str]())
        for batch in reading:
            text = b"\n".join(batch.documents)
            characters.update(_sampled_characters(text, reading.digest.bytes))
            yield batch

    def _without_copies(self, batch: Batch, is_copy: list[bool]) -> Batch:
        copies = list(compress(batch.documents, is_copy))
        self._copies += len(copies)
        self._copied_bytes += sum(len(copy) + 1 for copy in copies)  # A newline ends each.
        return batch.where([not each for each in is_copy])


def _sampled_characters(text: bytes, read_so_far: int) -> dict[str, int]:
    """Estimate how often `text` has each character, from evenly spaced windows."""
    one_in = read_so_far // (_WINDOW_BYTES * _WINDOWS) + 1
    starts = range(0, len(text), one_in * _WINDOW_BYTES)
    windows = b" ".join(text[start : start + _WINDOW_BYTES] for start in starts)
    weight = round(len(text) / len(windows))
    return {c: count * weight for c, count in Counter(windows.decode(errors="ignore")).items()}
