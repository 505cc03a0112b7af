"""Why a runtime cannot give a tokenizer's ids, as far as that shows without running it."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from montok.exporting.comparison import edge_cases, first_difference
from montok.formats import llama_cpp
from montok.formats.inexact_tokens import stripping_tokens, unmade_tokens
from montok.formats.tiktoken import pattern_for_tiktoken
from montok.formats.tokenizer_json import TokenizerFile


def in_llama_cpp(file: TokenizerFile, roles: Mapping[str, int]) -> Iterator[str]:
    if reason := llama_cpp.lacks(file):
        yield reason + (_example(file, llama_cpp.nearest(file)) if file.is_plain_bpe else "")
        return
    if file.byte_level and not file.merges:
        yield "it has no merges, without which llama.cpp loads no BPE"
    before, after = file.wrapping_ids
    if before not in ([], [roles.get("bos_token")]) or after not in ([], [roles.get("eos_token")]):
        yield llama_cpp.OTHER_WRAPPING


def in_tiktoken(file: TokenizerFile) -> Iterator[str]:
    """Apart from NFC and BOS, which a subclass of its `Encoding` can add."""
    if not (file.is_plain_bpe and file.byte_level):
        yield "tiktoken runs only byte-level BPE"
        return
    if any(step["type"] != "NFC" for step in file.steps("normalizer")):
        yield "tiktoken has no normaliser" + _example(file, file.with_step("normalizer", None))
    if pattern_for_tiktoken(file) is None:
        yield "tiktoken has one pattern, and none is known to equal its split"
    made = [new for _, _, new in file.merge_ids()]
    if made != sorted(made):
        yield "tiktoken merges in the order of ids, and its merges have another"
    yield from stripping_tokens(file)
    added = sorted(token["content"] for token in file.added_tokens)
    for token, following in pairwise(added):
        if following.startswith(token):
            yield f"tiktoken may find the added token {token!r} in the text {following!r}"
    yield from unmade_tokens(file)


def in_tiktoken_table(file: TokenizerFile) -> Iterator[str]:
    yield from in_tiktoken(file)
    remedy = ". `montok.load_tiktoken` runs a suite's tokenizer in tiktoken as it is"
    if file.steps("normalizer"):
        example = _example(file, file.with_step("normalizer", None))
        yield f"a tiktoken table has no NFC normaliser{example}{remedy}"
    if any(file.wrapping_ids):
        ids = file.exact.encode("").ids
        yield f"tiktoken adds no BOS or EOS, so '' has the ids {ids}, but [] there{remedy}"


def _example(file: TokenizerFile, nearest: TokenizerFile) -> str:
    """`nearest` stands for the runtime, which need not be installed."""
    found = first_difference(file, lambda text: nearest.exact.encode(text).ids, edge_cases(file))
    return f", so {found}" if found else ""
