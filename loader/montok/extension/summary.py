"""`summary.json`: what an extension does to text, and what the user must know of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from montok.corpus import Source
from montok.corpus.sample import Sample
from montok.extension.base import OpenedBase, prepends_in_normalizer
from montok.extension.plan import EXPAND_SKIPS_ASCII, ExtensionPlan
from montok.formats.extension_record import Extension
from montok.formats.tokenizer_json import TokenizerFile
from montok.text.round_trip import encoded
from montok.text.scripts import share_letters

if TYPE_CHECKING:  # It imports NumPy, which trimming does without.
    from montok.extension.marks import MarksCost

_NOT_RELOADED = (
    "The result was reloaded with tokenizers. The AutoTokenizer check was left out, as "
    "transformers is not installed."
)


def summarise(
    plan: ExtensionPlan,
    record: Extension,
    scores: list[dict[str, Any]],
    *,
    script_of_text: str | None,
    marks_cost: "MarksCost | None",
    words_cleaned: float | None,
    reloaded: bool,
    conversion: Sequence[str],
) -> dict[str, Any]:
    source = plan.donor.label if plan.donor else [s.public_name for s in plan.sources]
    summary = _figures(record, source, plan.request.add or len(record.tokens), scores) | {
        "script_of_text": script_of_text,
        "marks_joined": plan.marks_joined,
        "split_floor": asdict(marks_cost) if marks_cost else None,
        "words_cleaned": words_cleaned,
        "reloaded_with": "AutoTokenizer" if reloaded else "tokenizers",
    }
    warnings = [*conversion, *_warnings(plan, summary, marks_cost)]
    return summary | {"warnings": warnings, "notes": list(_notes(plan, summary))}


def summarise_trim(
    base: OpenedBase,
    record: Extension,
    scored: dict[str, Any],
    *,
    uses: Mapping[int, int],
    sources: Sequence[Source],
    reloaded: bool,
    conversion: Sequence[str],
) -> dict[str, Any]:
    """`uses` counts the base's ids in the corpus."""
    lost = sum(count for id, count in uses.items() if record.id_map[id] is None)
    coverage = 1 - lost / max(sum(uses.values()), 1)
    warnings = list(conversion)
    if lost:
        warnings.append(
            f"{lost:,} tokens of the corpus ({1 - coverage:.2%}) are not kept, and the model will "
            "see other pieces for them. To keep them all, leave out --vocab."
        )
    unknown = "" if base.file.byte_level or base.file.byte_fallback else ", or becomes unknown"
    note = (
        f"Text unlike the corpus takes more tokens than before{unknown}. "
        "Give a --corpus for each language that the model must still read."
    )
    return _figures(record, [source.public_name for source in sources], 0, [scored]) | {
        "tokens_used": len(uses),
        "coverage": round(coverage, 6),
        "reloaded_with": "AutoTokenizer" if reloaded else "tokenizers",
        "warnings": warnings,
        "notes": [note] if reloaded else [_NOT_RELOADED, note],
    }


def _figures(
    record: Extension, source: str | list[str], asked: int, scores: list[dict[str, Any]]
) -> dict[str, Any]:
    first = scores[0] if scores else {}
    return {
        "method": record.method,
        "base": record.base.label,
        "source": source,
        "script": record.script,
        "extension_size": asked,
        "tokens_spliced": len(record.tokens),
        "tokens_removed": record.id_map.count(None),
        "size_before": record.base.size,
        "size_after": record.size,
        "fertility_before": first.get("fertility_before"),
        "fertility_after": first.get("fertility_after"),
        "scores": scores,
    }


def score(
    sample: Sample, base: OpenedBase, after: TokenizerFile, record: Extension
) -> dict[str, Any]:
    """An entry of `scores`: fertility before and after, and how much of the text has new ids."""
    words = sum(len(document.split()) for document in sample.documents)
    changed = 0
    old_uses, new_uses = Counter[int | None](), Counter[int | None]()
    for (_, olds), (_, news) in zip(
        encoded(base.tokenizer, sample.documents),
        encoded(after.exact, sample.documents),
        strict=True,
    ):
        for old, new in zip(olds, news, strict=True):
            changed += [record.id_map[id] for id in old] != new
            old_uses.update(old)
            new_uses.update(new)
    old_tokens, new_tokens = old_uses.total(), new_uses.total()
    return {
        "text": sample.label,
        "documents": len(sample.documents),
        "words": words,
        "tokens_before": old_tokens,
        "tokens_after": new_tokens,
        "fertility_before": round(old_tokens / max(words, 1), 4),
        "fertility_after": round(new_tokens / max(words, 1), 4),
        "unknown_before": old_uses[base.file.unknown_id],
        "unknown_after": new_uses[after.unknown_id],
        "documents_changed": changed,
        "new_tokens_used": sum(token.id in new_uses for token in record.tokens),
    }


def _warnings(
    plan: ExtensionPlan, summary: Mapping[str, Any], marks_cost: "MarksCost | None"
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
    if spliced < request.wanted:
        remedy = "a larger donor" if plan.donor else "more text or a lower --min-frequency"
        yield f"Only {spliced:,} of {request.add:,} tokens were found. For more, give {remedy}."
    # One unknown token may have stood for a whole word.
    for first in summary["scores"][:1]:
        if (
            first["tokens_after"] > first["tokens_before"]
            and first["unknown_after"] >= first["unknown_before"]
        ):
            remedy = "Give a larger donor" if request.method == "swap" else "Raise --add"
            yield f"The text takes more tokens than before. {remedy}, or use --method add."
    if request.method == "replace" and not summary["tokens_removed"]:
        yield f"The base has no token to replace in the script {summary['script']}. All ids stay."
    if request.method == "expand" and prepends_in_normalizer(plan.base.file):
        yield (
            "With this base, tokenizers 0.22 and transformers 4 lose the space before an added "
            "token when they decode. Use tokenizers 0.23 or later, or --method add."
        )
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
        yield _NOT_RELOADED
    if plan.request.method == "swap":
        yield "Every text has new ids now, and other languages than the donor's take more tokens."
        return
    yield (
        "Other languages that share letters with this one get new ids too. "
        "Give their text to --eval to see how much of it changes."
    )
    if plan.request.runtime:
        yield "After resizing, `montok export --to gguf` writes the model for llama.cpp."
    elif plan.base.file.kind == "BPE":
        yield "To run the model in llama.cpp, pass --for llama.cpp, and later use `montok export`."
