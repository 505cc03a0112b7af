"""What new tokens are learned from and scored on: a corpus, or a donor's vocabulary.

Either becomes counted chunks of text, which any base's split can then cut into its pre-tokens.
"""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate

from montok.corpus import Batch, HoldOut, Reading
from montok.corpus.sample import Sample, read_start
from montok.extension.base import added_texts, puts_space_before_text
from montok.extension.plan import Clean, ExtensionPlan
from montok.formats import byte_level
from montok.formats.tokenizer_json import MARK_SPACES, SPACE, TokenizerFile
from montok.learning.counts.pretokens import (
    Strings,
    count_chunks,
    count_strings,
    normalizer_of,
    parts_of,
)
from montok.learning.sequences import Sequences
from montok.pipeline import Pipeline
from montok.runtime.progress import Progress, silent
from montok.text.characters import any_of
from montok.text.splits import SPLITS, Step, recognise, without_model
from montok_manifests.errors import InputError

_MAX_EVAL_BYTES = 10 * 10**6
_HELD_OUT_BYTES = 100_000
_WINDOW_BYTES, _MAX_WINDOWS = 2000, 100
_DONOR_EXAMPLES = 5000
_HEAVIEST = 10**9

# These act on the ends of a text, and a chunk is from its middle.
_EDGE_STEPS = ("Prepend", "Strip")
_LONE_DIGITS = {"type": "Digits", "individual_digits": True}


@dataclass(frozen=True)
class ExtensionInputs:
    chunks: Sequences
    examples: Sequence[str]
    """A little of the text, to find its script and to try the result on."""
    samples: Sequence[Sample]
    """To score on. A donor brings none of its own."""
    words_cleaned: float | None = None
    """The share of the words that cleaning changed."""


def read_inputs(plan: ExtensionPlan, progress: Progress) -> ExtensionInputs:
    given = [read_start(each, _MAX_EVAL_BYTES, lang=plan.request.lang) for each in plan.eval]
    inputs = _from_donor(plan.donor, given) if plan.donor else _from_corpus(plan, given, progress)
    if not plan.clean:
        return inputs
    progress("Cleaning")
    return _cleaned(inputs, plan.cleaner)


class Examples:
    """Text from windows at even distances through a corpus. The distance doubles as it grows.

    A long document counts as parts of a window's size, and a part is kept if it begins in a window.
    So every byte is as likely to be kept as any other, however the corpus is cut into batches.
    """

    def __init__(self) -> None:
        self._parts: dict[int, bytes] = {}  # By their place in the corpus.
        self._read, self._distance = 0, _WINDOW_BYTES

    def noting(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            starts = list(accumulate(map(len, batch.documents), initial=self._read))
            self._read = starts[-1]
            while self._read > _MAX_WINDOWS * self._distance:
                self._thin_out()
            for window in range(starts[0] - starts[0] % self._distance, self._read, self._distance):
                self._note(window, batch.documents, starts)
            yield batch

    def texts(self) -> list[str]:
        # A part may begin or end within a character.
        return [part.decode(errors="ignore") for part in self._parts.values()]

    def _thin_out(self) -> None:
        self._distance *= 2
        parts = self._parts.items()
        self._parts = {at: part for at, part in parts if at % self._distance < _WINDOW_BYTES}

    def _note(self, window: int, documents: Sequence[bytes], starts: Sequence[int]) -> None:
        first = max(bisect_right(starts, window) - 1, 0)
        stop = min(bisect_right(starts, window + _WINDOW_BYTES - 1), len(documents))
        for document, start in zip(documents[first:stop], starts[first:stop], strict=True):
            at = window + (start - window) % _WINDOW_BYTES
            if part := document[at - start : at - start + _WINDOW_BYTES]:
                self._parts[at] = part


def _from_corpus(plan: ExtensionPlan, given: list[Sample], progress: Progress) -> ExtensionInputs:
    assert plan.corpus
    reading = Reading(plan.corpus, plan.budget, progress, plan.sources)
    examples, hold_out = Examples(), HoldOut(_HELD_OUT_BYTES)
    batches = examples.noting(reading)
    if not given:
        batches = hold_out.withhold(batches)
    chunks = count_chunks(batches, puts_space_before_text(plan.base.file), plan.request.threads)
    texts = examples.texts()
    samples = given or [hold_out.sample() or Sample.of("training text", texts)]
    return ExtensionInputs(chunks, texts, samples)


def _from_donor(donor: TokenizerFile, given: list[Sample]) -> ExtensionInputs:
    """The donor's tokens are the corpus, each as frequent as its rank or score suggests."""
    texts, weights, added = [], [], added_texts(donor)
    for token, share in sorted(_shares(donor).items(), key=lambda entry: -entry[1]):
        text = donor.bytes_of(token)
        # A part of a character comes back by itself, on the way to the tokens that hold all of it.
        if token not in added and text and text.decode(errors="ignore").encode() == text:
            texts.append(text)
            weights.append(math.ceil(_HEAVIEST * share) + 1)
    examples = [text.decode() for text in texts[:_DONOR_EXAMPLES]]
    return ExtensionInputs(count_strings([Strings(texts, weights)]), examples, given)


def _shares(donor: TokenizerFile) -> dict[str, float]:
    """A guess at each token's share of the donor's corpus."""
    if donor.kind == "BPE":
        tokens = dict.fromkeys(map("".join, donor.merges))
        return {token: 1 / rank for rank, token in enumerate(tokens, 10)}
    if donor.kind == "Unigram":
        return {piece: math.exp(min(score, 0)) for piece, score in donor.scores.items() if score}
    raise InputError(f"{donor.label} is a {donor.kind} tokenizer. Give a BPE or Unigram donor.")


def _cleaned(inputs: ExtensionInputs, clean: Clean) -> ExtensionInputs:
    parts, changed = [], 0
    for texts, weights in parts_of(inputs.chunks):
        new = [clean(text.decode()).encode() for text in texts]
        changed += sum(w for w, a, b in zip(weights, texts, new, strict=True) if a != b)
        parts.append(Strings(new, weights))
    share = changed / max(int(inputs.chunks.weights.sum()), 1)
    return replace(inputs, chunks=count_strings(parts), words_cleaned=share)


# From chunks to pre-tokens


def pretokens_of(chunks: Sequences, base: TokenizerFile, progress: Progress = silent) -> Sequences:
    """The distinct pre-tokens that the base's model would be given, counted, as plain UTF-8."""
    normalizers = [
        step
        for step in base.steps("normalizer")
        if step["type"] not in (*_EDGE_STEPS, "ByteLevel") and step != MARK_SPACES
    ]
    steps = [
        step | {"add_prefix_space": False} if step["type"] == "ByteLevel" else step
        for step in base.steps("pre_tokenizer")
        if step["type"] != "Metaspace"
    ]
    parts: Iterable[Strings] = _reporting(parts_of(chunks), len(chunks.weights), progress)
    if added := added_texts(base):
        parts = map(partial(_without_added, re.compile(any_of(added).encode())), parts)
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


def _without_added(added: re.Pattern[bytes], part: Strings) -> Strings:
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
    plain = byte_level.bytes_of if any(s["type"] == "ByteLevel" for s in steps) else str.encode
    return partial(_cut_each, lambda text: [plain(piece) for piece, _ in split(text.decode())])


def _cut_each(cut: Callable[[bytes], list[bytes]], part: Strings) -> Strings:
    texts: list[bytes] = []
    weights: list[int] = []
    for text, weight in zip(*part, strict=True):
        pieces = cut(text)
        texts += pieces
        weights += [weight] * len(pieces)
    return Strings(texts, weights)
