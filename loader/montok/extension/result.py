"""What `montok.extend` returns."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from montok.extension.record import RECORD_FILE, Extension
from montok.files import output_folder, read_if_present, write_together
from montok_manifests.errors import InputError

SUMMARY_FILE = "summary.json"

# Left by another tokenizer, these would override parts of ours.
_OVERRIDING_FILES = (
    "added_tokens.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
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
            SUMMARY_FILE: summary.encode(),
            RECORD_FILE: self.record.to_bytes(),
        }
        folder = output_folder(out)
        stale = [name for name in _OVERRIDING_FILES if name not in files]
        for name, content in (files | dict.fromkeys(stale)).items():
            if not overwrite and read_if_present(folder / name) not in (None, content):
                raise InputError(
                    f"{folder / name} exists already. Choose another --out, or pass --overwrite."
                )
        write_together(folder, files, remove=stale)
        return folder
