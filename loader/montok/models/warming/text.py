"""Read the corpus once, into text to train on and held-out passages to score on.

A model learns from its context, and a badly adapted one learns less. Single sentences would hide
that, so a passage is a run of whole sentences.
"""

import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

from montok.corpus import Corpus, CorpusSpec, HoldOut, Reading, as_corpus, find_sources, in_unicode
from montok.corpus.sample import EXTENSION_HELD_OUT_BYTES, Sample
from montok.runtime.progress import Progress
from montok_manifests.errors import InputError

PASSAGE_BYTES = 1000
PART_BYTES = 16 * 10**6
"""The training text is tokenized one part at a time, since a short run needs only the first."""

_SCORED_BYTES = 20_000
_FULL_STOPS = ".!?\u0589\u061f\u06d4\u0964\u0965\u0f0d\u104b\u1362\u1367\u17d4"
"""Of Latin, Armenian, Arabic, Indic, Tibetan, Myanmar, Ethiopic and Khmer text."""
_END = rf"[{_FULL_STOPS}]\W?\s+|[\u3002\uff01\uff1f]\s*|\n\s*|\Z"
# Thai marks no sentence ends. After 1,000 characters without one, cut at a space if there is any.
_SENTENCE = re.compile(rf".{{1,1000}}?(?:{_END})|.{{1,1000}}\s|.{{1,1000}}", re.DOTALL)


class Passage(NamedTuple):
    text: str
    sentence: str
    """The passage's sentence of median length, on which copying is scored."""


def passages_of(documents: Iterable[str]) -> list[Passage]:
    """Evenly spaced passages, about 20 kB in all. Consecutive documents are joined by a space.

    Each passage has at least `PASSAGE_BYTES`, unless the whole text is shorter. They are shuffled,
    so that a caller who has time for only the first few still gets a fair sample.
    """
    groups: list[list[str]] = []
    size = PASSAGE_BYTES + 1
    for document in documents:
        for sentence in _SENTENCE.findall(f"{document.strip()} "):
            if size > PASSAGE_BYTES and not sentence.isspace():
                groups.append([])
                size = 0
            groups[-1].append(sentence)
            size += len(sentence.encode())
    if size <= PASSAGE_BYTES and len(groups) > 1:
        rest = groups.pop()
        groups[-1] += rest

    total = sum(len(sentence.encode()) for group in groups for sentence in group)
    count = min(len(groups), math.ceil(len(groups) * _SCORED_BYTES / total))
    passages = [_passage(groups[number * len(groups) // count]) for number in range(count)]
    random.Random(0).shuffle(passages)
    return passages


def _passage(sentences: Sequence[str]) -> Passage:
    by_length = sorted(filter(None, map(str.strip, sentences)), key=len)
    return Passage("".join(sentences).removesuffix(" "), by_length[len(by_length) // 2])


@dataclass(frozen=True)
class WarmText:
    documents: Sequence[bytes]
    """The text to train on. Short documents of the corpus are joined into longer ones."""
    parts: int
    held_out: Sequence[str]
    passages: list[Passage]
    """The part of the held-out text that is scored."""
    sha256: str

    def part(self, number: int) -> list[str]:
        """Every n-th document, so that each part covers all of a corpus that is sorted by topic."""
        return [text.decode() for text in self.documents[number % self.parts :: self.parts]]


def read_text(
    corpus: Corpus, size: int, progress: Progress, evaluation: Sequence[Sample] = ()
) -> WarmText:
    """Hold out the same documents as `extend`, and leave out any `evaluation` text."""
    reading = Reading(corpus, size, progress)
    hold_out = HoldOut(EXTENSION_HELD_OUT_BYTES, evaluation=evaluation, at_least_one=True)
    batches = hold_out.withhold(in_unicode(reading))
    documents = list(_joined(text for batch in batches for text in batch.documents))
    if (held_out := hold_out.sample()) is None:
        raise InputError(
            f"{corpus} has too few different documents to train on some and score on others. "
            "Give more text, with one document on each line."
        )
    read = hold_out.without_removed(reading.digest.text())
    parts = min(math.ceil(read.bytes / PART_BYTES), len(documents))
    passages = passages_of(held_out.documents)
    return WarmText(documents, parts, held_out.documents, passages, read.sha256)


def refuse_pipes(corpora: Sequence[CorpusSpec], reason: str) -> None:
    for source in (source for corpus in corpora for source in find_sources(as_corpus(corpus))):
        if source.is_pipe:
            raise InputError(
                f"{source.name} is a pipe, which can be read only once, and {reason}. "
                "Save the text to a file, and give that."
            )


def _joined(documents: Iterable[bytes]) -> Iterator[bytes]:
    """Join short documents into passages, in turn with spaces and with newlines.

    A corpus often has a sentence on each line. If each ended in EOS, the new rows would learn that
    nothing follows a sentence.
    """
    separators, group, size = cycle([b" ", b"\n"]), [], 0
    for document in documents:
        group.append(document)
        size += len(document)
        if size >= PASSAGE_BYTES:
            yield next(separators).join(group)
            group, size = [], 0
    if group:
        yield b" ".join(group)
