"""Make `summary.json`: how a new vocabulary changes some texts, and what the user should know."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from montok.corpus.sample import Sample
from montok.extension.base import prepends_in_normalizer, public_label
from montok.extension.inputs import Task
from montok.extension.methods import EXPAND_SKIPS_ASCII
from montok.formats.extension_record import Extension
from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.vocabulary_edits import IdMap
from montok.opening.auto_tokenizer import has_transformers
from montok.text.round_trip import count_words, fertility, ids_of
from montok.text.scripts import is_unspaced, main_script, script_share

Score = dict[str, Any]

_IGNORES_PREFIX_SPACE = (
    "transformers ignores add_prefix_space=True. To encode a list of words, as for tagging, put a "
    "space before each word, or extend a base that was loaded with that option"
)


def score(sample: Sample, before: TokenizerFile, after: TokenizerFile, id_map: IdMap) -> Score:
    """An entry of `scores`: fertility before and after, and how many documents change."""
    words, changed = count_words(sample.documents), 0
    old_uses, new_uses = Counter[int | None](), Counter[int | None]()
    encodings = (ids_of(file.exact, sample.documents) for file in (before, after))
    for old, new in zip(*encodings, strict=True):
        changed += [id_map[id] for id in old] != new
        old_uses.update(old)
        new_uses.update(new)
    return {
        "text": sample.label,
        "documents": len(sample.documents),
        "words": words,
        "unspaced_script": is_unspaced(Counter("".join(sample.documents)[:100_000])),
        "tokens_before": old_uses.total(),
        "tokens_after": new_uses.total(),
        "fertility_before": round(fertility(old_uses.total(), words), 4),
        "fertility_after": round(fertility(new_uses.total(), words), 4),
        "unknown_before": old_uses[before.unknown_id],
        "unknown_after": new_uses[after.unknown_id],
        "documents_changed": changed,
        "new_tokens_used": len(new_uses.keys() - id_map),
    }


def common_fields(
    record: Extension, source: str | list[str], asked: int, scores: list[Score]
) -> dict[str, Any]:
    """The part of the summary that `extend` and `trim` share. The caller adds to the notes."""
    first = scores[0] if scores else {}
    notes = [] if scores else ["There was no text to measure fertility on. Give some with --eval."]
    if not has_transformers():
        notes.append("The AutoTokenizer check was left out, because transformers is not installed.")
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
        "reloaded_with": "AutoTokenizer" if has_transformers() else "tokenizers",
        "notes": notes,
    }


def summarise(
    task: Task, file: TokenizerFile, record: Extension, warnings: Sequence[str]
) -> dict[str, Any]:
    plan = task.plan
    scores = [score(sample, plan.base.file, file, record.id_map) for sample in task.samples]
    source = public_label(plan.donor.label) if plan.donor else [s.public_name for s in plan.sources]
    summary = common_fields(record, source, plan.request.add or len(record.tokens), scores)
    summary |= {
        "script_of_text": main_script(task.characters),
        "marks_joined": task.marks_joined,
        "normalizer_repaired": task.normalizer_repaired,
        "split_floor": task.floor._asdict() if task.floor else None,
        "words_cleaned": task.words_cleaned,
    }
    summary["warnings"] = [*warnings, *_warnings(task, summary)]
    summary["notes"] += _notes(task, record, summary)
    return summary


def _warnings(task: Task, summary: Mapping[str, Any]) -> Iterator[str]:
    """Say where the result is less than was asked for, or needs care."""
    plan, request, made = task.plan, task.request, summary["tokens_spliced"]
    if plan.script and script_share(plan.script, task.characters) < 0.5:
        yield (
            f"--lang {request.lang} selects the script {plan.script}, but most of the text is in "
            f"{summary['script_of_text']}. Check --lang."
        )
    if task.floor and not task.marks_joined:
        remedy = "Leave out --no-join-marks"
        if plan.base.has_fixed_pipeline:
            remedy = "transformers allows this model no other split, so consider another base"
        yield (
            "The base's split cuts words at combining marks, so no number of tokens takes "
            f"fertility below {task.floor.with_base_split:.2f}. With marks joined, that limit "
            f"would be {task.floor.with_marks_joined:.2f}. {remedy}."
        )
    if request.runtime and task.marks_joined:
        yield (
            "Of llama.cpp's splits only Qwen3.5's joins marks, so the result has that split. It "
            "may cut numbers and punctuation in another way than the base's, in every language. "
            "To keep the base's split, pass --no-join-marks."
        )
    if request.add and made < request.add:
        remedy = "a larger donor" if plan.donor else "more text or a lower --min-frequency"
        yield f"Only {made:,} of {request.add:,} tokens were found. For more, give {remedy}."
    if summary["scores"]:
        first = summary["scores"][0]
        # More tokens are no loss if they replace unknown tokens, or marks that had been deleted.
        gained = first["unknown_after"] < first["unknown_before"] or task.normalizer_repaired
        if first["tokens_after"] > first["tokens_before"] and not gained:
            remedy = "Give a larger donor" if request.method == "swap" else "Raise --add"
            yield f"The text takes more tokens than before. {remedy}, or use --method add."
    if request.method == "replace" and not summary["tokens_removed"]:
        yield f"The base has no token to replace in the script {task.script}. All ids stay."
    if request.method == "expand" and prepends_in_normalizer(plan.base.file):
        yield (
            "With this base, tokenizers 0.22 and transformers 4 lose the space before an added "
            "token when they decode. Use tokenizers 0.23 or later, or --method add."
        )
    if summary["words_cleaned"]:
        yield (
            f"Cleaning changed {summary['words_cleaned']:.2%} of the words that were learned from. "
            "The tokenizer does not clean text, so clean the model's text in the same way."
        )


def _notes(task: Task, record: Extension, summary: Mapping[str, Any]) -> Iterator[str]:
    """Say what montok decided, and what follows from the result."""
    request, base = task.request, task.plan.base
    if request.method == "swap":
        yield "Every text has new ids now, and languages other than the donor's take more tokens."
        if base.honours_prefix_space:
            yield f"With the donor's split, {_IGNORES_PREFIX_SPACE}."
        return
    if task.marks_joined:
        yield "Words now run on through combining marks, where the base's split cut them."
        if base.honours_prefix_space:
            yield f"With marks joined, {_IGNORES_PREFIX_SPACE}."
    if task.normalizer_repaired:
        yield (
            "The base's normaliser deleted accents and vowel signs. It now keeps them in the "
            f"script {task.script}, and still deletes them in other scripts."
        )
    if record.id_map[-1] == record.size - 1:
        yield "The <extra_id_N> sentinels moved behind the new tokens, so they are still the last."
    if request.method == "expand" and task.script == "latn":
        yield EXPAND_SKIPS_ASCII
    if request.only_script and summary["scores"] and summary["scores"][0]["unknown_after"]:
        yield (
            "Characters of other scripts that the base lacks, and shared punctuation, stay "
            "unknown. --no-only-script adds those of the corpus, and may change ids of English."
        )
    affected = f"in the script {' or '.join(task.scripts)}"
    yield (
        f"Other languages {affected if task.only_scripts else 'of the corpus'} "
        "get new ids too. Give their text to --eval to see how much of it changes."
    )
