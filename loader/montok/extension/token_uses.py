"""Count how often a corpus uses each token, and set aside text to score a trim on."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from montok.corpus import Batch, HoldOut
from montok.corpus.sample import Sample
from montok.evaluation.codec import JsonCodec
from montok.evaluation.counts.text import TextBatch
from montok.evaluation.counts.tokens import TokenCounter
from montok.extension.examples import Examples
from montok.formats.tokenizer_json import TokenizerFile
from montok.text.characters import is_in_word
from montok_manifests.errors import InputError

_LINE_BREAKS = ("\n", "\n\n", "\n\n\n", "\n\n\n\n", "\r\n", "\r\n\r\n")
_EDGE_BYTES = 64
_PART_BYTES, _OVERLAP_BYTES = 100_000, 1000
_PLACES_TO_CUT = re.compile(rb"(?<=\S) (?=\S)"), re.compile(rb"[^\x80-\xbf]|\Z")
"""Before a word if there is one nearby, and otherwise before any character."""


class TokenUses(NamedTuple):
    all: Counter[int]
    """The uses of each id in the documents."""
    not_held_out: Counter[int]
    line_breaks: Counter[int]
    """The uses of the ids that appear where one document ends and the next begins."""
    unseen: list[Sample]
    """The texts to score on: the held-out documents, or the evaluation texts."""
    examples: list[str]


def count_uses(file: TokenizerFile, batches: Iterable[Batch], given: list[Sample]) -> TokenUses:
    codec, examples, hold_out = JsonCodec(file), Examples(), HoldOut(at_least_one=True)
    counter, line_breaks = TokenCounter(codec), _LineBreaks(codec)
    unseen = {document.encode() for sample in given for document in sample.documents}

    def noted_parts() -> Iterator[Batch]:
        for batch in examples.noting(batches):
            unseen.difference_update(batch.documents)
            line_breaks.add(batch.documents)
            yield from _in_parts(batch)

    for batch in noted_parts() if given else hold_out.withhold(noted_parts()):
        counter.add(TextBatch(batch.documents))
    uses, samples = counter.finish().uses, [_unseen_part(sample, unseen) for sample in given]
    if held_out := hold_out.sample():
        counter.add(TextBatch([document.encode() for document in held_out.documents]))
        samples.append(held_out)
    everything = uses + counter.finish().uses
    return TokenUses(everything, uses, line_breaks.uses(), samples, examples.texts())


def _in_parts(batch: Batch) -> Iterator[Batch]:
    """Cut long documents, since `tokenizers` needs about a hundred times a text's size in memory.

    The parts overlap, so that a token which one part cuts through is whole in the next.
    """
    long = batch.where([len(document) > _PART_BYTES for document in batch.documents])
    for number, document in zip(long.numbers, long.documents, strict=True):
        for offset in range(0, len(document), _PART_BYTES):
            start = _cut_near(document, offset) if offset else 0
            if part := document[start : _cut_near(document, offset + _PART_BYTES + _OVERLAP_BYTES)]:
                yield Batch(batch.source, [number], [part])
    if (short := batch.where([len(each) <= _PART_BYTES for each in batch.documents])).documents:
        yield short


def _cut_near(document: bytes, offset: int) -> int:
    found = (each.search(document, offset, offset + _OVERLAP_BYTES // 2) for each in _PLACES_TO_CUT)
    return next(filter(None, found)).start()


def _unseen_part(sample: Sample, unseen: set[bytes]) -> Sample:
    if not (documents := [each for each in sample.documents if each.encode() in unseen]):
        raise InputError(
            f"Every document of {sample.label} is also in the corpus, so it would keep all its "
            "tokens. Give other text to --eval, or none to score on held-out documents."
        )
    return Sample.of(sample.label, documents)


class _LineBreaks:
    """Counts the tokens of the line breaks between documents.

    Reading drops the line breaks, but a model that is given the whole file sees them. Many
    tokenizers join a break to the punctuation before it, or encode the word after it differently.
    """

    def __init__(self, codec: JsonCodec) -> None:
        self._codec, self._starts, self._endings = codec, TokenCounter(codec), Counter[str]()

    def add(self, documents: Sequence[bytes]) -> None:
        firsts = (each[:_EDGE_BYTES].partition(b" ")[0] for each in documents)
        self._starts.add(TextBatch([b"\n" + w.decode(errors="ignore").encode() for w in firsts]))
        lasts = Counter(each[-_EDGE_BYTES:].rpartition(b" ")[2] for each in documents)
        for last, count in lasts.items():
            word = last.decode(errors="ignore")
            punctuation = "".join(takewhile(_is_symbol, reversed(word)))[::-1]
            self._endings[(" " if punctuation == word else "a") + punctuation] += count

    def uses(self) -> Counter[int]:
        file, uses = self._codec.file, self._starts.finish().uses
        # Blank lines and indentation may make any run of white space.
        uses.update(id for token, id in file.vocab.items() if file.bytes_of(token).isspace())
        for ending, count in self._endings.items():
            for ids in self._codec.encode([ending + each for each in _LINE_BREAKS]):
                uses.update(dict.fromkeys(ids, count))
        return uses


def _is_symbol(character: str) -> bool:
    return not (is_in_word(character) or character.isdigit())
