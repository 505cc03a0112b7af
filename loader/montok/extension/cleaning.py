"""Opt-in cleaning of the training text. It never becomes part of the tokenizer."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import partial, reduce

from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError

Clean = Callable[[str], str]

# indic-nlp chooses its normaliser by language, but has one for each script.
_INDIC_LANGUAGES = {
    "beng": "bn",
    "deva": "hi",
    "gujr": "gu",
    "guru": "pa",
    "knda": "kn",
    "mlym": "ml",
    "orya": "or",
    "taml": "ta",
    "telu": "te",
}


def cleaner(steps: Sequence[str], script: str | None) -> Clean:
    """The steps, in the order given."""
    functions = [_step(step, script) for step in steps]
    return lambda text: reduce(lambda text, function: function(text), functions, text)


def _step(name: str, script: str | None) -> Clean:
    if name == "nfc":
        return partial(unicodedata.normalize, "NFC")
    if name == "nfkc":
        return partial(unicodedata.normalize, "NFKC")
    if name != "indic":
        raise InputError(f"{name!r} is not a way to clean text. Choose nfc, nfkc or indic.")
    if script not in _INDIC_LANGUAGES:
        raise InputError(
            "--clean indic needs --lang with a language in one of these scripts: "
            f"{', '.join(_INDIC_LANGUAGES)}."
        )
    with needs_extra("indic"):
        from indicnlp.normalize.indic_normalize import (  # type: ignore[import-untyped,import-not-found,unused-ignore]
            IndicNormalizerFactory,
        )

    normalize: Clean = IndicNormalizerFactory().get_normalizer(_INDIC_LANGUAGES[script]).normalize
    return normalize
