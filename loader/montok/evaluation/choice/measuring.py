"""Measure tokenizers on a sample of the corpus."""

import math
from collections import Counter
from itertools import chain

import numpy as np

from montok.corpus import Corpus, HoldOut, Reading, in_unicode
from montok.evaluation.choice.results import Candidate, Model
from montok.evaluation.codec import Codec
from montok.evaluation.token_kinds import script_meant_by
from montok.learning.bigrams import Bigrams, Floats, Ids
from montok.runtime.progress import Progress
from montok.text.characters import nfc
from montok.text.round_trip import comes_back
from montok.text.scripts import main_script, script_share
from montok_manifests.errors import InputError
from montok_manifests.names import Name

ENOUGH_OCCURRENCES = 50
"""A token that training sees less often than this counts as rare."""

_HELD_OUT_ONE_IN = 5
_LEAST_INTACT_SHARE = 0.99
_BITS_TOLERANCE = 0.01


class CorpusSample:
    """Up to `most_bytes` of a corpus, with a fifth held out to score a bigram model on."""

    def __init__(self, corpus: Corpus, lang: str, most_bytes: int, progress: Progress) -> None:
        reading = Reading(corpus, most_bytes, progress)
        hold_out = HoldOut(most_bytes // _HELD_OUT_ONE_IN, _HELD_OUT_ONE_IN, at_least_one=True)
        batches = hold_out.withhold(in_unicode(reading))
        self._fitted = [text.decode() for batch in batches for text in batch.documents]
        if (held_out := hold_out.sample()) is None:
            raise InputError(
                f"Only one distinct document was read from {corpus}, so none can be held out. "
                "Break the text into lines, or raise --size."
            )
        self._held_out = held_out.documents
        _check_script(corpus, lang, self._fitted)
        sizes = [source.size or 0 for source in reading.sources]
        on_disk = max(sum(sizes), reading.digest.bytes) if all(sizes) else math.inf
        self._corpus_bytes = on_disk if reading.reached_budget else reading.digest.bytes
        """The size of the whole corpus, judged by its files. Infinite if one has no known size."""
        self._bits: dict[Name, Floats] = {}
        """For each tokenizer that was measured, the bits of each held-out document."""

    def corpus_tokens(self, codec: Codec) -> float:
        """Estimate the tokens in the whole corpus, from those in the held-out text."""
        tokens = max(sum(map(len, codec.encode(self._held_out))), 1)
        return self._corpus_bytes * tokens / _size(self._held_out)

    def measure(self, name: Name, codec: Codec, model: Model) -> Candidate:
        """Encode the sample, score a bigram model on it, and work out what the model would cost."""
        vocab, texts = codec.vocab_size, self._fitted + self._held_out
        fitted, held_out = codec.encode(self._fitted), codec.encode(self._held_out)
        fitted_ids, held_out_ids = _joined(fitted, vocab), _joined(held_out, vocab)

        # The id `vocab` separates the documents, so the bits can be summed for each one.
        bigrams = Bigrams(fitted_ids, vocab + 1)
        token_bits = -np.log2(bigrams.probabilities(held_out_ids[:-1], held_out_ids[1:]))
        self._bits[name] = np.add.reduceat(token_bits, np.flatnonzero(held_out_ids[:-1] == vocab))

        counts = (bigrams.occurrences + np.bincount(held_out_ids))[:vocab]
        tokens, embeddings, size = max(int(counts.sum()), 1), vocab * model.width, _size(texts)
        # Special tokens and single bytes are in every vocabulary, whatever its size.
        learned = [id for id, content in codec.learned.items() if len(content) > 1]
        pairs = zip(self._held_out, codec.decode(held_out), strict=True)
        intact = sum(comes_back(text, decoded, nfc, str.strip) for text, decoded in pairs)
        return Candidate(
            name=name,
            vocab=vocab,
            bytes_per_token=size / tokens,
            embedding_share=embeddings / (model.parameters + embeddings),
            operations_per_byte=6 * (model.parameters + embeddings) * tokens / size,
            characters_in_context=model.context * sum(map(len, texts)) / tokens,
            rare_tokens=estimate_rare(counts[learned], model.tokens / tokens),
            bits_per_byte=float(self._bits[name].sum()) / _size(self._held_out),
            lossless=intact >= _LEAST_INTACT_SHARE * len(held_out),
        )

    def is_close(self, name: Name, best: Name) -> bool:
        """Whether two tokenizers' bits are within the tolerance, or twice their standard error."""
        differences = self._bits[name] - self._bits[best]
        if len(differences) < 2:
            return True
        error = differences.std(ddof=1) * math.sqrt(len(differences))
        margin = max(2 * error, _BITS_TOLERANCE * self._bits[best].sum())
        return bool(abs(differences.sum()) <= margin)


def _check_script(corpus: Corpus, lang: str, texts: list[str]) -> None:
    """Tokenizers would be ranked by how they spell out a foreign script, which says nothing."""
    characters = Counter("".join(texts)[::7])  # Every seventh character is plenty.
    if (script := script_meant_by(lang)) and (share := script_share(script, characters)) < 0.5:
        raise InputError(
            f"Only {share:.0%} of {corpus} is in the script of {lang}, and most is in "
            f"{main_script(characters)}. Give text in that language, or another --lang."
        )


def estimate_rare(counts: Ids, scale: float) -> int:
    """How many tokens would be rare in `scale` times as much text as gave these `counts`.

    A token that a small sample lacks may still be common in a large text. By Good and Turing's
    estimate, such tokens together occur as often as those that the sample has once. Their rates
    are taken to be spread exponentially around that mean.
    """
    unseen, once = int((counts == 0).sum()), int((counts == 1).sum())
    mean_count = scale * once / max(unseen, 1)
    rare_share = -math.expm1(-ENOUGH_OCCURRENCES / mean_count) if mean_count else 1
    rare_seen = int(((counts > 0) & (counts * scale < ENOUGH_OCCURRENCES)).sum())
    return rare_seen + round(unseen * rare_share)


def _joined(documents: list[list[int]], separator: int) -> Ids:
    """All ids in one array, with `separator` before, between and after the documents."""
    ended = (id for ids in documents for id in (*ids, separator))
    return np.fromiter(chain([separator], ended), np.int64)


def _size(texts: list[str]) -> int:
    return sum(len(text.encode()) for text in texts)
