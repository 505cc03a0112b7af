"""Encode and decode many texts as arrays, with a tokenizer's library or with the trainer's kernels.

The kernels handle a byte-level BPE whose split they implement. They return the same ids as
`tokenizers` in a fraction of the time, but must first index the whole vocabulary.
"""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from montok.evaluation.codec import Codec, JsonCodec, ModelCodec
from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.counts.pretokens import normalized
from montok.learning.counts.scanner import cut_phrases, cut_pretokens, rules_of
from montok.learning.encoder import Encoder, encode, encoder_of
from montok.learning.jit import kernel
from montok.learning.sequences import (
    Int64s,
    Sequences,
    bounds_of,
    concatenate,
    pack,
    padded,
    share_out,
    spliced,
    texts_of,
)
from montok.runtime.workers import available_cores
from montok.text.characters import any_of
from montok.text.splits import KnownSplit, recognise

Encode = Callable[[Sequences], Sequences]
"""Takes one or more padded texts, and returns their ids."""

TEXTS_PER_CALL = 4096  # An encoding takes many times the memory of its text.
_NO_TEXT = b"\xff"


def library_encode(codec: Codec, strings: Sequences) -> Sequences:
    if isinstance(codec, ModelCodec):
        arrays = codec.processor.Encode(texts_of(strings), return_type="numpy")
        return Sequences(np.concatenate(arrays), bounds_of(arrays), strings.weights)
    parts = []
    for first in range(0, len(strings.weights), TEXTS_PER_CALL):
        part = slice(first, first + TEXTS_PER_CALL)
        ids = codec.encode([text.decode() for text in texts_of(strings, part)])
        parts.append(pack(ids, strings.weights[part], np.int64))
    return concatenate(parts)


def kernel_encode(codec: Codec) -> Encode | None:
    """An encoder that uses the kernels, or None if they cannot reproduce this tokenizer."""
    if not isinstance(codec, JsonCodec) or not codec.file.is_plain_bpe:
        return None
    byte_ids = list(map(codec.tokenizer.token_to_id, BYTE_ALPHABET))
    if codec.normalizers not in ([], ["NFC"]) or None in byte_ids:
        return None
    known = recognise(codec.file.steps("pre_tokenizer"))
    if not known or not (merges := codec.file.ordered_merges):
        return None
    encoder = encoder_of(np.array(byte_ids, np.int32), np.array(merges, np.int64))
    normalize = partial(normalized, normalize="nfc" if codec.normalizers else "none")
    tokens = [t.content.encode() for t in codec.tokenizer.get_added_tokens_decoder().values()]
    forms = {token.decode() for token in (*tokens, *texts_of(normalize(padded(tokens))))}
    added = re.compile(any_of(forms).encode()) if forms else None

    def encode_texts(written: Sequences) -> Sequences:
        texts = normalize(written)
        parts = share_out(partial(_split_and_merge, known, encoder), texts, available_cores())
        # Added tokens have rules of their own, so a text that holds one goes to `tokenizers`.
        places = np.union1d(_holding(added, written), _holding(added, texts))
        others = codec.encode([text.decode() for text in texts_of(written, places)])
        return spliced(concatenate(parts), places, [np.array(ids, np.int64) for ids in others])

    return encode_texts


def _split_and_merge(known: KnownSplit, encoder: Encoder, texts: Sequences) -> Sequences:
    text, starts, rules = texts.items, texts.bounds, rules_of(known.split)
    bounds, unused = np.empty((2, len(text)), np.int64)
    if known.superwords:  # If every byte may join a space, the kernel's words are phrases.
        found, _ = cut_phrases(text, starts, rules, np.ones(256, np.bool_), bounds, unused)
    else:
        found = cut_pretokens(texts, rules, bounds, unused)
    bounds = bounds[: found + 1]
    ids, ends, _ = encode(Sequences(text, bounds, bounds[1:]), encoder)
    return Sequences(ids, ends[np.searchsorted(bounds, starts)], texts.weights)


def _holding(pattern: re.Pattern[bytes] | None, texts: Sequences) -> Int64s:
    """The indices of the texts that a match touches. A match across two texts is harmless."""
    found = pattern.finditer(texts.items[: texts.bounds[-1]].data) if pattern else ()
    places = np.array([place for match in found for place in range(*match.span())], np.int64)
    return np.searchsorted(texts.bounds, places, "right") - 1


class QuickRoundTrip:
    """Checks a round trip without the library, if the decoder only joins the tokens' bytes."""

    def __init__(self, codec: Codec) -> None:
        ids = range(codec.vocab_size if _only_joins_bytes(codec) else 0)
        others = {codec.unknown_id, *codec.added_ids}  # These never match, so the library decides.
        self._tokens = padded([_NO_TEXT if id in others else codec.bytes_of(id) for id in ids])
        self._adds_space = (
            isinstance(codec, ModelCodec) and codec.file.proto.normalizer_spec.add_dummy_prefix
        )

    def exact(
        self, ids: Sequences, texts: Sequences, opening: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Mark the texts that `ids` spell exactly. `opening` marks those that begin a document."""
        exact = np.empty(len(opening), np.bool_)
        _compare(ids, self._tokens, texts, opening & self._adds_space, exact)
        return exact


def _only_joins_bytes(codec: Codec) -> bool:
    if isinstance(file := codec.file, TokenizerFile):
        plain = file.byte_level and not (file.prefix or file.suffix or codec.fallback_ids)
        decoders = [step["type"] for step in file.steps("decoder")]
        return plain and decoders == ["ByteLevel"] and file.kind != "WordLevel"
    spec = file.proto.normalizer_spec
    return not (
        file.proto.denormalizer_spec.precompiled_charsmap
        or file.proto.trainer_spec.treat_whitespace_as_suffix
        # Without a dummy prefix, the decoder may still drop the text's own first space.
        or (spec.remove_extra_whitespaces and not spec.add_dummy_prefix)
    )


@kernel
def _compare(
    ids: Sequences,
    tokens: Sequences,
    texts: Sequences,
    first_space: NDArray[np.bool_],
    same: NDArray[np.bool_],
) -> None:
    """Set `same` where the tokens' bytes equal the text, after a space if `first_space` is set."""
    for i in range(len(same)):
        start, stop = texts.bounds[i], texts.bounds[i + 1]
        at, differs = start - first_space[i], False
        for id in ids.items[ids.bounds[i] : ids.bounds[i + 1]]:
            if id >= len(tokens.weights) or at + tokens.bounds[id + 1] - tokens.bounds[id] > stop:
                differs = True
                break
            for byte in tokens.items[tokens.bounds[id] : tokens.bounds[id + 1]]:
                differs |= byte != (texts.items[np.uint64(at)] if at >= start else ord(" "))
                at += 1
        same[i] = at == stop and not differs
