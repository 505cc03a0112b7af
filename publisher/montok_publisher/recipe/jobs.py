"""Turn a checked recipe into a job for each language, type and scaling."""

import logging
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import reduce
from typing import Any

from montok.corpus import Corpus, EvalCorpus, Mixture
from montok_manifests.errors import InputError
from montok_manifests.languages import languages, parse_language
from montok_manifests.manifest import About
from montok_manifests.names import parse_scaling
from montok_manifests.tokenizer_types import BALANCE_OPTIONS, BYTE_LEVEL_OPTIONS, TYPES
from montok_publisher.chat_template import read_chat_template
from montok_publisher.job import Job, QualityThresholds, fields_of

Values = dict[str, Any]
_log = logging.getLogger(__name__)


def all_jobs(recipe: Values, has_all_languages: bool) -> list[Job]:
    codes = recipe.get("languages") or []
    if [code.lower() for code in codes] == ["all"]:
        codes = list(languages())
    if not codes:
        raise InputError(
            "The recipe names no language. Add `languages: [afr_latn]`, or `languages: all`."
        )
    own = {parse_language(code): v or {} for code, v in (recipe.get("per_language") or {}).items()}
    listed = set(map(parse_language, codes))
    # An override of the languages may have dropped some that `per_language` names.
    for lang in sorted(own.keys() - listed) if has_all_languages else ():
        _log.warning("per_language names %s, which is not among the languages.", lang)
    jobs: list[Job] = []
    for lang in sorted(listed):
        types = dict(_settings_by_type(recipe, own.get(lang, {})))
        if not types:
            raise InputError(f"There are no tokenizers for {lang}. Add `tokenizers: {{bpe: }}`.")
        for type, values in types.items():
            try:
                jobs += _jobs(lang, type, values)
            except InputError as error:
                raise InputError(f"For {type} in {lang}: {error}") from None
    return jobs


def _settings_by_type(recipe: Values, language: Values) -> Iterator[tuple[str, Values]]:
    """Each type's settings. Later levels win: the top, its type, the language, and its type."""
    shared, own = (level.get("tokenizers") or {} for level in (recipe, language))
    for type, row in TYPES.items():
        if (shared | own).get(type) is not None:
            # An option that is given for all types at once applies to those that take it.
            unused = {*BYTE_LEVEL_OPTIONS, *BALANCE_OPTIONS} - set(row.options)
            unused |= {"upsample", "temperature"} if row.balances else set()
            top, for_language = ({k: v[k] for k in v.keys() - unused} for v in (recipe, language))
            levels = top, shared.get(type) or {}, for_language, own.get(type) or {}
            yield type, reduce(_overlaid, levels, {})


def _jobs(lang: str, type: str, values: Values) -> Iterator[Job]:
    if "corpus" not in values:
        raise InputError('There is no corpus. Add one, as in `corpus: "data/{lang}.txt"`.')
    card = values.get("card", {})
    options = values | card | {"lang": lang, "type": type, "runtime": values.get("for")}
    options["transition"] = values.get("transitions", ())
    options["floors"] = QualityThresholds(**values.get("floors", {}))
    options["corpus"] = _corpus(values["corpus"], lang, fields_of(Corpus, values))
    for key in ("eval", "also_eval", "balance"):
        options[key] = _corpus(values[key], lang, {}) if values.get(key) else None
        if isinstance(options[key], Mixture):
            raise InputError("Evaluation text is read whole. Leave its shares and languages out.")
    if "chat_template" in values:
        options["chat_template"] = read_chat_template(values["chat_template"])
    if about := fields_of(About, card):
        options["about"] = About(**about)
    for scaling in dict.fromkeys(map(parse_scaling, values.get("scalings") or ["unscaled"])):
        premium = values.get("byte_premium") if scaling == "scaled" else None
        yield Job.from_options(options | {"scaling": scaling, "byte_premium": premium})


def _corpus(parts: list[Values], lang: str, inherited: Values) -> Corpus | Mixture:
    parts = [inherited | {k: v for k, v in part.items() if v is not None} for part in parts]
    corpora = [_part(part, lang) for part in parts]
    shares = [part["share"] for part in parts if "share" in part]
    langs = [part.get("lang") for part in parts]
    if shares or any(langs):
        # A part may have inherited a `documents` that only the other parts can use.
        corpora = [EvalCorpus(**asdict(corpus)) for corpus in corpora]
        return Mixture(corpora, shares, langs if any(langs) else ())
    sources = [source for corpus in corpora for source in corpus.addresses]
    whole, *others = {replace(corpus, sources=tuple(sources)) for corpus in corpora} or {Corpus(())}
    if others:
        raise InputError(
            "Sources have different reading options. Make them the same, or give each a share."
        )
    return whole


def _part(values: Values, lang: str) -> Corpus:
    """One item of a list of sources, with `{lang}` and `{Lang}` filled in."""

    def filled(pattern: str) -> str:
        text = pattern.replace("{lang}", lang).replace("{Lang}", lang[:4] + lang[4:].title())
        if other := re.search(r"\{\w*(lang|lng|iso|code)\w*\}", text, re.IGNORECASE):
            raise InputError(f"{other[0]} is not a placeholder. Write {{lang}}, or {{Lang}}.")
        return text

    named: Values = {key: filled(values[key]) for key in values.keys() & {"config", "split"}}
    return Corpus(tuple(map(filled, values["source"])), **fields_of(Corpus, values) | named)


def _overlaid(base: Values, over: Values) -> Values:
    """Merge nested mappings. Where both have a key, `over` wins, and a null removes the key."""
    merged = base | over
    for key, value in over.items():
        if value is None:
            del merged[key]
        elif isinstance(value, dict):
            merged[key] = _overlaid(base.get(key, {}), value)
    return merged
