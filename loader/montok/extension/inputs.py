"""What new tokens are learned from and scored on: a corpus, or a donor's vocabulary.

Either becomes counted chunks of text, which any base's split can then cut into its pre-tokens.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from montok.corpus import HoldOut, Reading
from montok.corpus.sample import EXTENSION_HELD_OUT_BYTES, Sample, read_start
from montok.extension.base import added_texts, bytes_in_text, puts_space_before_text
from montok.extension.examples import Examples
from montok.extension.plan import Clean, ExtensionPlan
from montok.formats import byte_level
from montok.formats.sentencepiece import REMOVE_EXTRA_SPACES
from montok.formats.tokenizer_json import MARK_SPACES, SPACE, TokenizerFile
from montok.learning.counts.pretokens import (
    Strings,
    count_chunks,
    count_strings,
    normalized,
    parts_of,
)
from montok.learning.sequences import Sequences, padded, texts_of
from montok.runtime.progress import Progress, silent
from montok.text.characters import any_of
from montok.text.splits import SPLITS, Step, recognise, without_model

_MAX_EVAL_BYTES = 10 * 10**6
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


def _from_corpus(plan: ExtensionPlan, given: list[Sample], progress: Progress) -> ExtensionInputs:
    assert plan.corpus
    reading = Reading(plan.corpus, plan.budget, progress, plan.sources)
    examples, hold_out = Examples(), HoldOut(EXTENSION_HELD_OUT_BYTES)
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
        text = bytes_in_text(donor, token)
        # A part of a character comes back by itself, on the way to the tokens that hold all of it.
        if token not in added and text and text.decode(errors="ignore").encode() == text:
            texts.append(text)
            weights.append(math.ceil(_HEAVIEST * share) + 1)
    examples = [text.decode() for text in texts[:_DONOR_EXAMPLES]]
    return ExtensionInputs(count_strings([Strings(texts, weights)]), examples, given)


def _shares(donor: TokenizerFile) -> dict[str, float]:
    """A guess at each token's share of the donor's corpus."""
    if donor.scores:
        return {piece: math.exp(min(score, 0)) for piece, score in donor.scores.items() if score}
    merged = map("".join, donor.merges)
    tokens = dict.fromkeys(
        merged if donor.merges else sorted(donor.vocab, key=donor.vocab.__getitem__)
    )
    return {token: 1 / rank for rank, token in enumerate(tokens, 10)}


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
    # A chunk begins with its blank. WhitespaceSplit would take it, for Metaspace to put it back.
    keeps_blanks = base.kind != "WordPiece" and not base.byte_level
    left_out = ("Metaspace", "WhitespaceSplit") if keeps_blanks else ("Metaspace",)
    steps = [
        step | {"add_prefix_space": False} if step["type"] == "ByteLevel" else step
        for step in base.steps("pre_tokenizer")
        if step["type"] not in left_out
    ]
    parts: Iterable[Strings] = _reporting(parts_of(chunks), len(chunks.weights), progress)
    if added := added_texts(base):
        parts = map(partial(_without_added, re.compile(any_of(added).encode())), parts)
    parts = map(partial(_normalized, inner_normalizers(base)), parts)
    if base.kind == "WordPiece":
        return count_strings(map(_splitter(steps), parts))
    if not base.byte_level:
        # The file may have no split at all. SentencePiece's trainer has one, and so must ours, or
        # it would learn phrases and numbers of a kind that the model has never seen.
        parts = map(_with_plain_spaces, map(_splitter(steps), parts) if steps else parts)
        return count_strings(parts, SPLITS["marks"], lone_digits=True)
    lone_digits = steps[:1] == [_LONE_DIGITS]
    if (known := recognise(steps[lone_digits:])) and not known.superwords:
        return count_strings(parts, known.split, lone_digits)
    return count_strings(map(_splitter(steps), parts))


def inner_normalizers(base: TokenizerFile) -> list[Step]:
    """Those that apply within a text, and leave it plain UTF-8."""
    return [
        step
        for step in base.steps("normalizer")
        if step["type"] not in (*_EDGE_STEPS, "ByteLevel")
        and step not in (MARK_SPACES, REMOVE_EXTRA_SPACES)
    ]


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
    texts: list[bytes] = []
    weights: list[int] = []
    for text, weight in zip(*part, strict=True):
        pieces = cut(text)
        texts += pieces
        weights += [weight] * len(pieces)
    return Strings(texts, weights)
