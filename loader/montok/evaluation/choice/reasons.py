"""Put a choice into sentences and a table."""

from collections.abc import Iterator

from montok.evaluation.choice.measuring import ENOUGH_OCCURRENCES
from montok.evaluation.choice.results import MOST_PASSES, Model, Recommendation, format_count
from montok.evaluation.choice.selection import Selection
from montok.evaluation.tables import ResultTable, figure, percent
from montok_manifests.errors import first_few
from montok_manifests.names import Name
from montok_manifests.scaling import FITTED_PARAMETERS, FITTED_VOCAB, TOKENS_PER_PARAMETER

_FEWEST_FITTED_TOKENS_PER_PARAMETER = 2


def reasons(model: Model, selection: Selection) -> Iterator[str]:
    """The sentences that lead from the model to the size, and from the size to the type."""
    chosen, *others = selection.rivals
    yield (
        f"For {format_count(model.parameters)} parameters outside the embeddings, a width of "
        f"{model.width:,} and {format_count(model.tokens)} training tokens, the scaling law gives "
        f"about {_about(model.law_vocab)} entries."
    )
    if model.wanted_vocab > model.law_vocab:
        yield (
            "The law gives too few for so small a model, so the choice starts from "
            f"{model.wanted_vocab:,}, the smallest size that it was fitted on."
        )
    if large := selection.too_large:
        yield (
            f"That much text cannot train {large.vocab:,} entries: about "
            f"{_about(large.rare_tokens)} would be seen fewer than {ENOUGH_OCCURRENCES} times."
        )
    yield (
        f"The most suitable size in the suite is {chosen.name.vocab:,}, at which the embeddings "
        f"are {percent(chosen.embedding_share)} of the model."
    )
    if not others:
        yield "The suite has only one tokenizer of that size, so no types were compared."
    elif others[0].lossless == chosen.lossless:
        yield (
            f"Of the {len(selection.rivals)} tokenizers compared at that size, this one lets a "
            f"bigram model predict held-out text best: {chosen.bits_per_byte:.4f} bits per byte, "
            f"against {others[0].bits_per_byte:.4f} for {others[0].name}."
        )
    if chosen.lossless and (lossy := [other.name for other in others if not other.lossless]):
        yield f"Left out for losing some of the corpus's text: {first_few(lossy)}."


def text_warnings(planned: Model, model: Model, corpus_tokens: float) -> Iterator[str]:
    """Say how a corpus that is too small for the `planned` training was understood."""
    has = f"Judging by its size, the corpus has about {format_count(corpus_tokens)} tokens."
    if model != planned:
        usual = format_count(planned.tokens)
        yield (
            f"{has} The choice is for {MOST_PASSES} passes over that text, though such a model "
            f"usually trains on {usual}. If the corpus is only a sample, pass --tokens {usual}."
        )
    elif model.tokens > MOST_PASSES * corpus_tokens:
        yield (
            f"{has} It was taken as a sample of the training text. If it is all that you have, "
            "leave --tokens out."
        )


def warnings(model: Model, selection: Selection) -> Iterator[str]:
    """The sentences on close calls, and on where the choice rests on weak ground."""
    chosen = selection.rivals[0]
    if selection.close_rivals:
        yield (
            f"The type is too close to call: {first_few(selection.close_rivals)} "
            "came within 1% of the best bits per byte, or within what chance can explain."
        )
    if other := selection.close_size:
        yield f"The size is too close to call: {other.vocab:,} is about as near to the best."
    if not chosen.lossless:
        yield "This tokenizer loses some of the corpus's text. `montok doctor` shows why."
    if outside := list(_outside_the_fit(model, selection.best_vocab)):
        yield (
            "The scaling law is used outside the range that it was fitted on, which was "
            f"{' and '.join(outside)}. Take the size as a rough guide."
        )


def outside_the_suite(best_vocab: int, choice: Name, command: str) -> str:
    needs = " It needs a corpus with enough text for that size." * (best_vocab > choice.vocab)
    return (
        f"The suite has no size near the best one, about {best_vocab:,}.{needs} "
        f"To make it, run: `{command}`"
    )


def _outside_the_fit(model: Model, vocab: float) -> Iterator[str]:
    (least, most), (smallest, largest) = FITTED_PARAMETERS, FITTED_VOCAB
    if not least <= model.parameters <= most:
        yield f"models of {format_count(least)} to {format_count(most)} parameters"
    if not smallest <= vocab <= largest:
        yield f"vocabularies of {smallest:,} to {largest:,} entries"
    if model.tokens < _FEWEST_FITTED_TOKENS_PER_PARAMETER * model.parameters:
        yield f"runs of around {TOKENS_PER_PARAMETER} tokens a parameter"


def table(result: Recommendation) -> ResultTable:
    header = ("Tokenizer", "Bytes/token", "Embeddings", "Operations/byte")
    rows = [
        (
            f"{each.name}{' *' * (each.name == result.choice)}",
            figure(each.bytes_per_token, 2),
            percent(each.embedding_share),
            format_count(each.operations_per_byte),
            figure(each.characters_in_context),
            figure(each.rare_tokens),
            figure(each.bits_per_byte, 3),
        )
        for each in result.candidates
    ]
    return ResultTable("", (*header, "Context", "Rare tokens", "Bits/byte"), rows, names=1)


def footnote(result: Recommendation) -> str:
    return (
        f"* marks the choice. Context is the characters in {result.context:,} tokens. Rare tokens "
        f"would be seen fewer than {ENOUGH_OCCURRENCES} times. "
        "Compare bits per byte only at one size."
    )


def _about(number: float) -> str:
    return f"{float(f'{number:.2g}'):,.0f}"
