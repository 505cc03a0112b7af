"""Encode with the trainer's kernels, where a file is a byte-level BPE with a split that they know.

They give the ids that `tokenizers` gives in a fraction of its time, but take a second to load.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from montok.evaluation.codec import Codec, JsonCodec
from montok.formats.byte_level import BYTE_ALPHABET
from montok.learning.counts.pretokens import joined, normalizer_of
from montok.learning.counts.scanner import cut_phrases, cut_pretokens, rules_of
from montok.learning.encoder import encode, encoder_of
from montok.learning.sequences import Sequences, bounds_of
from montok.pipeline import Pipeline
from montok.text.splits import recognise

Encode = Callable[[Sequence[str]], list[list[int]]]


def quickest_encode(codec: Codec) -> Encode:
    if not isinstance(codec, JsonCodec) or not codec.file.is_plain_bpe:
        return codec.encode
    normalizers = [step["type"] for step in codec.file.steps("normalizer")]
    byte_ids = list(map(codec.tokenizer.token_to_id, BYTE_ALPHABET))
    if normalizers not in ([], ["NFC"]) or None in byte_ids:
        return codec.encode
    known = recognise(codec.file.steps("pre_tokenizer"))
    if not known or not (merges := codec.file.ordered_merges):
        return codec.encode
    rules = rules_of(known.split)
    encoder = encoder_of(np.array(byte_ids, np.int32), np.array(merges, np.int64))
    normalize = normalizer_of(Pipeline(normalize="nfc" if normalizers else "none"))
    added = [token.content for token in codec.tokenizer.get_added_tokens_decoder().values()]
    added_bytes = {*map(str.encode, added), *normalize([token.encode() for token in added])}

    def encode_texts(texts: Sequence[str]) -> list[list[int]]:
        written = [text.encode() for text in texts]
        documents = normalize(written)
        text, starts = joined(documents), bounds_of(documents)
        bounds = np.empty(len(text), np.int64)
        if known.superwords:  # If every byte may join a space, the kernel's words are phrases.
            joining = np.ones(256, np.bool_)
            found = cut_phrases(text, starts, rules, joining, bounds, bounds.copy())[0]
        else:
            found = cut_pretokens(text, starts, rules, bounds)
        ids, ends, _ = encode(
            Sequences(text, bounds[: found + 1], np.ones(found, np.int64)), encoder
        )
        flat, edges = ids.tolist(), ends[np.searchsorted(bounds[: found + 1], starts)].tolist()
        encoded = [flat[start:end] for start, end in pairwise(edges)]
        # Added tokens have rules of their own, so a text that holds one goes to `tokenizers`.
        everything = b"".join(written if written == documents else written + documents)
        if present := [token for token in added_bytes if token in everything]:
            pairs = enumerate(zip(written, documents, strict=True))
            places = [i for i, (a, b) in pairs if any(t in a or t in b for t in present)]
            for i, its_ids in zip(places, codec.encode([texts[i] for i in places]), strict=True):
                encoded[i] = its_ids
        return encoded

    return encode_texts
