"""What a user says about a corpus."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from montok_manifests.errors import InputError

MAX_DOCUMENT_BYTES = 128 * 10**6
"""A document is held in memory whole."""

Address = str | os.PathLike[str]


@dataclass(frozen=True)
class Corpus:
    sources: Address | Sequence[Address]
    """Files, folders, globs and `hf://datasets/...` addresses, read in this order."""
    _: KW_ONLY
    text_field: str = "text"
    encoding: str = "utf-8"
    quotes: bool = True
    """False if `"` is an ordinary character in CSV and TSV files."""
    config: str | None = None
    split: str | None = None
    """With `config`, selects from a Hub dataset. The default is `train`."""

    def __post_init__(self) -> None:
        if not self.addresses or not all(self.addresses):
            raise InputError("The corpus has no name. Give a file, a folder or a Hub dataset.")
        try:
            "".encode(self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"{self.encoding!r} is not a text encoding. Give a name that Python knows, "
                "such as utf-16, cp1251 or gb18030."
            ) from None

    @property
    def addresses(self) -> tuple[str, ...]:
        if isinstance(self.sources, str | os.PathLike):
            return (os.fspath(self.sources),)
        return tuple(os.fspath(source) for source in self.sources)

    def __str__(self) -> str:
        first, *others = self.addresses
        return f"{first} (and {len(others)} more)" if others else first
