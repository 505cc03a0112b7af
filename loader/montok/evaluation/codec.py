"""One interface for encoding and decoding with `tokenizers` or `sentencepiece`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from montok.evaluation.results import Segment
from montok.formats.sentencepiece import SentencePieceFile
from montok.formats.tokenizer_json import BYTE_PIECES, SPACE, TokenizerFile, is_library_error
from montok.formats.transformers_folder import MAIN_FILES
from montok.opening.lookup import TokenizerSpec, open_tokenizer
from montok.suites.stores import Repo
from montok.text.characters import as_utf8, graphemes
from montok_manifests.errors import InputError
from montok_manifests.names import parse_name


class Codec(ABC):
    """A tokenizer to measure. It adds no special token, padding, truncation or dropout."""

    file: TokenizerFile | SentencePieceFile
    folder: Path | None = None
    """The folder that holds the tokenizer's settings."""
    normalizers: Sequence[str] = ()
    """The types of the normaliser's steps, in a `tokenizer.json`."""
    lang: str | None = None
    """Known for a tokenizer of a suite."""
    vocab_size: int
    unknown_id: int | None
    fallback_ids: frozenset[int]
    """The byte tokens that take the place of a character without a token."""
    special_ids: frozenset[int]
    added_ids: frozenset[int]
    """Added tokens, including the special ones. A decoder may treat them unlike other tokens."""

    def __init__(self) -> None:
        self.bytes_of = cache(self._bytes_of)
        self.once: Callable[[Callable[[Codec], Any]], Any] = cache(lambda examine: examine(self))
        """`once(f)` is `f(self)`, cached, since one tokenizer may be measured on many texts."""

    @cached_property
    def ids(self) -> Sequence[int]:
        return range(self.vocab_size)

    @cached_property
    def learned(self) -> dict[int, bytes]:
        """The bytes of each token that is not added, special or unknown."""
        others = {*self.added_ids, self.unknown_id}
        return {id: self.bytes_of(id) for id in self.ids if id not in others}

    def segments(self, text: str) -> list[Segment]:
        """Encode a text for a reader. A segment shows what its tokens contain, so losses show."""
        as_utf8(text)  # Refuses a lone surrogate.
        ids = self.encode([text])[0]
        tokens = list(map(self.bytes_of, ids))
        joined = b"".join(tokens)
        # A stray byte becomes one "?", which keeps every offset as it is.
        readable = joined.decode(errors="surrogateescape").encode(errors="replace").decode()
        edges = set(accumulate(len(grapheme.encode()) for grapheme in graphemes(readable)))
        found, first, start = [], 0, 0
        for last, end in enumerate(accumulate(map(len, tokens)), 1):
            if end in edges or last == len(ids):
                group = tuple(ids[first:last])
                shown = joined[start:end].decode(errors="backslashreplace")
                found.append(Segment(shown, group, self.unknown_id in group))
                first, start = last, end
        return found

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...

    @abstractmethod
    def decode(self, encoded: Sequence[list[int]]) -> list[str]: ...

    @abstractmethod
    def normalize(self, text: str) -> str: ...

    @abstractmethod
    def pretokens(self, text: str) -> list[str]:
        """The normalised text, cut at each boundary that no token can cross."""

    @abstractmethod
    def _bytes_of(self, id: int) -> bytes:
        """The UTF-8 that a token stands for, which may be only part of a character."""


def open_codec(spec: TokenizerSpec, repo: Repo | None = None, revision: str | None = None) -> Codec:
    found = open_tokenizer(spec, repo, revision)
    file = found.file
    codec = JsonCodec(file) if isinstance(file, TokenizerFile) else ModelCodec(file)
    codec.folder = found.folder
    path = Path(file.label)
    with suppress(InputError):  # In a suite, the file or its folder has the tokenizer's name.
        codec.lang = parse_name(path.parent.name if path.name in MAIN_FILES else path.stem).lang
    return codec


