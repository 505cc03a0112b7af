"""The initialisers that blend old rows by the similarity of their tokens to a new token.

`encoder-weighted` weighs each piece by how similar an encoder finds it to the whole token.

`focus` (Dobler and de Melo, 2023) blends the old tokens that are used like the new one. fastText
learns how tokens are used, from text that the new tokenizer has encoded.
"""

import logging
import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor

from montok.corpus import Corpus, Reading, as_corpus, in_unicode
from montok.formats.extension_record import NewToken
from montok.models.checkpoint import open_model, text_tokenizer
from montok.models.resizing.request import ResizeRequest
from montok.models.rows import Blend, Layout, uniform
from montok.models.torch_model import load_model
from montok.runtime.extras import needs_extra
from montok.runtime.progress import Progress
from montok_manifests.errors import InputError, first_line
from montok_manifests.names import parse_size

log = logging.getLogger(__name__)

# For `encoder-weighted`.
TEMPERATURE = 0.1
_BATCH_TEXTS = 256
_MAX_TOKENS = 64
_SLACK = 0.1  # Lengths are rounded sums of thirds.

# For `focus`.
MIN_COUNT = 10
EPOCHS = 3
DIMENSIONS = 100
_BUCKETS = 200_000  # For character n-grams. A vocabulary of tokens has far fewer than one of words.
_SENTENCE_TOKENS = 10_000  # gensim ignores the rest of a longer sentence.
_BATCH_TOKENS = 512


def by_encoder(request: ResizeRequest, device: torch.device) -> list[Blend]:
    """Weigh a token's pieces by the softmax of their cosine similarities to the token."""
    tokens = request.record.tokens
    pieces = [piece_texts(token) for token in tokens]
    texts = {token.text for token in tokens} | {text for texts in pieces for text in texts}
    ordered = sorted(texts, key=lambda text: (len(text), text))  # So batches need little padding.
    place = {text: number for number, text in enumerate(ordered)}
    vectors = _encode(ordered, request.options.encoder, device, request.progress).cpu()
    blends = []
    for token, parts in zip(tokens, pieces, strict=True):
        similarity = vectors[[place[text] for text in parts]] @ vectors[place[token.text]]
        blends.append(Blend(token.pieces, (similarity / TEMPERATURE).softmax(0).tolist()))
    return blends


def piece_texts(token: NewToken) -> list[str]:
    """The whole characters that each piece touches, as an encoder cannot read part of one."""
    # A token may begin within a character. Each of those bytes shows as U+FFFD, and counts a third.
    loose_bytes = len(token.text) - len(token.text.lstrip("\ufffd"))
    text = token.text[max(0, loose_bytes - 1) :]
    bounds = pairwise(accumulate(token.characters, initial=-loose_bytes / 3 % 1))
    return [text[int(start + _SLACK) : math.ceil(end - _SLACK)] or text for start, end in bounds]


def _encode(texts: Sequence[str], encoder: str, device: torch.device, progress: Progress) -> Tensor:
    """Embed each text as the mean of its last hidden states, scaled to unit length."""
    progress("Loading the encoder")
    folder = open_model(encoder)
    tokenizer = text_tokenizer(folder.tokenizer())
    model = load_model(folder, "AutoModel", "float32", device)
    tokenizer.enable_truncation(_MAX_TOKENS)
    tokenizer.enable_padding(pad_id=getattr(model.config, "pad_token_id", None) or 0)
    vectors = []
    for start in range(0, len(texts), _BATCH_TEXTS):
        progress("Encoding tokens", start, len(texts))
        encodings = tokenizer.encode_batch(list(texts[start : start + _BATCH_TEXTS]))
        ids = torch.tensor([encoding.ids for encoding in encodings], device=device)
        mask = torch.tensor([encoding.attention_mask for encoding in encodings], device=device)
        try:
            states = model(input_ids=ids, attention_mask=mask).last_hidden_state
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"{encoder} cannot encode text alone: {first_line(error)}. "
                "Give --encoder a model such as BERT or XLM-R."
            ) from None
        vectors.append(torch.nn.functional.normalize((states * mask[..., None]).sum(dim=1), dim=1))
    return torch.cat(vectors) if vectors else torch.empty(0)


