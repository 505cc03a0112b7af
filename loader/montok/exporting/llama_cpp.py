"""Writing a GGUF file, and running llama.cpp's own programs on it."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import filterfalse
from pathlib import Path

from montok.exporting.comparison import Encode
from montok.formats.gguf import Keys
from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError, ValidationError

TOKENIZE = "llama-tokenize"

_CONVERTER = "convert_hf_to_gguf.py"


def write_vocabulary(keys: Keys, path: Path) -> None:
    with needs_extra("export"):
        import gguf

    from montok.exporting.converter import add_keys

    writer = gguf.GGUFWriter(path, "llama")  # Without weights, any architecture will do.
    add_keys(writer, keys)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def find_converter(source: str | os.PathLike[str]) -> Path:
    script = Path(os.path.abspath(os.path.expanduser(source)), _CONVERTER)
    if not os.path.isfile(script):  # noqa: PTH113 (pathlib raises on an overlong name)
        raise InputError(f"{source} has no {_CONVERTER}. Give --llama-cpp a clone of llama.cpp.")
    return script


def convert_model(script: Path, model: Path, keys: Keys, path: Path) -> None:
    """In a process of its own: the converter brings its own `gguf` package."""
    with needs_extra("models"):
        for module in filterfalse(find_spec, ("torch", "transformers")):
            raise ModuleNotFoundError(name=module)
    driver = Path(__file__).with_name("converter.py")
    # -P keeps the driver's neighbours from hiding the converter's modules.
    command = sys.executable, "-P", driver, script, os.path.abspath(model), "--outfile", path
    _run(f"{_CONVERTER} failed on {model}", command, json.dumps(keys).encode())


def find_tokenize(converter: Path | None) -> str | None:
    """In the clone's build, or else on the PATH."""
    built = converter and shutil.which(TOKENIZE, path=converter.parent / "build" / "bin")
    return built or shutil.which(TOKENIZE)


def encoder(program: str, path: Path) -> Encode:
    def encode(text: str) -> list[int]:
        command = program, "--model", path, "--stdin", "--ids", "--no-escape", "--log-disable"
        ids: list[int] = json.loads(_run(f"{TOKENIZE} failed", command, text.encode()))
        return ids

    return encode


def _run(failure: str, command: Sequence[str | Path], stdin: bytes) -> bytes:
    done = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        reason = lines[-1].rstrip(".") if lines else f"exit status {done.returncode}"
        raise ValidationError(f"{failure}: {reason}. Nothing was written. Try a newer llama.cpp.")
    return done.stdout