class JsonCodec(Codec):
    """The codec of a `tokenizer.json`."""

    file: TokenizerFile

    def __init__(self, file: TokenizerFile) -> None:
        super().__init__()
        self.file, self.tokenizer = file, file.exact
        self.vocab_size = self.tokenizer.get_vocab_size()
        self.unknown_id = file.unknown_id
        self.normalizers = [step["type"] for step in file.steps("normalizer")]
        ids = map(self.tokenizer.token_to_id, BYTE_PIECES if file.byte_fallback else ())
        self.fallback_ids = frozenset(id for id in ids if id is not None)
        added = self.tokenizer.get_added_tokens_decoder()
        self.special_ids = frozenset(id for id, token in added.items() if token.special)
        self.added_ids = frozenset(added)

    @cached_property
    def ids(self) -> Sequence[int]:
        return sorted(set(self.tokenizer.get_vocab().values()))  # They may leave gaps.

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        try:
            encodings = self.tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        except BaseException as error:
            if not is_library_error(error):
                raise
            raise InputError(
                f"{self.file.label} cannot encode this text: {error}. A tokenizer needs an "
                "unknown token or byte fallback to encode characters that it lacks."
            ) from None
        return [encoding.ids for encoding in encodings]

    def decode(self, encoded: Sequence[list[int]]) -> list[str]:
        return list(self.tokenizer.decode_batch(encoded, skip_special_tokens=False))

    def normalize(self, text: str) -> str:
        normalizer = self.tokenizer.normalizer
        return str(normalizer.normalize_str(text)) if normalizer else text

    def pretokens(self, text: str) -> list[str]:
        text, split = self.normalize(text), self.tokenizer.pre_tokenizer
        if not split:
            return [text]
        return [text[start:end] for _, (start, end) in split.pre_tokenize_str(text)]

    def _bytes_of(self, id: int) -> bytes:
        token: str = self.tokenizer.id_to_token(id) or ""
        if id in self.fallback_ids:
            return bytes.fromhex(token[3:5])  # As in <0x41>.
        # These models mark a word's edge, and drop the space that stood there.
        prefix, suffix = self.file.prefix, self.file.suffix
        starts_word = self.file.kind == "WordLevel" or not token.startswith(prefix)
        before = b" " if starts_word else b""
        if id in self.added_ids:
            return before + token.encode()
        after = b" " if suffix and token.endswith(suffix) else b""
        return before + self.file.bytes_of(token.removeprefix(prefix).removesuffix(suffix)) + after


class ModelCodec(Codec):
    """The codec of a SentencePiece `.model`."""

    file: SentencePieceFile

    def __init__(self, file: SentencePieceFile) -> None:
        super().__init__()
        self.file, self.processor = file, file.processor
        self.vocab_size = self.processor.GetPieceSize()
        self.unknown_id = self.processor.unk_id()
        self.fallback_ids = frozenset(filter(self.processor.IsByte, range(self.vocab_size)))
        self.special_ids = frozenset(filter(self.processor.IsControl, range(self.vocab_size)))
        self.added_ids = self.special_ids.union(map(self.processor.PieceToId, file.symbols))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        return list(self.processor.Encode(list(texts)))

    def decode(self, encoded: Sequence[list[int]]) -> list[str]:
        # sentencepiece infers a batch's type from its first item, which must not be empty.
        return list(self.processor.Decode([[0], *encoded])[1:])

    def normalize(self, text: str) -> str:
        return str(self.processor.Normalize(text)).replace(SPACE, " ")

    def pretokens(self, text: str) -> list[str]:
        return [self.normalize(text)]

    def _bytes_of(self, id: int) -> bytes:
        piece: str = self.processor.IdToPiece(id)
        if id in self.fallback_ids:
            return bytes.fromhex(piece[3:5])
        return piece.replace(SPACE, " ").encode()
