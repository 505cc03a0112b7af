"""`montok.choose`. It imports NumPy only when it is called."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from montok.corpus import Corpus, CorpusSpec
from montok.corpus.sample import in_language
from montok.evaluation.choice.results import MOST_PASSES, Model, Recommendation, parse_count
from montok.evaluation.codec import JsonCodec
from montok.evaluation.outputs import short_names
from montok.evaluation.results import DEFAULT_CONTEXT
from montok.formats.tokenizer_json import TokenizerFile
from montok.runtime.extras import needs_extra
from montok.runtime.progress import Progress, silent
from montok.runtime.shell import command_line
from montok.suites.stores import Repo, Store, is_on_hub, with_store
from montok_manifests import scaling
from montok_manifests.errors import InputError, NotFoundError, first_few
from montok_manifests.languages import resolve_language
from montok_manifests.manifest import Entry
from montok_manifests.names import Name, parse_size

DEFAULT_SAMPLE = "2mb"

_MOST_SAMPLE_BYTES = 100 * 10**6
_SMALLEST_VOCAB = 384  # The bytes and the special tokens leave room for a few merges.
_VOCAB_STEP = 128  # GPUs multiply matrices of such sizes fastest.


def choose(
    suite: Repo,
    *,
    lang: str,
    corpus: CorpusSpec,
    parameters: int | float | str,
    tokens: int | float | str | None = None,
    width: int | None = None,
    context: int = DEFAULT_CONTEXT,
    size: str = DEFAULT_SAMPLE,
    revision: str | None = None,
    html: str | Path | None = None,
    progress: Progress = silent,
) -> Recommendation:
    """Choose the tokenizer of a suite to pre-train a model with.

    >>> choose("suite", lang="vie_latn", corpus="text.txt", parameters="300M").choice

    `parameters` leaves out the embeddings. `tokens` is the amount of training. By default it is 20
    for each parameter, but no more than four passes over the corpus. `width` is that of the
    embeddings, by default what is usual for the model's size. The candidates are measured on `size`
    of the corpus. `html` names a report to write.
    """
    with needs_extra("train"):
        from montok.evaluation.choice import measuring, page, reasons, selection
        from montok.evaluation.page import page_path

    lang, planned = resolve_language(lang), _model(parameters, tokens, width, context)
    if (sample_bytes := parse_size(size)) > _MOST_SAMPLE_BYTES:
        raise InputError(f"--size {size} is over 100mb, the limit for text that is held in memory.")
    report = html and page_path(html)
    corpus = in_language(corpus, lang)
    sample = measuring.CorpusSample(corpus, lang, sample_bytes, progress)

    def select_from(store: Store) -> tuple[Model, float, selection.Selection]:
        entries = _offered(store, lang)

        def codec(name: Name) -> JsonCodec:
            progress(f"Measuring {name}")
            return JsonCodec(TokenizerFile(store.read(entries[name].files[0]), str(name)))

        likely = selection.usual_near(list(entries), planned.wanted_vocab)
        corpus_tokens, model = sample.corpus_tokens(codec(likely)), planned
        if tokens is None and MOST_PASSES * corpus_tokens < planned.tokens:
            model = planned._replace(tokens=round(MOST_PASSES * corpus_tokens))
        measure = cache(lambda name: sample.measure(name, codec(name), model))
        selected = selection.select(list(entries), model.wanted_vocab, measure, sample.is_close)
        return model, corpus_tokens, selected

    model, corpus_tokens, selected = with_store(suite, revision, select_from)
    choice = selected.rivals[0].name
    best_vocab = max(round(selected.best_vocab / _VOCAB_STEP) * _VOCAB_STEP, _SMALLEST_VOCAB)

    def recommendation(shown: Mapping[str, str]) -> Recommendation:
        """`shown` says how to write each local path."""
        repo = shown.get(os.fspath(suite), os.fspath(suite))
        warnings, command = list(reasons.text_warnings(planned, model, corpus_tokens)), None
        if scaling.factor_between(choice.vocab, best_vocab) > scaling.SIZE_TOLERANCE:
            text = replace(corpus, sources=[shown.get(path, path) for path in corpus.addresses])
            out = "suite" if is_on_hub(suite) else repo
            command = command_line(_train_command(text, replace(choice, vocab=best_vocab), out))
            warnings.append(reasons.outside_the_suite(best_vocab, choice, command))
        place = f"repo={json.dumps(repo, ensure_ascii=False)}"
        place += f", revision={json.dumps(revision)}" if revision else ""
        return Recommendation(
            choice=choice,
            load=f'montok.load("{choice}", {place})',
            reasons=tuple(reasons.reasons(model, selected)),
            warnings=(*warnings, *reasons.warnings(model, selected)),
            too_close=tuple(filter(None, [*selected.close_rivals, selected.close_size])),
            best_vocab=best_vocab,
            train_command=command,
            **model._asdict(),
            candidates=tuple(selected.candidates),
        )

    if report:  # A page is made to be shared, so it leaves out the user's folders.
        page.write_page(recommendation(short_names([os.fspath(suite), *corpus.addresses])), report)
    return recommendation({})


def _model(parameters: object, tokens: object, width: int | None, context: int) -> Model:
    count = parse_count(parameters, "parameters")
    for flag, value in (("--width", width), ("--context", context)):
        if value is not None and not (isinstance(value, int) and 0 < value <= 10**9):
            raise InputError(f"{flag} cannot be {value!r}. Give a whole number such as 2048.")
    usual_tokens = scaling.TOKENS_PER_PARAMETER * count
    trained = usual_tokens if tokens is None else parse_count(tokens, "tokens")
    return Model(count, trained, width or scaling.usual_width(count), context)


def _offered(store: Store, lang: str) -> dict[Name, Entry]:
    # Only a language without a manifest needs the listing, which takes many requests.
    entries = store.manifest(lang).offered.tokenizers or store.manifests(lang)[0].offered.tokenizers
    if not entries:
        others = [other for other in store.served_languages() if other != lang]
        raise NotFoundError(
            f"{store} has no tokenizer for {lang}. Its other languages are "
            f"{first_few(others, 10) or 'none'}. `montok train` adds a language."
        )
    return {entry.name: entry for entry in entries}


def _train_command(corpus: Corpus, like: Name, out: str) -> Iterator[str]:
    """The words of the command that trains `like`, and reads the corpus with the same options."""
    yield from ("montok", "train", *corpus.addresses, "--lang", like.lang)
    yield from ("--type", like.type, "--vocab", str(like.vocab), "--out", out)
    if like.transition:
        yield from ("--transition", str(like.transition))
    yield from corpus.flags
