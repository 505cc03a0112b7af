"""Read GPT-2's `vocab.json` with `merges.txt`, and BERT's `vocab.txt`.

These files state no split and no normaliser, so montok supplies those of GPT-2 or BERT. If a
configuration names a tokenizer class, transformers reads the files instead of this module.
"""

import json
import re

from tokenizers import BertWordPieceTokenizer, Tokenizer, decoders, models, pre_tokenizers

from montok.formats.byte_level import BYTE_ALPHABET
from montok.formats.tokenizer_json import TokenizerFile
from montok_manifests.errors import InputError

_MOST_FILLERS = 8
"""fairseq pads a vocabulary to a multiple of 8, with tokens such as `madeupword0000`."""
_SPECIAL = re.compile(r"<\S+>|\[\S+\]")


def from_vocab_and_merges(vocab_json: bytes, merges_txt: bytes, label: str) -> TokenizerFile:
    """Read a byte-level BPE. A token in brackets that no merge makes is taken to be special."""
    lines = (line for line in merges_txt.splitlines() if not line.startswith(b"#version"))
    try:
        vocab = {token: int(str(id)) for token, id in json.loads(vocab_json).items()}
        pairs = (line.split() for line in lines if line.strip())
        merges = [(left.decode(), right.decode()) for left, right in pairs]
        tokenizer = Tokenizer(models.BPE(vocab, merges))
    except Exception as error:  # tokenizers raises nothing more specific.
        raise InputError(
            f"{label} and its merges are not a BPE: {str(error)[:200]}. Download both again."
        ) from None
    if BYTE_ALPHABET[ord(" ")] not in vocab or any(token.endswith("</w>") for token in vocab):
        raise _needs_class(label, "GPT-2's")
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    unmerged = vocab.keys() - map("".join, merges)
    special = sorted(filter(_SPECIAL.fullmatch, unmerged))
    alphabet = set(BYTE_ALPHABET)
    lost = [t for t in unmerged.difference(special) if len(t) > 1 and alphabet.issuperset(t)]
    if len(lost) > _MOST_FILLERS:
        raise InputError(
            f"No merge makes {len(lost):,} tokens of {label}, so its merges were cut short. "
            "Download both files again."
        )
    tokenizer.add_special_tokens(special)
    return TokenizerFile(tokenizer.to_str().encode(), label)


def from_vocab_txt(content: bytes, label: str) -> TokenizerFile:
    """Read a WordPiece with a token on each line. It is uncased if no token has a capital."""
    try:
        vocab = {
            line.decode().rstrip(" \t"): id for id, line in enumerate(content.rstrip().splitlines())
        }
    except UnicodeDecodeError:
        raise InputError(f"{label} is not in UTF-8. Save it as UTF-8.") from None
    if not {"[UNK]", "[CLS]", "[SEP]"} <= vocab.keys():
        raise _needs_class(label, "BERT's")
    if "" in vocab:
        raise InputError(
            f"{label}, line {vocab[''] + 1} is empty, and would move the ids after it. Remove it."
        )
    cased = any(token != token.lower() for token in vocab if not _SPECIAL.fullmatch(token))
    tokenizer = BertWordPieceTokenizer(vocab, lowercase=not cased)
    return TokenizerFile(tokenizer.to_str().encode(), label)


def _needs_class(label: str, kind: str) -> InputError:
    return InputError(
        f"{label} is not a vocabulary like {kind}. If the file belongs to another kind of "
        "tokenizer, give the model's folder, whose tokenizer_config.json says how to read the file."
    )
