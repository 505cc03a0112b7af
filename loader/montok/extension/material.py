"""What the new tokens are learned from, and scored on: a corpus, or a donor's vocabulary."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from montok.corpus import Batch, Corpus, HoldOut, Reading
from montok.extension.base import bytes_of
from montok.extension.cleaning import Clean
from montok.formats.tokenizer_json import is_byte_level
from montok.learning.counts.pretokens import Strings, count_chunks, count_strings, parts_of
from montok.learning.sequences import Sequences
from montok.suites.lookup import Opened
from montok_manifests.errors import InputError

MAX_EVAL_BYTES = 10 * 10**6
_EXAMPLE_STRIDE = 100
_SAMPLE_BYTES = 100_000
_EXAMPLE_CHARACTERS = 2000
_DONOR_EXAMPLES = 5000
_HEAVIEST = 10**9


@dataclass(frozen=True)
class Sample:
    label: str
    documents: Sequence[str] = field(repr=False)


@dataclass(frozen=True)
class Material:
    chunks: Sequences
    examples: Sequence[str]
    """A little of the text, to find its script and to try the result on."""
    sample: Sample | None = None
    """To score on, where the user gives nothing else."""


def read_sample(corpus: Corpus) -> Sample:
    reading = Reading(corpus, MAX_EVAL_BYTES)
    documents = [document.decode() for batch in reading for document in batch.documents]
    part = f"the first {MAX_EVAL_BYTES // 10**6} MB of " * reading.reached_budget
    return Sample(part + ", ".join(reading.ledger.text().sources), documents)


def from_corpus(
    reading: Reading, hold_out: bool, leading_blank: bool, threads: int | None
) -> Material:
    seen: list[str] = []
    share = HoldOut(_SAMPLE_BYTES)
    batches = _noting_examples(share.withhold(reading) if hold_out else reading, seen)
    chunks = count_chunks(batches, leading_blank, threads)
    held = [batch.documents[0].decode() for batch in share.held()]
    sample = Sample("held-out text", held) if held else Sample("training text", seen)
    return Material(chunks, seen, sample)


def _noting_examples(batches: Iterable[Batch], seen: list[str]) -> Iterator[Batch]:
    room = _SAMPLE_BYTES
    for batch in batches:
        stride = 1 + len(batch.documents) // _EXAMPLE_STRIDE
        for document in batch.documents[::stride] if room > 0 else ():
            seen.append(document.decode()[:_EXAMPLE_CHARACTERS])
            room -= len(seen[-1].encode())
        yield batch


def from_donor(donor: Opened) -> Material:
    """The donor's tokens stand in for a corpus, each as frequent as its rank or score suggests."""
    texts, weights = [], []
    for text, share in sorted(_shares(donor), key=lambda entry: -entry[1]):
        # A part of a character comes back by itself, on the way to the tokens that hold all of it.
        if text and text.decode(errors="ignore").encode() == text:
            texts.append(text)
            weights.append(math.ceil(_HEAVIEST * share) + 1)
    examples = [text.decode() for text in texts[:_DONOR_EXAMPLES]]
    return Material(count_strings([Strings(texts, weights)]), examples)


def _shares(donor: Opened) -> list[tuple[bytes, float]]:
    """The text of each token, with a guess at its share of the donor's corpus."""
    document = json.loads(donor.content or "")
    model, byte_level = document["model"], is_byte_level(document)
    added = {token["content"] for token in document.get("added_tokens", ())}
    if "merges" in model:
        joined = ("".join(m.split(" ") if isinstance(m, str) else m) for m in model["merges"])
        shares = {token: 1 / rank for rank, token in enumerate(dict.fromkeys(joined), 10)}
    elif isinstance(model["vocab"], list):
        shares = {piece: math.exp(min(score, 0)) for piece, score in model["vocab"] if score}
    else:
        kind = type(donor.tokenizer.model).__name__
        raise InputError(f"{donor.label} is a {kind} tokenizer. Give a BPE or Unigram donor.")
    return [(bytes_of(t, byte_level), share) for t, share in shares.items() if t not in added]


def cleaned(material: Material, clean: Clean) -> tuple[Material, float]:
    """With the share of its words that changed."""
    parts, changed = [], 0
    for texts, weights in parts_of(material.chunks):
        new = [clean(text.decode()).encode() for text in texts]
        changed += sum(w for w, a, b in zip(weights, texts, new, strict=True) if a != b)
        parts.append(Strings(new, weights))
    share = changed / max(int(material.chunks.weights.sum()), 1)
    return replace(material, chunks=count_strings(parts)), share
