"""Write a tokenizer as the `tokenizer.*` keys of a GGUF file, and run llama.cpp on that file."""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import filterfalse, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from montok.exporting.comparison import Encode, example
from montok.exporting.converter import add_keys
from montok.exporting.refusal import refuse_inexact
from montok.exporting.source import ROLES, ExportSource
from montok.formats import llama_cpp
from montok.formats.tokenizer_json import BYTE_PIECES, TokenizerFile
from montok.runtime.extras import needs_extra
from montok.runtime.files import read_if_present
from montok.runtime.progress import Progress
from montok.suites.folders import files_in
from montok_cards.front_matter import split_card
from montok_cards.model_card import CARD, without_local_paths
from montok_manifests.errors import InputError, MissingExtraError, ValidationError

_log = logging.getLogger(__name__)

_TOKENIZE = "llama-tokenize"
_CONVERTER = "convert_hf_to_gguf.py"
_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)
# llama.cpp stops generating at these tokens whether or not a key names them.
_KNOWN_STOP_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<|eom_id|>")


def write(
    source: ExportSource, path: Path, converter: Path | None, unchecked: bool, progress: Progress
) -> Encode:
    """Write the file. With llama.cpp's `converter`, it also gets the model's weights."""
    refuse_inexact(source, llama_cpp.RUNTIME, _obstacles)
    label, program = source.file.label, "" if unchecked else _find_tokenize(converter)
    if not (source.entry or source.folder or source.templates):
        _log.warning(
            f"{label} alone does not state its token roles or chat template, so montok chose "
            "the roles by the tokens' names. Give the tokenizer's folder to keep the real ones."
        )
    keys = _vocabulary_keys(source) | _template_keys(source.templates)
    keys["tokenizer.ggml.clean_spaces"] = bool(source.config.get("clean_up_tokenization_spaces"))
    if source.keeps_nfc:
        keys["tokenizer.ggml.normalizer.nfc"] = True
        _log.warning(
            f"transformers always normalises text to NFC for {label}. Releases of llama.cpp "
            "that ignore this setting give the same ids only for text that is already in NFC."
        )
    if converter:
        progress("Converting")
        _write_model(source, converter, keys, path)
    else:
        _write_vocabulary(keys, path)
        if source.has_weights:
            _log.warning("The file holds only the tokenizer. To add the weights, give --llama-cpp.")
    return partial(_tokenize, program, path)


def _obstacles(file: TokenizerFile, source: ExportSource) -> Iterator[str]:
    if source.keeps_nfc:  # No command could remove this NFC, so the GGUF file states it.
        file = llama_cpp.without_nfc(file)
    # The example may show any of the reasons, so the message gives several.
    if reasons := ", and ".join(islice(llama_cpp.obstacles(file), 3)):
        yield reasons + (example(file, llama_cpp.nearest(file)) if file.is_plain_bpe else "")
    if file.byte_level and not file.merges:
        yield "it has no merges, and llama.cpp loads no BPE without merges"
    before, after = file.wrapping_ids
    bos, eos = source.roles.get("bos_token"), source.roles.get("eos_token")
    if before not in ([], [bos]) or after not in ([], [eos]):
        yield llama_cpp.OTHER_WRAPPING


# The keys


def _vocabulary_keys(source: ExportSource) -> dict[str, Any]:
    file, generation = source.file, source.generation
    by_id = {id: token for token, id in file.entries()}
    tokens = [by_id.get(id, f"[PAD{id}]") for id in range(file.size)]
    before, after = file.wrapping_ids
    stops = [id for id in _ids(generation.get("eos_token_id")) if id in by_id]
    roles = _with_stops(source, [id for id in stops if by_id[id] not in _KNOWN_STOP_TOKENS])
    keys: dict[str, Any] = {
        "tokens": tokens,
        "token_type": _token_types(file, by_id),
        "add_bos_token": bool(before),
        "add_eos_token": bool(after),
        **{f"{ROLES[role]}_token_id": id for role, id in roles.items()},
    }
    if suppressed := _ids(generation.get("suppress_tokens")):
        keys["suppress_tokens"] = suppressed
    if file.byte_level:
        merges = [" ".join(merge) for merge in file.merges]
        keys |= {"model": "gpt2", "pre": str(llama_cpp.split_name(file)), "merges": merges}
    else:
        # This model has no merges. Of all neighbours that make a token, it first joins the pair
        # with the best score, so a token's score is minus the rank of the merge that makes it.
        ranks = {"".join(merge): rank for rank, merge in reversed(list(enumerate(file.merges)))}
        scores = [-float(ranks.get(token, 0)) for token in tokens]
        keys |= {"model": "llama", "pre": "default", "scores": scores}
        keys["add_space_prefix"] = bool(llama_cpp.adds_space(file))
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items()}


