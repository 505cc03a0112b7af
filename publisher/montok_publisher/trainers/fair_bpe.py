"""One byte-level BPE for many languages, with its merges balanced between them.

Each language's pre-token counts get a weight. A round learns a whole BPE from the weighted counts,
measures the tokens that each language's balancing text takes, and raises the weights of the
languages that take the most. All weights and costs here are logarithms.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from montok.formats.tokenizer_json import TokenizerFile
from montok.learning.counts.pretokens import Counted
from montok.learning.counts.tally import Tally
from montok.learning.encoder import Encoder, encode, encoder_of_file
from montok.learning.jit import MIX
from montok.learning.sequences import (
    PADDING,
    SEVERAL,
    Bytes,
    Int64s,
    Sequences,
    concatenate,
    select,
)
from montok.runtime.progress import silent
from montok_manifests.names import Name
from montok_publisher.trainers.bpe import train_bpe
from montok_publisher.trainers.shared import Needs, Results, SharedText, Trained, too_little_text

_Floats = NDArray[np.float64]

_GAIN = 6.0
"""Raising a language's weight by 6% lowers its token count by about 1%."""
_JITTER = 0.15
"""Each count is scaled by up to this fraction, using a hash of its pre-token.

Many pairs in a language have the same count. Without jitter, a small change of weight would add or
remove all of them at once, and balancing would not converge.
"""
_HEAVIEST = 1 << 20
"""The merge engine takes integer counts, so weights are scaled to lie between 1 and this."""
_LIGHTEST = -np.log(_HEAVIEST)
_ROUNDS, _ROUNDS_AFTER_SAMPLE = 16, 2
_SAMPLE_BYTES_PER_ENTRY = 64
_SMALLEST_SAMPLE = 200_000


class _Round(NamedTuple):
    file: TokenizerFile
    weights: _Floats
    steps: _Floats
    """The change that each weight still needs."""
    out_of_text: NDArray[np.bool_]

    @property
    def error(self) -> float:
        """Roughly the mean fraction by which the languages' token counts miss their aims."""
        return float(np.abs(self.steps).mean()) / _GAIN


class _Pool:
    """The distinct pre-tokens of all languages, with how often each language uses each."""

    def __init__(self, counted: Sequence[Counted], even: _Floats) -> None:
        languages = [own.pretokens for own in counted]
        every, tally = concatenate(languages), Tally()
        self._numbers = tally.add(every._replace(items=np.pad(every.items, (0, PADDING))))
        self._items, self._bounds = tally.strings()
        self._owners = np.repeat(range(len(languages)), [len(own.weights) for own in languages])
        self._even = even
        self._uses = every.weights * np.exp(even)[self._owners]
        self._totals = np.bincount(self._numbers, self._uses)
        self._jitter = _JITTER * (_hashes(self._items, self._bounds) % 1024 / 512 - 1)
        self.origins = np.empty(len(tally), np.int64)
        self.origins[self._numbers] = np.concatenate([_origins(own) for own in counted])
        self.origins[np.bincount(self._numbers) > 1] = SEVERAL

    def weighted(self, weights: _Floats) -> Sequences:
        """Return the weighted counts. A shared pre-token gets the mean weight of its occurrences.

        So an English word in Khmer text counts as English, and does not gain from Khmer's weight.
        """
        raised = np.bincount(self._numbers, self._uses * (weights - self._even)[self._owners])
        counts = self._totals * np.exp(raised / self._totals + self._jitter) * _HEAVIEST
        return Sequences(self._items[:-PADDING], self._bounds, counts.round().astype(np.int64))


def needs(largest: Name, first_entries: int) -> Needs:
    return Needs(pretokens=False)  # The counts come from `SharedText.languages`.


def train(text: SharedText, names: Sequence[Name], options: object) -> Results:
    """Each size is balanced separately, so a smaller size is not a prefix of a larger one."""
    for name in names:
        best = _Balancer(text, name.vocab).balance()
        if len(best.file.vocab) < name.vocab:
            yield name, too_little_text(len(best.file.vocab), text.min_frequency)
        else:
            langs = (text.languages[i].lang for i in np.flatnonzero(best.out_of_text))
            yield name, Trained(best.file, out_of_text=tuple(langs))


