"""Make the files that transformers reads, and check that `AutoTokenizer` loads them faithfully."""

import json
from collections.abc import Iterator, Sequence

from montok.extension.base import Base
from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.transformers_folder import (
    JSON_FILE,
    MODEL_CONFIG_FILE,
    SPELLINGS_FILE,
    inherited_companions,
)
from montok.opening.auto_tokenizer import Behaviour, has_transformers, reload_files
from montok.suites.folders import read_files
from montok_manifests.errors import InputError, ValidationError


def checked_files(base: Base, file: TokenizerFile, texts: Sequence[str]) -> dict[str, bytes]:
    """The folder for `file`, by file name. It names the base's class if that class still fits.

    Most classes rebuild their own split and normaliser, so other steps need the generic class.
    """
    same_steps = file.kind == base.file.kind and all(
        file.steps(stage) == base.file.steps(stage)
        for stage in ("normalizer", "pre_tokenizer", "decoder")
    )
    advice = f"Check the tokenizer_config.json of {file.label}"
    if not same_steps:
        advice = (
            f"The tokenizer class of {base.file.label} allows no other split or kind of "
            "vocabulary. Use --method add, without --join-marks or --for"
        )
        if base.settings.forces_its_split and not has_transformers():
            raise InputError(f"{advice}. Nothing was written.")
    choices = [True, False] if same_steps else [False]
    if base.loaded and base.loaded.has_own_methods:
        choices = [True]
    for own_class in choices:
        files = {
            JSON_FILE: file.content,
            **inherited_companions(file, base.settings, own_class=own_class),
            **(read_files(base.folder, [SPELLINGS_FILE]) if base.folder else {}),
        }
        faults = _loading_faults(base, file, files, texts, same_steps)
        if not has_transformers() or not (fault := next(faults, None)):
            return files
    raise ValidationError(f"{fault}. {advice}. Nothing was written.")


def _loading_faults(
    base: Base, file: TokenizerFile, files: dict[str, bytes], texts: Sequence[str], same_steps: bool
) -> Iterator[str]:
    if (config := base.settings.model_config) is not None:  # The model's type may choose the class.
        files = files | {MODEL_CONFIG_FILE: json.dumps(config).encode()}
    reloaded = reload_files(files, texts)
    if isinstance(reloaded, str):
        yield f"AutoTokenizer cannot open the result: {reloaded}"
        return
    expected = (encoding.ids for encoding in file.exact.encode_batch_fast(texts))
    for text, theirs, ours in zip(texts, reloaded.ids, expected, strict=True):
        # Unigram's ties, such as `0 00` and `00 0`, depend on how the scores were parsed.
        if (sorted(theirs) != sorted(ours)) if file.scores else (theirs != ours):
            yield (
                f"AutoTokenizer and tokenizer.json give other ids for {text[:60]!r}, because "
                f"AutoTokenizer opens the result with {reloaded.class_name}"
            )
    if base.loaded:
        for change in _changes(base.loaded.behaviour, reloaded.behaviour, same_steps):
            yield f"In AutoTokenizer, the result has other {change} than the base"


def _changes(old: Behaviour, new: Behaviour, same_steps: bool) -> Iterator[str]:
    """Name what differs. Texts that have new tokens are expected to differ, and are skipped."""
    yield from (name for name, value in old.settings.items() if new.settings[name] != value)
    for text, tokens in old.tokens.items():
        for use, result in old.results[text].items() if new.tokens.get(text) == tokens else ():
            if new.results[text][use] != result and (same_steps or use != "decoding"):
                yield f"{use} for {text[:60]!r}"
