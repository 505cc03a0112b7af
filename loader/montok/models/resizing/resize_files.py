"""Resize a checkpoint on disk without loading the model, and update its other files to match."""

import json
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from montok.formats.extension_record import RECORD_FILE
from montok.formats.transformers_folder import (
    GENERATION_FILE,
    TOKENIZER_FILES,
    inherited_companions,
    matches_any,
    parse_settings,
)
from montok.models.checkpoint import (
    CONFIG,
    INDEX,
    MODULES,
    SMALL_FILES,
    TRAINABLE_FILE,
    ModelFolder,
    TensorInfo,
    fingerprint_of,
    open_model,
    tokenizer_in,
)
from montok.models.config import moves_ids, resized_config, updated, with_default_ids
from montok.models.resizing.options import Initialisation
from montok.models.resizing.request import ExtensionSpec, ResizeRequest
from montok.models.rows import Layout, Role
from montok.models.tensors import find_vocab_tensors, refuse_quantised
from montok.models.writing import FreshRows, files_to_copy, vacant_folder, write_model
from montok.opening.auto_tokenizer import Reloaded, reload_files
from montok.runtime.extras import needs_extra
from montok.runtime.files import parse_json, staged
from montok.runtime.progress import Progress, silent
from montok.suites.folders import read_settings
from montok.text.scripts import is_script
from montok_cards.model_card import CARD, VocabularyChange, with_change
from montok_manifests.errors import InputError
from montok_manifests.languages import codes_by_name

# These files are not copied, and not reported as left behind either.
_DROPPED = (
    *(*TOKENIZER_FILES, "unigram.json", ".*", "*.index.json", "additional_chat_templates"),
    TRAINABLE_FILE,
)
# These describe how the base was trained, and name local paths.
_TRAINING_LOGS = ("trainer_state.json", "*_results.json", "training_args.json", "args.json")
_LANGUAGE_CODE = "[a-z]{3}_[a-z]{4}"


@dataclass(frozen=True)
class Resized:
    """What `resize_checkpoint` wrote, or in a dry run would write."""

    folder: Path
    new_tokens: int
    removed_tokens: int
    old_rows: int
    rows: int
    tied: bool
    tensors: dict[str, str]
    """The initialiser of each tensor that has a row for each token."""
    left_behind: tuple[str, ...]
    """Files that are not copied, such as weights in other formats and an optimiser's state."""
    size: int
    """The size of all shards, in bytes."""
    old_size: int
    can_warm: bool
    """Whether `warm` can train the new rows. An encoder must have kept all of its old tokens."""


def resize_checkpoint(
    model_path: str | os.PathLike[str],
    extension: ExtensionSpec,
    out: str | Path,
    init: str = "mean",
    device: str = "auto",
    *,
    pad_to_multiple_of: int | None = None,
    link: bool = False,
    dry_run: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Resized:
    """Write a model, from a folder or the Hub, with a row for each token of `extension`.

    `extension` is what `montok.extend` or `montok.trim` returned, or the folder that it was saved
    to. `options` are the other fields of `Initialisation`. With `link`, unchanged shards are hard
    links, which take no room, but saving over one later would change the source too. The rows of
    new tokens need training.
    """
    request = ResizeRequest(extension, Initialisation(init, **options), device, progress)
    model = open_model(model_path)
    folder = vacant_folder(out, model.path)
    refuse_quantised(model)
    own = tokenizer_in(model.path)
    vocabulary = own.fingerprint if own else fingerprint_of(model_path)
    request.check_model(model.label, model.config, vocabulary)  # Before any weights are downloaded.
    tensors = find_vocab_tensors(model)
    layout = request.layout_for(
        model.label, tensors.rows, pad_to_multiple_of, tied=tensors.tied, verified=bool(vocabulary)
    )
    roles, growth = tensors.roles, layout.growth(tensor.size for tensor in tensors.roles)
    names = sorted(p.name for p in model.path.iterdir() if not matches_any(p.name, _DROPPED))
    files = _side_files(model, names, request, layout, untied=tensors.separate_head)
    if model.index is not None:
        stated = model.index.get("metadata")
        totals = dict(stated) if isinstance(stated, dict) else {}
        totals["total_size"] = sum(tensor.size for tensor in model.tensors) + growth
        if isinstance(totals.get("total_parameters"), int):  # This total leaves buffers out.
            totals["total_parameters"] += layout.growth(math.prod(each.shape) for each in roles)
        files[INDEX] = _json_bytes(model.index | {"metadata": totals})

    if not dry_run:
        # The config arrives last, because nothing loads a folder without one.
        with staged(folder, last=[CONFIG], exclusive=True) as staging:
            fresh = _fresh_bytes(request, layout, roles)
            write_model(model, fresh, layout, files, staging, progress, link)
    elif device not in ("auto", "cpu"):  # Those always exist, and torch imports slowly.
        with needs_extra("models"):
            from montok.models.torch_model import choose_device

        choose_device(str(device))

    shards = {shard.path.name: shard.size for shard in model.shards}
    written = {*shards, *(name.partition("/")[0] for name in files)}
    is_static = any(tensor.name == "embeddings" for tensor in roles)  # model2vec's layout.
    predicts_tokens = model.is_a("CausalLM|LMHead|MaskedLM")
    return Resized(
        folder=folder,
        new_tokens=len(request.record.tokens),
        removed_tokens=request.record.id_map.count(None),
        old_rows=layout.old_rows,
        rows=layout.rows,
        tied=tensors.tied,
        tensors={tensor.name: request.options.name_for(role) for tensor, role in roles.items()},
        left_behind=tuple(name for name in names if name not in written),
        size=sum(shards.values()) + growth,
        old_size=sum(shards.values()),
        can_warm=not is_static and (predicts_tokens or None not in request.record.id_map),
    )


def _fresh_bytes(
    request: ResizeRequest, layout: Layout, roles: Mapping[TensorInfo, Role]
) -> FreshRows:
    if not layout.fresh:  # A trim needs no torch.
        return dict.fromkeys(roles, memoryview(b""))
    request.progress("Initialising rows")
    with needs_extra("models"):
        from montok.models.resizing.initialisers import fresh_rows
        from montok.models.torch_model import read_tensor, stored_bytes

    fresh = fresh_rows(request, layout, ((read_tensor(each), roles[each]) for each in roles))
    return {tensor: stored_bytes(rows, tensor) for tensor, rows in zip(roles, fresh, strict=True)}


def _side_files(
    model: ModelFolder, names: list[str], request: ResizeRequest, layout: Layout, *, untied: bool
) -> dict[str, bytes]:
    """Everything but the weights: the configs, the tokenizer, the card and any extra modules.

    `names` are in the model's folder. `untied` says that the head has its own weights.
    """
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
            files[name] = _json_bytes(new)

    config = with_default_ids(model.config) if moves_ids(record) else model.config
    config = resized_config(config, record, layout, f"{model.label}/{CONFIG}", untied=untied)
    config.pop("tokenizer_class", None)  # tokenizer_config.json names a class that keeps the split.
    for_tokenizer = {**_tokenizer_files(model, request), CONFIG: _json_bytes(config)}
    _refuse_lost_split(model, request, for_tokenizer)
    card = with_change(files.get(CARD), _change(model, request, layout))
    return {**files, **for_tokenizer, CARD: card, RECORD_FILE: record.to_bytes()}


def _json_bytes(document: Mapping[str, Any]) -> bytes:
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
