"""`evaluate`, `diagnose` and `inspect_vocab`. They import NumPy only when they read a corpus."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from montok.corpus import CorpusSpec, Reading, as_corpus
from montok.evaluation import texts
from montok.evaluation.codec import open_codec
from montok.evaluation.results import (
    DEFAULT_CONTEXT,
    Diagnosis,
    EvaluationReport,
    Result,
    VocabReport,
)
from montok.evaluation.selection import Selection, is_suite, parse_vocab_filter
from montok.evaluation.vocabulary import report_of
from montok.opening.lookup import TokenizerSpec
from montok.runtime.extras import needs_extra
from montok.runtime.progress import Progress, silent
from montok.suites.stores import Repo
from montok.text.scripts import code_of_language
from montok_manifests.errors import InputError
from montok_manifests.languages import is_multilingual
from montok_manifests.names import parse_size, parse_type


def evaluate(
    tokenizer: "TokenizerSpec | Sequence[TokenizerSpec]",
    corpus: CorpusSpec | Sequence[CorpusSpec] | None = None,
    **options: Any,
) -> Result | list[Result]:
    """Measure a tokenizer on a corpus, with the `options` of `build_report`.

    >>> evaluate("openai-community/gpt2", "bengali.txt").fertility

    One tokenizer on one corpus gives one result. A list of either, a suite, or a folder of
    languages gives a list, even if there is only one result.
    """
    tokenizers: Any = tokenizer if isinstance(tokenizer, list | tuple) else [tokenizer]
    corpora: Any = corpus if corpus is None or isinstance(corpus, list | tuple) else [corpus]
    results = list(build_report(tokenizers, corpora, **options).results)
    listed = isinstance(tokenizer, list | tuple) or isinstance(corpus, list | tuple)
    is_single = not (listed or is_suite(tokenizer) or results[1:] or results[0].parallel)
    return results[0] if is_single else results


def build_report(
    tokenizers: Sequence[TokenizerSpec],
    corpora: Sequence[CorpusSpec] | None = None,
    *,
    documents: Iterable[str] | None = None,
    context: int = DEFAULT_CONTEXT,
    reference: str | None = None,
    langs: str | Sequence[str] = (),
    type: str | Sequence[str] = (),
    vocab: int | str | Sequence[int | str] = (),
    size: str | None = None,
    max_documents: int | None = None,
    probes: str | Sequence[str] = (),
    details: bool = False,
    repo: Repo | None = None,
    revision: str | None = None,
    progress: Progress = silent,
) -> EvaluationReport:
    """Measure each tokenizer on each corpus, or on `documents` in memory.

    If a suite's folder is among the tokenizers, each of its tokenizers is measured on its own
    language. An empty list of tokenizers means the suite at `repo`.

    `reference` names the corpus or language that premiums are relative to. `langs` selects among
    the corpora and from a suite, and `type` and `vocab` select from a suite. `size` and
    `max_documents` limit each text. `probes` are words to show as tokens. `details` adds the
    findings and samples that an HTML page shows.
    """
    with needs_extra("train"):
        from montok.evaluation import scoring

    _check_one_text(corpora, documents)
    if not 0 < context <= 10**12:
        raise InputError(
            f"{context} is not a context window. Give a number of tokens such as 4096."
        )
    if max_documents is not None and max_documents < 1:
        raise InputError(f"{max_documents} is not a number of documents. Give 1 or more.")
    max_bytes = None if size is None else parse_size(size)
    progress("Opening")
    if documents is None:
        measured = list(texts.texts_of(corpora or ()))
    else:
        measured = [texts.text_in_memory(documents)]
    if wanted := texts.languages_meant(_listed(langs), measured):
        with_suite = not tokenizers or any(map(is_suite, tokenizers))
        measured = texts.in_languages(measured, wanted, with_suite)
    texts.mark_reference(measured, reference)
    if max_bytes or max_documents:
        texts.limit(measured, max_bytes, max_documents)
    sizes, types = set(map(parse_vocab_filter, _listed(vocab))), set(map(parse_type, _listed(type)))
    return scoring.report_of(
        Selection(tokenizers, wanted, types, sizes, repo, revision),
        measured,
        context=context,
        words=_listed(probes),
        with_details=details,
        needs_reference=reference is not None,
        progress=progress,
    )


def diagnose(
    tokenizer: TokenizerSpec,
    corpus: CorpusSpec | None = None,
    *,
    documents: Iterable[str] | None = None,
    max_bytes: int | None = None,
    repo: Repo | None = None,
    revision: str | None = None,
    progress: Progress = silent,
) -> Diagnosis:
    """Find what a tokenizer does badly on a corpus or on `documents`, reading up to `max_bytes`.

    >>> for finding in diagnose("bengali.model", "bengali.txt").findings:
    ...     print(finding.message, finding.cause, finding.fix)
    """
    with needs_extra("train"):
        from montok.evaluation import doctor
        from montok.evaluation.counts.tokens import count_text

    _check_one_text(corpus, documents)
    text = texts.text_in_memory(documents or ()) if corpus is None else texts.text_of(corpus)
    text.max_bytes, codec = max_bytes, open_codec(tokenizer, repo, revision)
    totals, (counts,) = count_text([codec], text.batches(), progress)
    return doctor.examine(doctor.Evidence(codec, totals, counts), codec.file.label, text)


def inspect_vocab(
    tokenizer: TokenizerSpec,
    corpus: CorpusSpec | None = None,
    *,
    lang: str | None = None,
    size: str | None = None,
    html: str | Path | None = None,
    repo: Repo | None = None,
    revision: str | None = None,
    progress: Progress = silent,
) -> VocabReport:
    """Describe a vocabulary, and find its suspicious tokens.

    >>> inspect_vocab("openai-community/gpt2", "english.txt").findings["unused"]

    A `corpus`, read up to `size`, adds the tokens that it never uses or uses in one document.
    `lang` says which script is the vocabulary's own. `html` names a searchable page to write.
    """
    from montok.evaluation import page  # Jinja is slow to import.

    if size is not None and corpus is None:
        raise InputError("--size limits how much of a corpus is read. Give --corpus too.")
    if lang is not None and not is_multilingual(lang):
        lang = code_of_language(lang)
    file = None if html is None else page.page_path(html)
    progress("Opening")
    codec, counts = open_codec(tokenizer, repo, revision), None
    if corpus is not None:
        with needs_extra("train"):
            from montok.evaluation.counts.tokens import count_text

        corpus = as_corpus(corpus)
        reading = Reading(corpus, None if size is None else parse_size(size))
        _, (counts,) = count_text([codec], (b.documents for b in reading), progress)
    report = report_of(codec, lang, str(corpus) if corpus else None, counts)
    if file:
        page.write_vocabulary_page(report, file)
    return report


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | int) else list(given)


def _check_one_text(corpus: object, documents: object) -> None:
    if (corpus is None) == (documents is None):
        raise InputError("Give either a corpus, or documents= for text that is in memory.")
