"""Carry a plan out: from text to a checked tokenizer, its record and its summary."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from montok.corpus import Reading
from montok.extension.advice import EXPAND_SKIPS_ASCII, notes_for, warnings_for
from montok.extension.base import Base, bytes_of, exact_tokenizer, tokens_of_script
from montok.extension.checks import check_extension
from montok.extension.cleaning import cleaner
from montok.extension.configuring import configuration_files
from montok.extension.editing import without
from montok.extension.floor import high_floor
from montok.extension.growing import Grown, grow
from montok.extension.material import Material, cleaned, from_corpus, from_donor, read_sample
from montok.extension.pieces import new_tokens
from montok.extension.plan import Plan
from montok.extension.reloading import Reload, reloading
from montok.extension.result import Extended
from montok.extension.scoring import score
from montok.formats.extension_record import BaseIdentity, Extension
from montok.formats.tokenizer_json import format_tokenizer, parse_tokenizer, varies
from montok.runtime.progress import Progress
from montok.text.round_trip import EDGE_CASE_STRINGS
from montok.text.scripts import script_of_text
from montok_manifests.errors import InputError

_EXAMPLES_TO_TRY = 100


def assemble(plan: Plan, reload: Reload | None, progress: Progress) -> Extended:
    request, base = plan.request, plan.base
    samples = [read_sample(corpus) for corpus in plan.eval]
    material, words_cleaned = _material(plan, progress)
    samples = samples or ([material.sample] if material.sample else [])

    found = script_of_text(material.examples)
    script = _script(plan, found)
    of_script = tokens_of_script(base, script) if script else {}
    # Single characters stay: without byte fallback, text would be lost with them.
    removed = [token for token in of_script if len(token) > 1 and request.method == "replace"]
    start, id_map = without(plan.resplit, removed)
    grown = grow(start, material.chunks, request, script, progress)
    if not grown.tokens:
        raise InputError(
            f"{plan.corpus or request.donor} gives no token that {base.label} lacks. Give more "
            "text or a larger donor, and check --lang and --min-frequency."
            + f" {EXPAND_SKIPS_ASCII}"
            * (request.method == "expand")
        )
    floor = high_floor(start, material, request, script, samples[0] if samples else None, progress)

    progress("Checking")
    content = format_tokenizer(grown.document)
    files = {"tokenizer.json": content, **configuration_files(plan.resplit, plan.companions)}
    texts = _texts_to_try(base, material, grown)
    with reloading(reload, files, texts) as compare_with:
        tokenizer = parse_tokenizer(content, f"The extension of {base.label}")
        after = exact_tokenizer(grown.document) if varies(grown.document) else tokenizer
        record = Extension(
            method=request.method,
            base=BaseIdentity(base.label, base.size, base.fingerprint),
            size=start.size + len(grown.tokens),
            id_map=id_map,
            tokens=tuple(new_tokens(base, start.size, grown.tokens, grown.names)),
            script=script,
            script_ids=tuple(sorted(of_script.values())),
            roles_guessed=plan.companions.settings is None,
        )
        check_extension(base, after, record, texts)
        scores = [score(sample, base.tokenizer, after, record) for sample in samples]
        compare_with(after)
    summary = _summary(plan, record, scores) | {
        "script_of_text": found,
        "marks_joined": plan.resplit is not base,
        "split_floor": asdict(floor) if floor else None,
        "words_cleaned": words_cleaned,
        "reloaded_with": "AutoTokenizer" if reload else "tokenizers",
    }
    summary |= {"warnings": [*warnings_for(plan, summary)], "notes": [*notes_for(plan, summary)]}
    return Extended(tokenizer, record, summary, files)


def _material(plan: Plan, progress: Progress) -> tuple[Material, float | None]:
    """With the share of its words that cleaning changed."""
    if plan.corpus:
        reading = Reading(plan.corpus, plan.budget, progress, plan.sources)
        hold_out = not plan.eval
        material = from_corpus(reading, hold_out, plan.base.leading_blank, plan.request.threads)
    else:
        assert plan.donor
        material = from_donor(plan.donor)
    if not plan.clean:
        return material, None
    progress("Cleaning")
    return cleaned(material, cleaner(plan.clean, plan.script))


def _script(plan: Plan, of_text: str | None) -> str | None:
    script = plan.script or of_text
    if script is None and (plan.request.only_script or plan.request.method == "replace"):
        raise InputError("The text does not show which script is meant. Name it with --lang.")
    return script


def _texts_to_try(base: Base, material: Material, grown: Grown) -> Sequence[str]:
    """Hard text, some of the corpus, and added tokens between new ones."""
    examples = material.examples[:: 1 + len(material.examples) // _EXAMPLES_TO_TRY]
    new = (bytes_of(t, base.byte_level).decode(errors="ignore") for t in reversed(grown.tokens))
    added = sorted(base.added)[:_EXAMPLES_TO_TRY]
    between = [text + token + text for token, text in zip(added, new, strict=False)]
    return [*EDGE_CASE_STRINGS, *examples, *between]


def _summary(plan: Plan, record: Extension, scores: list[dict[str, Any]]) -> dict[str, Any]:
    first = scores[0] if scores else {}
    return {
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
    }
