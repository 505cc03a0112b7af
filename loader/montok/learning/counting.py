"""Documents to distinct pre-tokens with counts, as the saved tokenizer would cut them."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import LifoQueue
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, normalizers, pre_tokenizers

from montok.cores import available_cores
from montok.learning.scanning import Rules, cut_pretokens, flag_unnormalized, rules_of
from montok.learning.sequences import Bytes, Int64s, Sequences, bounds_of
from montok.learning.tally import PADDING, Tally
from montok.learning.unicode_tables import composition_flags
from montok.pipeline import SPLITS, Pipeline
from montok_manifests.errors import InputError

MAX_PRETOKEN_BYTES = 10**6
"""Beyond this a "word" is not language, and BPE would learn megabyte-long tokens from it."""
MAX_REGEX_DOCUMENT_BYTES = 10**7
"""`tokenizers` needs about a hundred times a document's size to split it."""

_Normalize = Callable[[Sequence[bytes]], list[bytes]]


class Documents(Protocol):
    @property
    def documents(self) -> Sequence[bytes]:
        """Valid UTF-8."""

    def place(self, index: int) -> str:
        """Where a document came from, for an error message."""


def count_pretokens(
    batches: Iterable[Documents], pipeline: Pipeline, threads: int | None = None
) -> Sequences:
    """Count on `threads` threads (default: all cores) while this one reads.

    The order of the result depends on scheduling; its content does not.
    """
    return count_cuts(batches, _cutter(pipeline), threads)


def count_cuts(
    batches: Iterable[Documents], cut: Callable[[Documents], Sequences], threads: int | None = None
) -> Sequences:
    """Count the padded strings that `cut` makes of each batch."""
    threads = threads or available_cores()
    tallies = [Tally() for _ in range(threads)]
    # Last in, first out: when reading is the slower side, few tallies fill and few need joining.
    idle: LifoQueue[Tally] = LifoQueue()
    for tally in tallies:
        idle.put(tally)

    def count(batch: Documents) -> None:
        pretokens = cut(batch)
        tally = idle.get()
        try:
            tally.add(pretokens)
        finally:
            idle.put(tally)

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[None]] = deque()
        for batch in batches:
            pending.append(pool.submit(count, batch))
            if len(pending) > 2 * threads:  # Reading must not run ahead and fill the memory.
                pending.popleft().result()
        for future in pending:
            future.result()

    for tally in tallies[:-1]:
        tallies[-1].add(tally.counts())
    text, bounds, weights = tallies[-1].counts()
    return Sequences(text[:-PADDING], bounds, weights)


def normalizer_of(pipeline: Pipeline) -> _Normalize:
    return partial(_nfc, composition_flags()) if pipeline.normalize == "nfc" else list


def _cutter(pipeline: Pipeline) -> Callable[[Documents], Sequences]:
    normalize = normalizer_of(pipeline)
    if split := SPLITS.get(pipeline.pretokenizer):
        return partial(_cut_compiled, rules_of(split), normalize)
    regex = pre_tokenizers.Split(Regex(pipeline.pattern), "isolated")
    return partial(_cut_by_regex, regex, normalize)


def _nfc(flags: NDArray[np.uint16], documents: Sequence[bytes]) -> list[bytes]:
    flagged = np.empty(len(documents), np.bool_)
    flag_unnormalized(joined(documents), bounds_of(documents), flags, flagged)
    normalized, nfc = list(documents), normalizers.NFC()
    for i in np.flatnonzero(flagged).tolist():
        normalized[i] = nfc.normalize_str(documents[i].decode()).encode()
    return normalized


def _cut_compiled(rules: Rules, normalize: _Normalize, batch: Documents) -> Sequences:
    documents = normalize(batch.documents)
    text, starts = joined(documents), bounds_of(documents)
    bounds = np.empty(len(text), np.int64)
    found = cut_pretokens(text, starts, rules, bounds)
    return strings_of(batch, text, starts, bounds[: found + 1])


def strings_of(batch: Documents, text: Bytes, starts: Int64s, bounds: Int64s) -> Sequences:
    """The strings between `bounds` in the documents that begin at `starts`, if none is too long."""
    if np.diff(starts).max(initial=0) > MAX_PRETOKEN_BYTES:
        lengths = np.diff(bounds)
        longest = lengths.argmax()
        document = int(np.searchsorted(starts, bounds[longest], "right")) - 1
        _check_length(lengths[longest], batch.place(document))
    return Sequences(text, bounds, np.ones(len(bounds) - 1, np.int64))


def _cut_by_regex(
    regex: pre_tokenizers.Split, normalize: _Normalize, batch: Documents
) -> Sequences:
    for index, document in enumerate(batch.documents):
        if len(document) > MAX_REGEX_DOCUMENT_BYTES:
            raise InputError(
                f"{batch.place(index)} is longer than {MAX_REGEX_DOCUMENT_BYTES // 10**6} MB, the "
                "limit for one document under a custom pre-tokenizer. Break it into lines."
            )
    documents = normalize(batch.documents)
    # Nothing smaller than a document is a safe chunk for an arbitrary expression.
    counts: Counter[str] = Counter()
    for document, repeats in Counter(documents).items():
        pieces = [piece for piece, _ in regex.pre_tokenize_str(document.decode())]
        if len(document) > MAX_PRETOKEN_BYTES:
            longest = max(len(piece.encode()) for piece in pieces)
            _check_length(longest, batch.place(documents.index(document)))
        counts.update(pieces * repeats)
    pretokens = [piece.encode() for piece in counts]
    weights = np.fromiter(counts.values(), np.int64)
    return Sequences(joined(pretokens), bounds_of(pretokens), weights)


def _check_length(length: int, place: str) -> None:
    if length > MAX_PRETOKEN_BYTES:
        raise InputError(
            f"{place} runs for {length:,} bytes without a place to split, and the limit for one "
            f"pre-token is {MAX_PRETOKEN_BYTES:,}. Remove that document or break it into lines."
        )


def joined(strings: Sequence[bytes]) -> Bytes:
    # Writable, like a tally's own text: numba would compile twice for a read-only twin.
    return np.frombuffer(bytearray().join([*strings, bytes(PADDING)]), np.uint8)
