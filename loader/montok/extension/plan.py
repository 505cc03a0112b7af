"""Check a request to extend a tokenizer, and open what it names, before any corpus is read."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from montok.corpus import CorpusSpec, as_corpus, find_sources
from montok.corpus.sample import in_language
from montok.corpus.spec import each_of
from montok.extension.base import Base, extendable, pre_tokenizer_prepends
from montok.extension.pipeline import with_split
from montok.formats import llama_cpp
from montok.formats.extension_record import METHODS
from montok.formats.tokenizer_json import TokenizerFile
from montok.opening.lookup import TokenizerSpec, open_tokenizer
from montok.runtime.extras import needs_extra
from montok.suites.stores import Repo
from montok.text.scripts import code_of_language
from montok_manifests.errors import InputError
from montok_manifests.names import parse_size

Clean = Callable[[str], str]

# indic-nlp chooses its normaliser by language, but has just one for each script.
_INDIC_LANGUAGES = {
    "beng": "bn", "deva": "hi", "gujr": "gu", "guru": "pa", "knda": "kn",
    "mlym": "ml", "orya": "or", "taml": "ta", "telu": "te",
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class ExtensionRequest:
    """The options of `montok.extend`."""

    add: int | None = None
    """The number of new tokens. `swap` takes no number."""
    corpus: CorpusSpec | None = None
    donor: "TokenizerSpec | None" = None
    method: str = "add"
    join_marks: bool | None = None
    """Whether words run on through combining marks. By default they do if the text needs that."""
    keep_normalizer: bool = False
    """Keep the base's normaliser even if it deletes marks that the text depends on."""
    runtime: str | None = None
    """`--for`. With `llama.cpp`, the result has a split and a normaliser that it implements."""
    lang: str | None = None
    """A code or an English name. It selects the script, and the files of an `eval` folder."""
    only_script: bool = True
    """Learn tokens only in the language's script, so that other scripts keep their ids."""
    clean: Sequence[str] = ()
    """Any of `nfc`, `nfkc` and `indic`. They change the training text, and not the tokenizer."""
    size: str | None = None
    """How much of the corpus to read, such as `300mb`."""
    min_frequency: int = 2
    eval: Sequence[CorpusSpec] = ()
    """Corpora to score on, one by one. By default, a little of the corpus is held out."""
    repo: Repo | None = None
    revision: str | None = None
    """`repo` and `revision` select the suite in which montok names are looked up."""
    threads: int | None = None

    def __post_init__(self) -> None:
        llama_cpp.check_runtime(self.runtime)
        if self.method == "swap":
            self._check_swap()
            return
        if (self.corpus is None) == (self.donor is None):
            raise InputError("Give either --corpus or --donor, to take the new tokens from.")
        if self.method not in METHODS:
            raise InputError(f"{self.method!r} is not a method. Choose {', '.join(METHODS)}.")
        if self.add is None:
            raise InputError("Say how many new tokens to learn with --add, such as --add 8000.")
        check_positive("--add", self.add)
        check_positive("--min-frequency", self.min_frequency)
        if self.donor is not None and self.size is not None:
            raise InputError("--size limits a corpus, and --donor reads none. Leave out --size.")

    def _check_swap(self) -> None:
        if self.donor is None:
            raise InputError("--method swap needs --donor, the tokenizer whose vocabulary to take.")
        for option in ("add", "corpus", "size", "clean", "join_marks"):
            if getattr(self, option):
                raise InputError(
                    "--method swap takes the donor as it is, so leave out "
                    f"--{option.replace('_', '-')}. Give text to score on with --eval."
                )


class ExtensionPlan:
    """A request that has been checked, with its tokenizers opened and its corpora found."""

    def __init__(self, base: TokenizerSpec, request: ExtensionRequest) -> None:
        self.request, lang = request, request.lang
        self.language = None if lang is None else code_of_language(lang)
        # Without a script here, the text decides. The codes for no single script begin with z.
        self.script = self.language[4:] if self.language and self.language[4] != "z" else None
        clean = [request.clean] if isinstance(request.clean, str) else request.clean
        self.cleaners = {name: _cleaner(name, self.script) for name in clean}
        self.bytes_to_read = None if request.size is None else parse_size(request.size)
        self.corpus = None if request.corpus is None else as_corpus(request.corpus)
        self.sources = find_sources(self.corpus) if self.corpus else []
        self.eval = [in_language(e, lang) if lang else as_corpus(e) for e in each_of(request.eval)]
        for corpus in self.eval:
            find_sources(corpus)  # Refuses a missing file now, even in a dry run.

        suite = request.repo, request.revision
        self.base = Base(open_tokenizer(base, *suite))
        _check_base(self.base, request)
        self.donor: TokenizerFile | None = None
        if request.donor is not None:
            self.donor = extendable(open_tokenizer(request.donor, *suite).json_file())
            if request.method == "swap" and request.runtime:
                self.donor = llama_cpp.base_for(self.donor, request.method, join_marks=False)


def check_positive(option: str, number: object) -> None:
    if not isinstance(number, int) or not 0 < number < 2**31:
        raise InputError(f"{option} cannot be {number!r}. Give a positive whole number.")


def _check_base(base: Base, request: ExtensionRequest) -> None:
    file = base.file
    if base.settings.is_whisper:
        raise InputError(
            f"{file.label} is Whisper's tokenizer. Whisper finds its languages and timestamps by "
            "their place at the end of the vocabulary, and would read new ids as timestamps. "
            "Fine-tune the model with the vocabulary that it has."
        )
    if request.method == "expand" and file.kind != "BPE":
        raise InputError(
            f"{file.label} is a {file.kind} tokenizer, and added tokens would cut its words apart. "
            "Use --method add."
        )
    if request.method == "expand" and pre_tokenizer_prepends(file, "always"):
        raise InputError(
            f"{file.label} puts a space after every added token, so text with one would not "
            "decode correctly. Use --method add."
        )
    if request.method != "swap":
        # If the text is still to decide, refuse only what would fail with marks joined too.
        may_join = request.join_marks is None and base.settings.can_join_marks(file)
        with_split(base, request.method, bool(request.join_marks or may_join), request.runtime)


def _cleaner(name: str, script: str | None) -> Clean:
    if name in ("nfc", "nfkc"):
        return partial(unicodedata.normalize, "NFC" if name == "nfc" else "NFKC")
    if name != "indic":
        raise InputError(f"{name!r} is not a way to clean text. Choose nfc, nfkc or indic.")
    if script not in _INDIC_LANGUAGES:
        raise InputError(
            "--clean indic needs --lang with a language in one of these scripts: "
            f"{', '.join(_INDIC_LANGUAGES)}."
        )
    with needs_extra("indic"):
        from indicnlp.normalize.indic_normalize import IndicNormalizerFactory

    normalize: Clean = IndicNormalizerFactory().get_normalizer(_INDIC_LANGUAGES[script]).normalize
    return normalize
