"""From distinct chunks of text to the pre-tokens that the base's model would be given."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from montok.extension.base import Base, bytes_of
from montok.formats.tokenizer_json import MARK_SPACES, SPACE, steps_of
from montok.learning.counts.pretokens import Strings, count_strings, normalizer_of, parts_of
from montok.learning.sequences import Sequences
from montok.pipeline import Pipeline
from montok.runtime.progress import Progress, silent
from montok.text.characters import any_of
from montok.text.splits import SPLITS, Step, recognise, without_model

# These act on the ends of a text, and a chunk is from its middle.
_EDGE_STEPS = ("Prepend", "Strip")
_LONE_DIGITS = {"type": "Digits", "individual_digits": True}


def pretokens_of(chunks: Sequences, base: Base, progress: Progress = silent) -> Sequences:
    """The distinct pre-tokens with their counts, as plain UTF-8."""
    normalizers = [
        step
        for step in steps_of(base.document["normalizer"])
        if step["type"] not in (*_EDGE_STEPS, "ByteLevel") and step != MARK_SPACES
    ]
    steps = [
        step | {"add_prefix_space": False} if step["type"] == "ByteLevel" else step
        for step in steps_of(base.document["pre_tokenizer"])
        if step["type"] != "Metaspace"
    ]
    parts: Iterable[Strings] = _reporting(parts_of(chunks), len(chunks.weights), progress)
    if base.added:
        parts = map(partial(_without, re.compile(any_of(base.added).encode())), parts)
    parts = map(partial(_normalized, normalizers), parts)
    if not base.byte_level:
        # The file may have no split at all. SentencePiece's trainer has one, and so must ours, or
        # it would learn phrases and numbers of a kind that the model has never seen.
        parts = map(_with_plain_spaces, map(_splitter(steps), parts) if steps else parts)
        return count_strings(parts, SPLITS["marks"], lone_digits=True)
    lone_digits = steps[:1] == [_LONE_DIGITS]
    if (known := recognise(steps[lone_digits:])) and not known.superwords:
        return count_strings(parts, known.split, lone_digits)
    return count_strings(map(_splitter(steps), parts))


def _reporting(parts: Iterable[Strings], total: int, progress: Progress) -> Iterator[Strings]:
    done = 0
    for part in parts:
        progress("Splitting", done, total)
        yield part
        done += len(part.texts)


def _without(added: re.Pattern[bytes], part: Strings) -> Strings:
    """A tokenizer takes its added tokens out first, so no merge ever sees one."""
    return _cut_each(added.split, part) if added.search(b"\xff".join(part.texts)) else part


def _normalized(steps: list[Step], part: Strings) -> Strings:
    if not steps:
        return part
    if steps == [{"type": "NFC"}]:
        return part._replace(texts=normalizer_of(Pipeline())(part.texts))
    normalize = without_model(steps, []).normalizer.normalize_str
    return part._replace(texts=[normalize(text.decode()).encode() for text in part.texts])


def _with_plain_spaces(part: Strings) -> Strings:
    space = SPACE.encode()
    return part._replace(texts=[text.replace(space, b" ") for text in part.texts])


def _splitter(steps: list[Step]) -> Callable[[Strings], Strings]:
    split = without_model([], steps).pre_tokenizer.pre_tokenize_str
    spelled = any(step["type"] == "ByteLevel" for step in steps)
    plain = partial(bytes_of, byte_level=True) if spelled else str.encode
    return partial(_cut_each, lambda text: [plain(piece) for piece, _ in split(text.decode())])


def _cut_each(cut: Callable[[bytes], list[bytes]], part: Strings) -> Strings:
    texts: list[bytes] = []
    weights: list[int] = []
    for text, weight in zip(*part, strict=True):
        pieces = cut(text)
        texts += pieces
        weights += [weight] * len(pieces)
    return Strings(texts, weights)
