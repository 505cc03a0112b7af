"""Cut the counted chunks of a text into the pre-tokens that the base's model would get."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from montok.extension import pipeline
from montok.extension.base import (
    added_texts,
)
from montok.formats import byte_level
from montok.formats.tokenizer_json import SPACE, TokenizerFile
from montok.learning.counts.pretokens import (
    Counted,
    Strings,
    count_parts,
    normalized,
    parts_of,
)
from montok.learning.sequences import Sequences, padded, texts_of
from montok.runtime.progress import Progress, silent
from montok.text.characters import any_of
from montok.text.splits import SPLITS, Step, recognise, without_model

_LONE_DIGITS = {"type": "Digits", "individual_digits": True}


def pretokens_of(chunks: Counted, base: TokenizerFile, progress: Progress = silent) -> Counted:
    """Count the pre-tokens that the base's model would get for these chunks, as plain UTF-8."""
    # A chunk has its space already, so skip the steps that remove spaces and put them back.
    keeps_spaces = base.kind != "WordPiece" and not base.byte_level
    left_out = ("Metaspace", "WhitespaceSplit") if keeps_spaces else ("Metaspace",)
    steps = [
        step | {"add_prefix_space": False} if step["type"] == "ByteLevel" else step
        for step in base.steps("pre_tokenizer")
        if step["type"] not in left_out
    ]
    numbered = chunks.pretokens._replace(weights=np.arange(len(chunks.pretokens.weights)))
    parts: Iterable[Strings] = parts_with_progress("Splitting", numbered, progress)
    if added := added_texts(base):
        parts = map(partial(_without_added, re.compile(any_of(added).encode())), parts)
    parts = map(partial(_normalized, pipeline.inner_normalizers(base)), parts)
    if base.kind == "WordPiece":
        return count_parts(chunks, map(_splitter(steps), parts))
    if not base.byte_level:
        # The file may have no split, but SentencePiece trained it with one. Without a split here,
        # montok would learn phrases and numbers of a kind that the model has never seen.
        parts = map(_with_plain_spaces, map(_splitter(steps), parts) if steps else parts)
        return count_parts(chunks, parts, SPLITS["marks"], lone_digits=True)
    lone_digits = steps[:1] == [_LONE_DIGITS]
    if (known := recognise(steps[lone_digits:])) and not known.superwords:
        return count_parts(chunks, parts, known.split, lone_digits)
    return count_parts(chunks, map(_splitter(steps), parts))


def parts_with_progress(stage: str, chunks: Sequences, progress: Progress) -> Iterator[Strings]:
    done = 0
    for part in parts_of(chunks):
        progress(stage, done, len(chunks.weights))
        yield part
        done += len(part.texts)


def _without_added(added: re.Pattern[bytes], part: Strings) -> Strings:
    """Cut out the added tokens, as the tokenizer does before its model sees a text."""
    return _cut_each(added.split, part) if added.search(b"\xff".join(part.texts)) else part


def _normalized(steps: list[Step], part: Strings) -> Strings:
    if not steps:
        return part
    if steps == [{"type": "NFC"}]:
        return part._replace(texts=texts_of(normalized(padded(part.texts), "nfc")))
    normalize = without_model(steps, []).normalizer.normalize_str
    return part._replace(texts=[normalize(text.decode()).encode() for text in part.texts])


def _with_plain_spaces(part: Strings) -> Strings:
    space = SPACE.encode()
    return part._replace(texts=[text.replace(space, b" ") for text in part.texts])


def _splitter(steps: list[Step]) -> Callable[[Strings], Strings]:
    split = without_model([], steps).pre_tokenizer.pre_tokenize_str
    plain = byte_level.bytes_of if any(s["type"] == "ByteLevel" for s in steps) else str.encode
    return partial(_cut_each, lambda text: [plain(piece) for piece, _ in split(text.decode())])


def _cut_each(cut: Callable[[bytes], list[bytes]], part: Strings) -> Strings:
    pieces = list(map(cut, part.texts))
    weights = [weight for weight, each in zip(part.weights, pieces, strict=True) for _ in each]
    return Strings([piece for each in pieces for piece in each], weights)
