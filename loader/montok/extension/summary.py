"""`summary.json`: what an extension does to text, and what the user must know of it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from tokenizers import Tokenizer

from montok.corpus.sample import Sample
from montok.extension.base import prepends_in_normalizer
from montok.extension.marks import MarksCost
from montok.extension.methods import EXPAND_SKIPS_ASCII
from montok.extension.plan import ExtensionPlan
from montok.formats.extension_record import Extension
from montok.formats.transformers_folder import lost_split_warning
from montok.text.round_trip import encoded
from montok.text.scripts import share_letters


def summarise(
    plan: ExtensionPlan,
    record: Extension,
    scores: list[dict[str, Any]],
    *,
    script_of_text: str | None,
    marks_cost: MarksCost | None,
    words_cleaned: float | None,
    reloaded: bool,
) -> dict[str, Any]:
    first = scores[0] if scores else {}
    summary = {
        "method": record.method,
        "base": record.base.label,
        "source": plan.donor.label if plan.donor else [s.public_name for s in plan.sources],
        "script": record.script,
        "extension_size": plan.request.add,
        "tokens_spliced": len(record.tokens),
        "tokens_removed": record.id_map.count(None),
        "size_before": record.base.size,
        "size_after": record.size,
        "fertility_before": first.get("fertility_before"),
        "fertility_after": first.get("fertility_after"),
        "scores": scores,
        "script_of_text": script_of_text,
        "marks_joined": plan.marks_joined,
        "split_floor": asdict(marks_cost) if marks_cost else None,
        "words_cleaned": words_cleaned,
        "reloaded_with": "AutoTokenizer" if reloaded else "tokenizers",
    }
    warnings = list(_warnings(plan, summary, marks_cost))
    return summary | {"warnings": warnings, "notes": list(_notes(plan, summary))}


def score(sample: Sample, before: Tokenizer, after: Tokenizer, record: Extension) -> dict[str, Any]:
    """An entry of `scores`: fertility before and after, and how much of the text has new ids."""
    words = sum(len(document.split()) for document in sample.documents)
    old_tokens = new_tokens = changed = 0
    used: set[int] = set()
    for (_, olds), (_, news) in zip(
        encoded(before, sample.documents), encoded(after, sample.documents), strict=True
    ):
        for old, new in zip(olds, news, strict=True):
            old_tokens, new_tokens = old_tokens + len(old), new_tokens + len(new)
            changed += [record.id_map[id] for id in old] != new
            used.update(new)
    return {
        "text": sample.label,
        "documents": len(sample.documents),
        "words": words,
        "tokens_before": old_tokens,
        "tokens_after": new_tokens,
        "fertility_before": round(old_tokens / max(words, 1), 4),
        "fertility_after": round(new_tokens / max(words, 1), 4),
        "documents_changed": changed,
        "new_tokens_used": sum(token.id in used for token in record.tokens),
    }


def _warnings(
    plan: ExtensionPlan, summary: Mapping[str, Any], marks_cost: MarksCost | None
) -> Iterator[str]:
    """Where the result is less than was asked for, or needs care."""
    request, spliced = plan.request, summary["tokens_spliced"]
    found = summary["script_of_text"]
    if plan.script and found and not share_letters(plan.script, found):
        removal = f", and replace removed {summary['tokens_removed']:,} tokens of {plan.script}"
        yield (
            f"--lang {request.lang} selects the script {plan.script}, but most of the text is in "
            f"{found}{removal * bool(summary['tokens_removed'])}. Check --lang."
        )
    if marks_cost:
        yield marks_cost.warning(summary["fertility_after"])
    if spliced < request.add:
        remedy = "a larger donor" if plan.donor else "more text or a lower --min-frequency"
        yield f"Only {spliced:,} of {request.add:,} tokens were found. For more, give {remedy}."
    if summary["scores"] and summary["fertility_after"] > summary["fertility_before"]:
        yield "The text takes more tokens than before. Raise --add, or use --method add."
    if request.method == "replace" and not summary["tokens_removed"]:
        yield f"The base has no token to replace in the script {summary['script']}. All ids stay."
    if request.method == "expand" and prepends_in_normalizer(plan.base.file):
        yield (
            "With this base, tokenizers 0.22 and transformers 4 lose the space before an added "
            "token when they decode. Use tokenizers 0.23 or later, or --method add."
        )
    if plan.marks_joined and (warning := lost_split_warning(plan.base.settings.model_config)):
        yield warning
    if summary["words_cleaned"]:
        yield (
            f"Cleaning changed {summary['words_cleaned']:.2%} of the words that were learned from. "
            "The tokenizer does not clean: treat the text for the model in the same way."
        )


def _notes(plan: ExtensionPlan, summary: Mapping[str, Any]) -> Iterator[str]:
    if not summary["scores"]:
        yield "There was no text to measure fertility on. Give some with --eval."
    if plan.request.method == "expand" and summary["script_of_text"] == "latn":
        yield EXPAND_SKIPS_ASCII
    if plan.request.join_marks and not plan.marks_joined:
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
