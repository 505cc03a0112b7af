"""What is exported: a tokenizer with its roles and chat template, and how it was made."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path

from montok.formats.extension_record import RECORD_FILE
from montok.formats.tokenizer_json import TokenizerFile
from montok.formats.transformers_folder import (
    CONFIG_FILE,
    DEFAULT_MAX_LENGTH,
    default_config,
    inherited_companions,
)
from montok.suites.folders import read_extension, read_settings
from montok.suites.lookup import FoundTokenizer
from montok_manifests.manifest import Entry
from montok_manifests.tokenizer_types import TYPES

_ROLES = ("bos_token", "eos_token", "pad_token", "unk_token")


@dataclass(frozen=True)
class ExportSource:
    file: TokenizerFile
    roles: dict[str, str]
    """Keyed as in transformers, such as `eos_token`."""
    chat_template: str | None
    folder: Path | None
    entry: Entry | None

    @property
    def role_ids(self) -> dict[str, int]:
        return {role: self.file.exact.token_to_id(token) for role, token in self.roles.items()}

    def command_that_works(self, byte_level: bool) -> str:
        """One that makes this tokenizer again, in a form that llama.cpp and tiktoken both run."""
        if self.entry:
            name, row = self.entry.name, TYPES[self.entry.name.type]
            type = name.type if row.model == "BPE" and row.byte_level >= byte_level else "bpe"
            words = ["train", "CORPUS", "--lang", name.lang, "--type", type, "--vocab", name.vocab]
            words += ["--balance", "PARALLEL_FOLDER"] * bool(self.entry.settings.get("balance"))
        elif self.folder and (self.folder / RECORD_FILE).is_file():
            record = read_extension(self.folder)
            words = ["extend", record.base.label, "--corpus", "CORPUS", "--add", len(record.tokens)]
            words.append("--join-marks")
        else:
            words = ["train", "CORPUS", "--lang", "LANG"]
        return shlex.join(["montok", *map(str, words), "--for", "llama.cpp", "--out", "DIR"])


def source_of(found: FoundTokenizer) -> ExportSource:
    file = found.file if isinstance(found.file, TokenizerFile) else found.file.converted()
    settings = read_settings(found.folder, found.pretrained)
    id_of = file.tokenizer.token_to_id
    if only_listed := [t for t in settings.added_tokens if id_of(t["content"]) is None]:
        file = file.with_added_tokens(only_listed)
    if found.entry:
        config = default_config(file.tokenizer, DEFAULT_MAX_LENGTH, found.entry.settings)
    else:
        config = json.loads(inherited_companions(file, settings)[CONFIG_FILE])
    tokens = {token for token, _ in file.entries()}
    roles = {r: config[r] for r in _ROLES if isinstance(config.get(r), str) and config[r] in tokens}
    template = config.get("chat_template")
    if isinstance(template, list):
        template = {named["name"]: named["template"] for named in template}.get("default")
    if jinja := settings.templates.get("chat_template.jinja"):
        template = jinja.decode(errors="replace")
    return ExportSource(file, roles, template, found.folder, found.entry)
