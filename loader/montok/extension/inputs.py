"""Read the text that new tokens are learned from and scored on: a corpus, or a donor's tokens.

The text is first counted by document as chunks, which are words with the space before them. Once
the split is chosen, `pretokens_of` cuts the distinct chunks into pre-tokens.
"""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from montok.corpus import Batch, CorpusSpec, HoldOut, Reading, in_unicode
from montok.corpus.sample import EXTENSION_HELD_OUT_BYTES, Sample, read_start
from montok.extension.base import (
    added_texts,
    bytes_in_text,
    is_whole,
    pre_tokenizer_prepends,
    prepends_in_normalizer,
)
from montok.extension.examples import Examples
from montok.extension.pipeline import inner_normalizers
from montok.extension.plan import Clean, ExtensionPlan
from montok.formats import byte_level
from montok.formats.tokenizer_json import SPACE, TokenizerFile
from montok.learning.copies import marking_copies
from montok.learning.counts.documents import FEWEST_ORIGINS
from montok.learning.counts.pretokens import (
    Counted,
    Strings,
    count_chunks,
    count_parts,
    normalized,
    parts_of,
)
from montok.learning.sequences import Sequences, pack, padded, texts_of
from montok.runtime.progress import Progress, silent
from montok.text.characters import any_of
from montok.text.splits import SPLITS, Step, recognise, without_model

_log = logging.getLogger(__name__)

_MAX_EVAL_BYTES = 10 * 10**6
_DONOR_EXAMPLES = 5000
_DONOR_CORPUS_SIZE = 10**9
"""A donor's tokens get the counts that they would have in a corpus of this many tokens."""
_LONE_DIGITS = {"type": "Digits", "individual_digits": True}


@dataclass(frozen=True)
class ExtensionInputs:
    chunks: Counted
    examples: Sequence[str]
    """A small sample of the text, to choose the script and the split, and to check the result."""
    samples: Sequence[Sample]
    """The texts to score on."""
    words_cleaned: float | None = None
    """The share of the words that `--clean` changed."""


def read_inputs(plan: ExtensionPlan, progress: Progress) -> ExtensionInputs:
    given = read_evaluation(plan.eval, plan.request.lang)
    inputs = _from_donor(plan.donor, given) if plan.donor else _from_corpus(plan, given, progress)
    return _cleaned(inputs, plan.cleaners.values(), progress) if plan.cleaners else inputs


def read_evaluation(corpora: Iterable[CorpusSpec], lang: str | None) -> list[Sample]:
    return [read_start(corpus, _MAX_EVAL_BYTES, lang=lang) for corpus in corpora]


def _from_corpus(plan: ExtensionPlan, given: list[Sample], progress: Progress) -> ExtensionInputs:
    assert plan.corpus
    base, examples = plan.base.file, Examples()
    hold_out = HoldOut(0 if given else EXTENSION_HELD_OUT_BYTES, evaluation=given)
    reading = Reading(plan.corpus, plan.bytes_to_read, progress, plan.sources)
    batches = examples.noting(_without_copies(hold_out.withhold(in_unicode(reading))))
    adds_space = prepends_in_normalizer(base) or pre_tokenizer_prepends(base, "first", "always")
    chunks = count_chunks(batches, adds_space, plan.request.threads)
    if plan.request.min_frequency == 1:  # That asks for strings that only one document has too.
        chunks = chunks._replace(origins=None)
    texts = examples.texts()
    samples = given or [hold_out.sample() or Sample.of("training text", texts)]
    return ExtensionInputs(chunks, texts, samples)


def _without_copies(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Drop copied pages, unless the text is too small to be counted by document."""
    distinct = copies = 0
    for batch, is_copy in marking_copies(batches):
        distinct += is_copy.count(False)
        kept = [not copy or distinct < FEWEST_ORIGINS for copy in is_copy]
        copies += kept.count(False)
        if any(kept):
            yield batch.where(kept)
    if copies:
        _log.warning("Left out %s document(s): copies of other documents.", f"{copies:,}")


def _from_donor(donor: TokenizerFile, given: list[Sample]) -> ExtensionInputs:
    """Treat the donor's tokens as a corpus, each as frequent as its rank or score suggests."""
    texts, weights, added = [], [], added_texts(donor)
    for token, share in sorted(_shares(donor).items(), key=lambda entry: -entry[1]):
        text = bytes_in_text(donor, token)
        # Parts of characters are skipped. Merging makes them again on the way to whole tokens.
        if token not in added and text and is_whole(text):
            texts.append(text)
            weights.append(math.ceil(_DONOR_CORPUS_SIZE * share) + 1)
    examples = [text.decode() for text in texts[:_DONOR_EXAMPLES]]
    return ExtensionInputs(Counted(pack(texts, weights, np.uint8)), examples, given)


def _shares(donor: TokenizerFile) -> dict[str, float]:
    """Estimate each token's share of the donor's corpus, from its score or by Zipf's law."""
    if donor.scores:
        return {piece: math.exp(min(score, 0)) for piece, score in donor.scores.items() if score}
    merged = map("".join, donor.merges)
    tokens = dict.fromkeys(
        merged if donor.merges else sorted(donor.vocab, key=donor.vocab.__getitem__)
    )
    return {token: 1 / rank for rank, token in enumerate(tokens, 10)}


def _cleaned(
    inputs: ExtensionInputs, cleaners: Iterable[Clean], progress: Progress
) -> ExtensionInputs:
    chunks, changed = inputs.chunks.pretokens, 0
    cleaned: list[bytes] = []
    for texts, weights in _parts_with_progress("Cleaning", chunks, progress):
        new = texts
        for clean in cleaners:
            new = [clean(text.decode()).encode() for text in new]
        changed += sum(w for w, a, b in zip(weights, texts, new, strict=True) if a != b)
        cleaned += new
    share = changed / max(int(chunks.weights.sum()), 1)
    chunks = pack(cleaned, chunks.weights, np.uint8)
    return replace(inputs, chunks=inputs.chunks._replace(pretokens=chunks), words_cleaned=share)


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
    parts: Iterable[Strings] = _parts_with_progress("Splitting", numbered, progress)
    if added := added_texts(base):
        parts = map(partial(_without_added, re.compile(any_of(added).encode())), parts)
    parts = map(partial(_normalized, inner_normalizers(base)), parts)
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


def _parts_with_progress(stage: str, chunks: Sequences, progress: Progress) -> Iterator[Strings]:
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
    texts: list[bytes] = []
    weights: list[int] = []
    for text, weight in zip(*part, strict=True):
        pieces = cut(text)
        texts += pieces
        weights += [weight] * len(pieces)
    return Strings(texts, weights)
