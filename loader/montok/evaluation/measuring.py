"""One pass over text: how many tokens it takes, and whether it comes back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tokenizers import Tokenizer

from montok.evaluation.fidelity import comes_back

_DOCUMENTS_PER_CALL = 512  # An encoding takes many times the memory of its text.


@dataclass(frozen=True)
class Counts:
    tokens: int
    words: int
    """Runs of anything but whitespace."""
    bytes: int
    lost: tuple[str, ...]
    """The documents that did not survive a round trip."""

    @property
    def fertility(self) -> float:
        return self.tokens / self.words

    @property
    def bytes_per_token(self) -> float:
        return self.bytes / self.tokens


def measure(
    tokenizer: Tokenizer, documents: Sequence[str], normalize: Callable[[str], str]
) -> Counts:
    """Count document by document. Text comes back if it is the same up to `normalize`."""
    tokens = 0
    lost: list[str] = []
    for texts, ids in encoded(tokenizer, documents):
        tokens += sum(map(len, ids))
        decoded = tokenizer.decode_batch(ids, skip_special_tokens=False)
        pairs = zip(texts, decoded, strict=True)
        lost += (old for old, new in pairs if not comes_back(old, new, normalize))
    words = sum(len(document.split()) for document in documents)
    return Counts(tokens, words, sum(len(d.encode()) for d in documents), tuple(lost))


def encoded(
    tokenizer: Tokenizer, documents: Sequence[str]
) -> Iterator[tuple[Sequence[str], list[list[int]]]]:
    """Batches of documents, with their ids."""
    for start in range(0, len(documents), _DOCUMENTS_PER_CALL):
        texts = documents[start : start + _DOCUMENTS_PER_CALL]
        yield texts, [e.ids for e in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
