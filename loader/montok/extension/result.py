"""What `montok.extend` returns."""

import glob
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from montok.extension.companions import TOKENIZER_FILES
from montok.formats.extension_record import RECORD_FILE, Extension
from montok.runtime.files import output_folder, write_together
from montok_manifests.errors import InputError

SUMMARY_FILE = "summary.json"

# What we write, and what would override parts of it if another tokenizer left it there.
_FILES = (*TOKENIZER_FILES, SUMMARY_FILE, RECORD_FILE)
_WEIGHTS = (
    *("*.safetensors", "*model*.bin", "*.pt", "*.pth", "*.ckpt"),
    *("*.gguf", "*.onnx", "*.h5", "*.msgpack"),
)


@dataclass(frozen=True)
class Extended:
    tokenizer: Tokenizer = field(repr=False)
    record: Extension = field(repr=False)
    summary: Mapping[str, Any]
    """The content of `summary.json`."""
    tokenizer_files: Mapping[str, bytes] = field(repr=False)
    """What transformers reads, by file name: `tokenizer.json`, its config and chat templates."""

    def save(self, out: str | Path, *, overwrite: bool = False) -> Path:
        """Write a Hugging Face tokenizer folder with the record and the summary, and return it."""
        summary = json.dumps(self.summary, indent=2, ensure_ascii=False) + "\n"
        files = {
            **self.tokenizer_files,
            SUMMARY_FILE: summary.encode(errors="backslashreplace"),
            RECORD_FILE: self.record.to_bytes(),
        }
        folder = output_folder(out)
        check_free(folder, overwrite)
        stale = [name for name in _files_in(folder) if name not in files]
        write_together(folder, files, remove=stale)
        return folder


def check_free(folder: Path, overwrite: bool) -> None:
    if weights := _files_in(folder, _WEIGHTS):
        raise InputError(
            f"{folder} holds a model's weights ({weights[0]}), which would not fit the new "
            "tokenizer. Choose another --out, and then run `montok resize`."
        )
    if not overwrite and (taken := _files_in(folder)):
        raise InputError(
            f"{folder / taken[0]} exists already. Choose another --out, or pass --overwrite."
        )


def _files_in(folder: Path, patterns: Sequence[str] = _FILES) -> list[str]:
    return [name for pattern in patterns for name in sorted(glob.glob(pattern, root_dir=folder))]
