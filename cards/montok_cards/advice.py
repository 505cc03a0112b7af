"""Which tokenizer a suite's card recommends. It names only tokenizers that a language has."""

from collections.abc import Sequence

from montok_cards import tables
from montok_cards.markdown import (
    group,
)
from montok_manifests.manifest import Entry
from montok_manifests.scaling import SIZE_TOLERANCE, factor_between, law_vocab
from montok_manifests.tokenizer_types import TYPES

_MODELS = {"100M parameters": 100e6, "1B parameters": 1e9, "7B parameters": 7e9}


def advice_table(entries: Sequence[Entry]) -> tables.CardTable:
    """Tabulate which of a language's tokenizers suits each size of model, by the scaling law."""

    def cell(own: Sequence[Entry], best: float) -> str:
        name = nearest(own, best).name
        if factor_between(name.vocab, best) <= SIZE_TOLERANCE:
            return str(name)
        return f"{name} ({'larger' if name.vocab > best else 'smaller'} than best)"

    sizes = {model: law_vocab(parameters) for model, parameters in _MODELS.items()}
    rows = [
        [tables.language_label(own[0].name.lang), *(cell(own, best) for best in sizes.values())]
        for own in group(entries, lambda entry: entry.name.lang)
    ]
    titles = (f"{model} (best size {round(best, -3):,.0f})" for model, best in sizes.items())
    return tables.CardTable(["Language", *titles], rows)


def nearest(entries: Sequence[Entry], vocab: float) -> Entry:
    """Return the most widely supported tokenizer near the size `vocab`, or else the nearest."""

    def rank(entry: Entry) -> tuple[float, ...]:
        name = entry.name
        distance = factor_between(name.vocab, vocab)
        usualness = list(TYPES).index(name.type), entry.is_optimal, name.scaling == "scaled"
        return max(distance, SIZE_TOLERANCE), *usualness, distance

    return min(entries, key=rank)