class _Balancer:
    def __init__(self, text: SharedText, vocab: int) -> None:
        self._text, self._vocab = text, vocab
        said = [
            _items(one.counted.pretokens) / _items(one.balance) * one.amount
            for one in text.languages
        ]
        self._even: _Floats = -np.log(said)
        """The weights that give each language equal content, and so the lowest mean cost."""

    def balance(self) -> _Round:
        """Return the best round. For a large corpus, most rounds run on a sample."""
        whole = [one.counted for one in self._text.languages]
        weights, rounds = self._even, _ROUNDS
        room = max(self._vocab * _SAMPLE_BYTES_PER_ENTRY // len(whole), _SMALLEST_SAMPLE)
        if sum(len(own.pretokens.items) for own in whole) > 4 * room * len(whole):
            samples = [Counted(_sample(own.pretokens, room)) for own in whole]
            rough = self._best_round(samples, weights, rounds // 2, "Balancing a sample")
            weights, rounds = rough.weights + rough.steps, _ROUNDS_AFTER_SAMPLE
        return self._best_round(whole, weights, rounds, "Balancing")

    def _best_round(
        self, counted: Sequence[Counted], weights: _Floats, most: int, stage: str
    ) -> _Round:
        progress, stage = self._text.resources.progress, f"{stage} at {self._vocab:,}"
        tolerance = 0.0005 + 0.04 * min(1 - self._text.fairness, 0.1)
        progress(stage, 0, most)
        pool, pace = _Pool(counted, self._even), np.ones(len(weights))
        best = latest = self._round(pool, weights)
        for done in range(1, most):
            if best.error < tolerance:
                break
            progress(stage, done, most)
            steps = np.where(latest.out_of_text, 1, pace) * latest.steps
            latest = self._round(pool, latest.weights + steps)
            has_overshot = latest.steps * steps < 0
            pace = np.where(has_overshot, pace * 0.6, np.minimum(pace * 1.25, 4))
            best = min(best, latest, key=lambda round: round.error)
        return best

    def _round(self, pool: _Pool, weights: _Floats) -> _Round:
        text, weights = self._text, np.maximum(weights - weights.max(), _LIGHTEST)
        weighted, rarest = pool.weighted(weights), max(text.min_frequency, 1)
        least = min(int(np.exp(weights.min()) * _HEAVIEST * (rarest - 0.5)) + 1, 2**62)
        file = train_bpe(text, Counted(weighted, pool.origins), self._vocab, least, silent)
        if not file.merges:
            return _Round(file, weights, np.zeros(len(weights)), np.zeros(len(weights), np.bool_))
        encoder = encoder_of_file(file)
        costs = np.log(
            [_items(encode(one.balance, encoder)) / one.amount for one in text.languages]
        )
        wanted = text.fairness * (weights + _GAIN * costs) + (1 - text.fairness) * self._even
        # Above this weight, pairs that are rarer than the minimum frequency would become tokens.
        ceiling = np.log(_last_count(weighted, file, encoder) / _HEAVIEST / (rarest - 0.5))
        aims, out_of_text = _below_ceiling(wanted, np.minimum(weights, ceiling), ceiling)
        return _Round(file, weights, np.maximum(aims, _LIGHTEST) - weights, out_of_text)


def _below_ceiling(
    wanted: _Floats, weights: _Floats, ceiling: float
) -> tuple[_Floats, NDArray[np.bool_]]:
    """Shift the `wanted` weights to the scale of the present `weights`, and cap them at `ceiling`.

    Also returns which languages were capped. The other languages are balanced among themselves.
    """
    held = np.zeros(len(wanted), np.bool_)
    while not held.all():
        aims = wanted - np.median((wanted - weights)[~held])
        if (aims[~held] <= ceiling).all():
            break
        held |= aims > ceiling
    return np.where(held, ceiling, aims), held


def _origins(counted: Counted) -> Int64s:
    weights = counted.pretokens.weights
    return np.full_like(weights, SEVERAL) if counted.origins is None else counted.origins


def _items(sequences: Sequences) -> int:
    """Return the length of the counted text, in bytes or in tokens."""
    return int(np.diff(sequences.bounds) @ sequences.weights)


def _last_count(pretokens: Sequences, file: TokenizerFile, encoder: Encoder) -> int:
    """Return the count of the last merge, by encoding only the pre-tokens that hold its bytes."""
    token = file.bytes_of("".join(file.merges[-1]))
    places = np.flatnonzero(pretokens.items[: len(pretokens.items) - len(token) + 1] == token[0])
    for offset, byte in enumerate(token):
        places = places[pretokens.items[places + offset] == byte]
    has_it = np.zeros(len(pretokens.weights), np.bool_)
    has_it[np.searchsorted(pretokens.bounds, places, "right") - 1] = True
    ids, bounds, weights = encode(select(pretokens, has_it), encoder)
    return int(np.repeat(weights, np.diff(bounds))[ids == encoder.merges[-1, 2]].sum())


def _sample(pretokens: Sequences, room: int) -> Sequences:
    """Sample about `room` bytes: all frequent pre-tokens, and some rare ones with raised counts."""
    items, bounds, counts = pretokens
    lengths, unit = np.diff(bounds), 1
    while lengths @ np.minimum(counts, unit) > room * unit:
        unit *= 2
    kept = _hashes(items, bounds) % unit < counts
    return select(pretokens._replace(weights=np.maximum(counts, unit)), kept)


def _hashes(items: Bytes, bounds: Int64s) -> Int64s:
    """Hash each pre-token's text. Its index would not do, as the order depends on the threads."""
    lengths = np.diff(bounds)
    hashes = lengths.copy()
    for step in range(12):
        hashes = (hashes ^ items[bounds[:-1] + (lengths - 1) * step // 11]) * MIX
    return hashes >> 32
