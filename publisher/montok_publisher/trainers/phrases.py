"""Encode the text for SuperBPE's second stage, which merges within phrases.

A phrase is a pre-token of the saved file's split. Phrases are cut into words wherever no merge of
the first stage can cross, so that each distinct word is encoded only once.
"""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from montok.learning.byte_merges import encode_by_scans
from montok.learning.counts.documents import BYTES_PER_ORIGIN, origin_at, origins_of, repeated_words
from montok.learning.counts.pretokens import Counted, normalized
from montok.learning.counts.scanner import cut_phrases, rules_of
from montok.learning.counts.tally import Tally
from montok.learning.encoder import Encoder, substitute
from montok.learning.sequences import SEVERAL, Int64s, Sequences, concatenate, pack, padded
from montok.runtime.workers import side_by_side
from montok.text.characters import any_of
from montok.text.pipeline import Pipeline


def encode_phrases(
    batches: Iterable[Sequence[bytes]],
    pipeline: Pipeline,
    encoder: Encoder,
    threads: int,
    by_document: bool = False,
) -> Counted:
    """Encode every phrase of the documents, in no fixed order. Each phrase has the weight 1.

    `by_document` leaves out the text that a document repeats, and gives each phrase its origin.
    The threads share one iterator over `batches`, which therefore must not be a generator.
    """
    rules, joins_blank = rules_of(pipeline.superword_split), _bytes_that_join_a_blank(encoder)
    # A tokenizer cuts special tokens out of the text first, so no merge may contain one.
    special = re.compile(any_of(pipeline.reserved_tokens).encode())

    def encode_share(unclaimed: Iterable[Sequence[bytes]]) -> Sequences:
        tally, share = Tally(), [pack([], [])]
        for batch in filter(None, unclaimed):
            texts, firsts = padded(batch), np.arange(len(batch) + 1)
            if special.search(texts.items.data):
                parts = [special.split(document) for document in batch]
                texts = padded([part for document in parts for part in document])
                firsts = np.cumsum([0, *map(len, parts)])
            text, starts, _ = normalized(texts, pipeline.normalize)
            bounds, ends = np.empty((2, len(text)), np.int64)
            found, whole = cut_phrases(text, starts, rules, joins_blank, bounds, ends)
            bounds = bounds[: found + 1]
            words = tally.add(Sequences(text, bounds, np.ones(found, np.int64)))
            phrases = Sequences(words, ends[: whole + 1].copy(), np.ones(whole, np.int64))
            if by_document:
                documents = starts[firsts].searchsorted(bounds[:-1], "right") - 1
                origins = origins_of(text, starts[firsts])
                phrases = _without_repeats(phrases, np.diff(bounds), documents, origins)
            share.append(phrases)
        return substitute(concatenate(share), encode_by_scans(tally.counts(), encoder))

    shares = side_by_side(encode_share, [iter(batches)] * threads, threads)
    phrases = concatenate(list(shares))
    if not by_document:
        return Counted(phrases)
    return Counted(phrases._replace(weights=np.ones_like(phrases.weights)), phrases.weights)


def _without_repeats(
    phrases: Sequences, lengths: Int64s, documents: Int64s, origins: Int64s
) -> Sequences:
    """Cut repeated words out of `phrases`. The weights of the result are the phrases' origins.

    `lengths` and `documents` have the bytes and the document of each word.
    """
    kept = np.flatnonzero(~repeated_words(phrases.items, documents))
    starts_phrase = np.zeros(len(lengths) + 1, np.bool_)
    starts_phrase[phrases.bounds] = True
    firsts = np.flatnonzero(starts_phrase[kept] | (np.diff(kept, prepend=-2) > 1))
    bounds, offsets = np.r_[firsts, len(kept)], np.r_[0, lengths[kept].cumsum()]
    documents = documents[kept]
    own = documents[firsts]
    within_document = offsets[firsts] - offsets[documents.searchsorted(own)]
    is_long = np.diff(offsets[bounds]) > BYTES_PER_ORIGIN
    origins = np.where(is_long, SEVERAL, origin_at(origins[own], within_document))
    return Sequences(phrases.items[kept], bounds, origins)


def _bytes_that_join_a_blank(encoder: Encoder) -> NDArray[np.bool_]:
    """Find the bytes that some merge joins to a following space.

    Text cannot be cut into words there. Merges see bytes and not characters, so a merge that was
    learned after a no-break space also applies after `à`, which ends in the same byte.
    """
    ends = {id: (byte, byte) for byte, id in enumerate(encoder.byte_ids.tolist())}
    joins = np.zeros(256, np.bool_)
    for left, right, new in encoder.merges.tolist():
        ends[new] = ends[left][0], ends[right][1]
        if ends[right][0] == ord(" "):
            joins[ends[left][1]] = True
    return joins