def _template_keys(templates: Mapping[str, str]) -> dict[str, Any]:
    """Store chat templates by name. The one named `default` has a key without a suffix."""
    named = {re.sub("[^A-Za-z0-9]", "_", name): text for name, text in templates.items()}
    keys = {"tokenizer.chat_template": named.pop("default")} if "default" in named else {}
    keys |= {f"tokenizer.chat_template.{name}": text for name, text in named.items()}
    return keys | ({"tokenizer.chat_templates": sorted(named)} if named else {})


def _ids(setting: object) -> list[int]:
    return [id for id in (setting if isinstance(setting, list) else [setting]) if type(id) is int]


def _with_stops(source: ExportSource, stops: list[int]) -> dict[str, int]:
    """Give each stop token one of the three roles at which llama.cpp ends generation."""
    roles, ending = dict(source.roles), ("eos_token", "eot_token", "eom_token")
    for id in stops:
        if id in map(roles.get, ending):
            continue
        if not (free := [role for role in ending if role not in roles]):
            raise InputError(
                f"{source.file.label} stops generating at the ids {stops}, and a GGUF file can "
                "name only three stop tokens. List fewer as eos_token_id in generation_config.json."
            )
        roles[free[0]] = id
    return roles


def _token_types(file: TokenizerFile, by_id: Mapping[int, str]) -> list[int]:
    types = dict.fromkeys(by_id, _NORMAL)
    types |= {t["id"]: _CONTROL if t["special"] else _USER_DEFINED for t in file.added_tokens}
    if not file.byte_level:
        types |= {file.vocab[piece]: _BYTE for piece in BYTE_PIECES if piece in file.vocab}
        if file.unknown_id is not None and types[file.unknown_id] == _CONTROL:
            types[file.unknown_id] = _UNKNOWN
    return [types.get(id, _UNUSED) for id in range(file.size)]


# llama.cpp's library and programs


def _write_vocabulary(keys: dict[str, Any], path: Path) -> None:
    with needs_extra("export"):
        import gguf

    writer = gguf.GGUFWriter(path, "llama")  # Without weights, any architecture will do.
    add_keys(writer, keys)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def find_converter(clone: str | os.PathLike[str]) -> Path:
    script = Path(os.path.abspath(os.path.expanduser(clone)), _CONVERTER)
    if not os.path.isfile(script):  # noqa: PTH113 (pathlib raises on an overlong name)
        raise InputError(f"{clone} has no {_CONVERTER}. Give --llama-cpp a clone of llama.cpp.")
    return script


def _write_model(source: ExportSource, script: Path, keys: dict[str, Any], path: Path) -> None:
    """Run the converter in a separate process, because it brings its own `gguf` package."""
    if not ((model := source.folder) and source.has_weights):
        raise InputError(
            f"{source.file.label} is not a folder with a model in safetensors files. Give such a "
            "folder, or leave out --llama-cpp to export only the tokenizer."
        )
    if code := files_in(model, ["*.py"]):
        raise InputError(f"The converter might run {model / code[0]}. Move it away first.")
    with needs_extra("models"):
        for module in filterfalse(find_spec, ("torch", "transformers")):
            raise ModuleNotFoundError(name=module)
    driver = Path(__file__).with_name("converter.py")
    # -P keeps the modules beside the driver from hiding the converter's modules.
    command = sys.executable, "-P", driver, script, os.path.abspath(model), "--outfile", path
    card, _ = split_card(without_local_paths(read_if_present(model / CARD) or b""))
    given = json.dumps([keys, card], default=str).encode()  # A card may hold a date.
    _run(f"{_CONVERTER} failed on {model}", command, given)


def _find_tokenize(converter: Path | None) -> str:
    """Look for llama-tokenize in the build folder of the converter's clone, then on the PATH."""
    built = converter and shutil.which(_TOKENIZE, path=converter.parent / "build" / "bin")
    if program := built or shutil.which(_TOKENIZE):
        return program
    raise MissingExtraError(
        f"{_TOKENIZE} is not on the PATH, so montok cannot check that llama.cpp gives the right "
        "ids. Nothing was written. Install llama.cpp, or pass --unchecked to skip the check."
    )


def _tokenize(program: str, gguf: Path, text: str) -> list[int]:
    with TemporaryDirectory() as folder:
        # On Windows the program reads stdin in text mode, which would change line ends.
        prompt = Path(folder, "prompt.txt")
        prompt.write_bytes(text.encode())
        options = "--model", gguf, "--file", prompt, "--ids", "--no-escape", "--log-disable"
        ids: list[int] = json.loads(_run(f"{_TOKENIZE} failed", (program, *options)))
    return ids


def _run(failure: str, command: Sequence[str | Path], stdin: bytes = b"") -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        reason = lines[-1].rstrip(".") if lines else f"exit status {done.returncode}"
        raise ValidationError(f"{failure}: {reason}. Nothing was written. Try a newer llama.cpp.")
    return done.stdout
