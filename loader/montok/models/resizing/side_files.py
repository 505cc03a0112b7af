"""Everything in a resized model but the weights: configs, tokenizer, card and extra modules."""

import json
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from montok.formats.extension_record import RECORD_FILE
from montok.formats.transformers_folder import (
    GENERATION_FILE,
    inherited_companions,
    matches_any,
    parse_settings,
)
from montok.models.checkpoint import (
    CONFIG,
    MODULES,
    SMALL_FILES,
    ModelFolder,
    tokenizer_in,
)
from montok.models.config import moves_ids, resized_config, updated, with_default_ids
from montok.models.resizing.request import ResizeRequest
from montok.models.rows import Layout
from montok.models.writing import files_to_copy
from montok.opening.auto_tokenizer import Reloaded, reload_files
from montok.runtime.files import parse_json
from montok.suites.folders import read_settings
from montok.text.scripts import is_script
from montok_cards.model_card import CARD, VocabularyChange, with_change
from montok_manifests.errors import InputError
from montok_manifests.languages import codes_by_name

# These describe how the base was trained, and name local paths.
_TRAINING_LOGS = ("trainer_state.json", "*_results.json", "training_args.json", "args.json")
_LANGUAGE_CODE = "[a-z]{3}_[a-z]{4}"


def side_files(
    model: ModelFolder, names: list[str], request: ResizeRequest, layout: Layout, *, untied: bool
) -> dict[str, bytes]:
    """`names` are in the model's folder. `untied` says that the head has its own weights."""
    record = request.record
    files = files_to_copy(model, (name for name in names if matches_any(name, SMALL_FILES)))
    files = {name: files[name] for name in files if not matches_any(name, _TRAINING_LOGS)}
    for name in [name for name in files if name.endswith(".json") and name != CONFIG]:
        try:
            old = parse_json(files[name], model.path / name)
        except InputError:
            if name == GENERATION_FILE:
                raise
            continue  # A file that is no JSON object holds no settings, and is copied as it is.
        new = updated(old, record, layout, f"{model.label}/{name}")
        if new != old or name == GENERATION_FILE:
            files[name] = json_bytes(new)

    config = with_default_ids(model.config) if moves_ids(record) else model.config
    config = resized_config(config, record, layout, f"{model.label}/{CONFIG}", untied=untied)
    config.pop("tokenizer_class", None)  # tokenizer_config.json names a class that keeps the split.
    for_tokenizer = {**_tokenizer_files(model, request), CONFIG: json_bytes(config)}
    _refuse_lost_split(model, request, for_tokenizer)
    card = with_change(files.get(CARD), _change(model, request, layout))
    return {**files, **for_tokenizer, CARD: card, RECORD_FILE: record.to_bytes()}


def json_bytes(document: Mapping[str, Any]) -> bytes:
    return (json.dumps(document, indent=2) + "\n").encode()


def _tokenizer_files(model: ModelFolder, request: ResizeRequest) -> Mapping[str, bytes]:
    """The new tokenizer. If it was made from a bare file, it gets the model's settings."""
    if not request.record.roles_guessed:
        return request.files
    new, settings = request.new_tokenizer(), read_settings(model.path)
    for token in settings.added_tokens:
        if new.tokenizer.token_to_id(token["content"]) is None:
            raise InputError(
                f"{model.label} adds the token {token['content']!r}, which the extension lacks. "
                "Run `montok extend` on the model, and not on its tokenizer.json alone."
            )
    own = inherited_companions(new, settings)
    return {**own, **request.files} if settings.config is None else {**request.files, **own}


def _refuse_lost_split(model: ModelFolder, request: ResizeRequest, files: dict[str, bytes]) -> None:
    """Refuse a new split that `AutoTokenizer` would ignore, as it does for some types of model.

    Loading transformers takes seconds, so the check is skipped if `extend` has probably made it:
    if the extension's base has this model's name, and the model is not known to impose a split.
    """
    settings = parse_settings(files, request.label)
    same_name = PurePath(request.record.base.label).name == PurePath(model.label).name
    if (same_name and not settings.forces_its_split) or (old := tokenizer_in(model.path)) is None:
        return
    new = request.new_tokenizer()
    if all(old.steps(stage) == new.steps(stage) for stage in ("normalizer", "pre_tokenizer")):
        return
    reloaded = reload_files(files)
    stated = (settings.config or {}).get("tokenizer_class")
    if isinstance(reloaded, Reloaded) and reloaded.class_name not in (stated, "TokenizersBackend"):
        raise InputError(
            f"Beside the {CONFIG} of {model.label}, AutoTokenizer opens the new tokenizer as "
            f"{reloaded.class_name}, and ignores its split. Run `montok extend` on the model "
            "itself, which keeps a split that transformers allows."
        )


def _change(model: ModelFolder, request: ResizeRequest, layout: Layout) -> VocabularyChange:
    """Gather what the card says about this resize."""
    record, classes = request.record, model.config.get("architectures")
    model_class = None
    if (model.path / MODULES).exists():
        model_class = "SentenceTransformer"
    elif classes and isinstance(classes, list) and "auto_map" not in model.config:
        model_class = str(classes[0])
    return VocabularyChange(
        method=record.method,
        base=model.label if model.on_hub else None,
        languages=_languages(request),
        tokens=(record.base.size, record.size),
        rows=(layout.old_rows, layout.rows),
        new_tokens=len(record.tokens),
        ids_moved=moves_ids(record),
        initialisers=request.options.names,
        model_class=model_class,
    )


def _languages(request: ResizeRequest) -> list[str]:
    """The language of `--lang`, or else those in the names of the corpora, as in `hindi.txt`."""
    if re.fullmatch(_LANGUAGE_CODE, stated := request.record.language or ""):
        return [stated]
    source, known = request.summary.get("source"), codes_by_name()
    sources = source if isinstance(source, list) else [source]
    names = " ".join(PurePath(str(each)).name for each in sources).lower()
    codes = re.findall(rf"(?<![a-z])(?=({_LANGUAGE_CODE})(?![a-z]))", names)
    codes += [known[word] for word in re.findall("[a-z]+", names) if word in known]
    # Only a real script tells a language code from a name such as `all_text`.
    return [code for code in dict.fromkeys(codes) if is_script(code[4:])]