def by_context(request: ResizeRequest, layout: Layout, device: torch.device) -> list[Blend]:
    options, tokens, progress = request.options, request.record.tokens, request.progress
    assert options.corpus is not None
    corpus, tokenizer = as_corpus(options.corpus), text_tokenizer(request.new_tokenizer())
    vectors = auxiliary_vectors(tokenizer, corpus, parse_size(options.size), options.seed, progress)
    anchors = [id for id in vectors if layout.origins[id] is not None]
    known = [token.id for token in tokens if token.id in vectors]
    if not anchors or not known:
        raise InputError(
            f"No {'new' if anchors else 'old'} token occurs {MIN_COUNT} times in {corpus}, "
            "so focus has nothing to compare. Give more text in the new language."
        )
    if rare := len(tokens) - len(known):
        log.warning(
            f"{rare:,} of {len(tokens):,} new tokens occur fewer than {MIN_COUNT} times "
            f"in the text read from {corpus}, and get the mean of their pieces."
        )

    def unit_vectors(ids: Sequence[int]) -> Tensor:
        stacked = torch.stack([vectors[id] for id in ids]).to(device)
        return torch.nn.functional.normalize(stacked, dim=1)

    old_ids = torch.tensor([layout.origins[id] for id in anchors])
    targets, blends = unit_vectors(anchors), {}
    for start in range(0, len(known), _BATCH_TOKENS):
        batch = known[start : start + _BATCH_TOKENS]
        similarities = unit_vectors(batch) @ targets.T
        for id, weights in zip(batch, sparsemax(similarities).cpu(), strict=True):
            blends[id] = Blend(old_ids[weights > 0].tolist(), weights[weights > 0].tolist())
    return [blends.get(token.id) or uniform(token.pieces) for token in tokens]


def sparsemax(scores: Tensor) -> Tensor:
    """Project each row onto weights that are non-negative and sum to one. Most become zero."""
    ordered = scores.sort(dim=1, descending=True).values
    counts = torch.arange(1, scores.shape[1] + 1, device=scores.device)
    thresholds = (ordered.cumsum(dim=1) - 1) / counts
    return (scores - thresholds.amax(dim=1, keepdim=True)).clamp(min=0)


def auxiliary_vectors(
    tokenizer: Tokenizer, corpus: Corpus, budget: int, seed: int, progress: Progress
) -> dict[int, Tensor]:
    """Train fastText, and return a vector for each token id that is frequent enough."""
    with needs_extra("focus"):
        from gensim.models import FastText

    sentences = []
    for batch in in_unicode(Reading(corpus, budget, progress)):
        texts = [document.decode() for document in batch.documents]
        for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False):
            ids = array("i", encoding.ids)
            starts = range(0, len(ids), _SENTENCE_TOKENS)
            sentences += [ids[start : start + _SENTENCE_TOKENS] for start in starts]
    vocab = tokenizer.get_vocab()
    text = _Sentences(sentences, {id: token for token, id in vocab.items()}, progress)
    # With several workers, the result would depend on their timing.
    model: Any = FastText(
        sg=1, vector_size=DIMENSIONS, min_count=MIN_COUNT, bucket=_BUCKETS, seed=seed, workers=1
    )
    model.build_vocab(text)
    if not model.wv.index_to_key:
        return {}
    model.train(text, total_examples=len(sentences), epochs=EPOCHS)
    ids_in_order = (vocab[token] for token in model.wv.index_to_key)
    return dict(zip(ids_in_order, torch.from_numpy(model.wv.vectors), strict=True))


@dataclass
class _Sentences:
    """Sentences for gensim. They are stored as ids to save memory, and served as tokens."""

    sentences: Sequence[Sequence[int]]
    token_of: dict[int, str]
    progress: Progress
    served: int = 0

    def __iter__(self) -> Iterator[list[str]]:
        for ids in self.sentences:
            self.progress("Training fastText", self.served, (EPOCHS + 1) * len(self.sentences))
            self.served += 1
            yield [self.token_of[id] for id in ids]
