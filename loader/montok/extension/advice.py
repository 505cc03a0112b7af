"""What the user must know of an extension, in sentences. They are part of `summary.json`."""

from collections.abc import Iterator, Mapping
from typing import Any

from montok.extension.configuring import lost_split_warning
from montok.extension.plan import Plan
from montok.text.scripts import share_letters

EXPAND_SKIPS_ASCII = (
    "expand makes no token of ASCII letters alone, as it would cut up English words. "
    "For those, use --method add."
)


def warnings_for(plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
    """Where the result is less than was asked for, or needs care."""
    request, spliced = plan.request, summary["tokens_spliced"]
    found = summary["script_of_text"]
    if plan.script and found and not share_letters(plan.script, found):
        removal = f", and replace removed {summary['tokens_removed']:,} tokens of {plan.script}"
        yield (
            f"--lang {request.lang} selects the script {plan.script}, but most of the text is in "
            f"{found}{removal * bool(summary['tokens_removed'])}. Check --lang."
        )
    if floor := summary["split_floor"]:
        yield _floor(floor, summary["fertility_after"])
    if spliced < request.add:
        remedy = "a larger donor" if plan.donor else "more text or a lower --min-frequency"
        yield f"Only {spliced:,} of {request.add:,} tokens were found. For more, give {remedy}."
    if summary["scores"] and summary["fertility_after"] > summary["fertility_before"]:
        yield "The text takes more tokens than before. Raise --add, or use --method add."
    if request.method == "replace" and not summary["tokens_removed"]:
        yield f"The base has no token to replace in the script {summary['script']}. All ids stay."
    if request.method == "expand" and plan.base.prepends_in_normalizer:
        yield (
            "With this base, tokenizers 0.22 and transformers 4 lose the space before an added "
            "token when they decode. Use tokenizers 0.23 or later, or --method add."
        )
    if summary["marks_joined"] and (warning := lost_split_warning(plan.companions.model_config)):
        yield warning
    if summary["words_cleaned"]:
        yield (
            f"Cleaning changed {summary['words_cleaned']:.2%} of the words that were learned from. "
            "The tokenizer does not clean: treat the text for the model in the same way."
        )


def _floor(floor: Mapping[str, Any], fertility: float | None) -> str:
    own, joined = floor["with_base_split"], floor["with_marks_joined"]
    cause = "THE BASE'S SPLIT CUTS WORDS AT COMBINING MARKS"
    if fertility is None:
        return (
            f"{cause}: it makes {own:.2f} pieces of each of the donor's tokens, which no merge can "
            f"join. With --join-marks it makes {joined:.2f}."
        )
    return (
        f"{cause}: fertility is {fertility:.3f}, and no number of tokens takes it below {own:.2f}. "
        f"With --join-marks it is {floor['fertility_with_marks_joined']:.3f}, "
        f"and the floor is {joined:.2f}."
    )


def notes_for(plan: Plan, summary: Mapping[str, Any]) -> Iterator[str]:
    if not summary["scores"]:
        yield "There was no text to measure fertility on. Give some with --eval."
    if plan.request.method == "expand" and summary["script_of_text"] == "latn":
        yield EXPAND_SKIPS_ASCII
    if plan.request.join_marks and not summary["marks_joined"]:
        yield "The base's split keeps combining marks in their words already, and is unchanged."
    if summary["reloaded_with"] != "AutoTokenizer":
        yield (
            "The result was reloaded with tokenizers. The AutoTokenizer check was left out, as "
            "transformers is not installed."
        )
    yield (
        "Other languages that share letters with this one get new ids too. "
        "Give their text to --eval to see how much of it changes."
    )
    yield (
        "llama.cpp knows a split by the ids of a probe text, so it may refuse this tokenizer or "
        "use the base's split. Compare ids after converting to GGUF."
    )
