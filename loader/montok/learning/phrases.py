"""Documents to the token ids that a BPE gives once SuperBPE has lifted its word split.

A phrase is what the lifted split leaves whole. It is cut into words only where no merge can join
them, so each distinct word is encoded once, and the result is still that of the whole phrase.
"""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import NDArray

from montok.cores import available_cores
from montok.learning.counting import joined, normalizer_of
from montok.learning.encoding import Encoder, encode, substitute
from montok.learning.scanning import cut_phrases, rules_of
from montok.learning.sequences import Sequences, bounds_of, concatenate
from montok.learning.tally import Tally
from montok.matching import any_of
from montok.pipeline import Pipeline


def encode_phrases(
    batches: Sequence[Sequence[bytes]],
    pipeline: Pipeline,
    encoder: Encoder,
    threads: int | None = None,
) -> Sequences:
    """Every phrase of the documents in `batches`, in no fixed order, each with the weight 1."""
    threads = threads or available_cores()
    rules, normalize = rules_of(pipeline.lifted_split), normalizer_of(pipeline)
    joins_blank = _bytes_that_join_a_blank(encoder)
    split = partial(_split_at, re.compile(any_of(pipeline.special_tokens).encode()))

    def encode_share(first: int) -> Sequences:
        tally, phrases = Tally(), []
        for batch in batches[first::threads]:
            documents = normalize(split(batch))
            text = joined(documents)
            words, ends = np.empty((2, len(text)), np.int64)
            found, whole = cut_phrases(text, bounds_of(documents), rules, joins_blank, words, ends)
            numbers = np.empty(found, np.int32)
            tally.add(Sequences(text, words[: found + 1], np.ones(found, np.int64)), numbers)
            phrases.append(Sequences(numbers, ends[: whole + 1].copy(), np.ones(whole, np.int64)))
        return substitute(concatenate(phrases), encode(tally.counts(), encoder))

    with ThreadPoolExecutor(threads) as pool:
        return concatenate(list(pool.map(encode_share, range(min(threads, len(batches))))))


def _bytes_that_join_a_blank(encoder: Encoder) -> NDArray[np.bool_]:
    """Merges know bytes, not characters: one from a no-break space also fits the end of `à`."""
    ends = {id: (byte, byte) for byte, id in enumerate(encoder.byte_ids.tolist())}
    joins = np.zeros(256, np.bool_)
    for left, right, new in encoder.merges.tolist():
        ends[new] = ends[left][0], ends[right][1]
        if ends[right][0] == ord(" "):
            joins[ends[left][1]] = True
    return joins


def _split_at(special: re.Pattern[bytes], documents: Sequence[bytes]) -> Sequence[bytes]:
    """A tokenizer takes its special tokens out first, so no merge ever sees one."""
    return [part for text in documents for part in special.split(text)]
