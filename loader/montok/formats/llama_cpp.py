"""Which tokenizers llama.cpp can run exactly, and how to make one that it can.

llama.cpp does not read a split (a pre-tokenizer) from a file. A file names one of the splits that
are built into llama.cpp.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from montok.formats.tokenizer_json import BYTE_PIECES, MARK_SPACES, SPACE, TokenizerFile, bpe_model
from montok.text.pipeline import Pipeline
from montok.text.splits import (
    LONE_DIGIT,
    SPLITS,
    cuts_at_marks,
    patterns_of,
    recognise,
    split_step,
)
from montok_manifests.errors import InputError
from montok_manifests.tokenizer_types import TokenizerType, types_with

RUNTIME = "llama.cpp"
OTHER_WRAPPING = "it puts other tokens around a text than BOS and EOS, which llama.cpp cannot do"

_GPT2, _QWEN35 = SPLITS["gpt2"], SPLITS["qwen35"]
_QWEN2 = replace(_QWEN35, word=r"\p{L}", other=_GPT2.other).pattern
_LLAMA3 = _QWEN2.replace(r"|\p{N}|", r"|\p{N}{1,3}|")

# The key is the patterns that cut the text in turn, and whether the model has `ignore_merges`.
# llama.cpp has more names, but most of those only approximate the split that they stand for.
_SPLIT_NAMES = {
    ((_QWEN35.pattern,), False): "qwen35",
    ((_QWEN35.superword_pattern,), False): "superbpe",
    ((_GPT2.pattern,), False): "gpt-2",
    ((LONE_DIGIT, _GPT2.pattern), False): "smollm",
    ((_QWEN2,), False): "qwen2",
    ((_LLAMA3,), False): "smaug-bpe",
    ((_LLAMA3,), True): "llama-bpe",
}
_PREPEND = {"type": "Prepend", "prepend": SPACE}
BYTES_ONLY = {
    "type": "ByteLevel",
    "add_prefix_space": False,
    "trim_offsets": False,
    "use_regex": False,
}


def check_runtime(runtime: str | None) -> None:
    if runtime not in (None, RUNTIME):
        raise InputError(f"{runtime!r} is not a runtime to train for. Give --for {RUNTIME}.")


def split_name(file: TokenizerFile) -> str | None:
    """llama.cpp's name for the split of a byte-level BPE, or None if it lacks that split."""
    return _SPLIT_NAMES.get((patterns_of(file.steps("pre_tokenizer")), file.ignores_merges))


def adds_space(file: TokenizerFile) -> bool | None:
    """Whether a SentencePiece-style BPE puts a space before the text.

    None if the tokenizer handles spaces in a way that llama.cpp cannot.
    """
    match file.steps("normalizer"), file.steps("pre_tokenizer"):
        case [], [{"type": "Metaspace", "prepend_scheme": "never", "replacement": mark} as step]:
            # llama.cpp does not cut at spaces, which matters only to a token that spans a space.
            spans = step.get("split", True) and any(SPACE in token[1:] for token in file.vocab)
            return False if mark == SPACE and not spans else None
        # Gemma splits at spaces after its normaliser has replaced them all, which does nothing.
        case steps, [] | [{"type": "Split", "pattern": {"String": " "}, "invert": False}]:
            return _PREPEND in steps if steps in ([MARK_SPACES], [_PREPEND, MARK_SPACES]) else None
    return None


def obstacles(file: TokenizerFile) -> Iterator[str]:
    """Yield each reason why llama.cpp would give other ids than the file does."""
    if not file.is_plain_bpe:
        yield f"it is a {file.kind} tokenizer, and llama.cpp is exact only for plain BPE"
        return
    if overlap := _overlap(token["content"] for token in file.added_tokens):
        yield overlap
    normalizers = [step["type"] for step in file.steps("normalizer")]
    if "NFC" in normalizers or (normalizers and file.byte_level):
        yield f"llama.cpp has no {normalizers[0]} normaliser"
    if file.byte_level:
        if not split_name(file):
            yield "none of llama.cpp's splits is known to equal the tokenizer's split"
    elif not file.byte_fallback:
        yield "it has no byte fallback, without which llama.cpp fails on a rare character"
    elif adds_space(file) is None:
        yield "llama.cpp cannot normalise text or mark spaces as the tokenizer does"
    else:
        yield from unmade_tokens(file)
    yield from stripping_tokens(file)
    if any(len(ids) > 1 for ids in file.wrapping_ids):
        yield OTHER_WRAPPING


def stripping_tokens(file: TokenizerFile) -> Iterator[str]:
    for token in file.added_tokens:
        for flag in filter(token.get, ("lstrip", "rstrip", "single_word")):
            yield f"its added token {token['content']!r} has {flag}, which the format cannot state"


def unmade_tokens(file: TokenizerFile) -> Iterator[str]:
    """Find tokens that the merges do not make from the token's own text.

    tiktoken, and llama.cpp for a SentencePiece-style BPE, store no merges, and join any two
    neighbours that form a token. They agree with `tokenizers` only if there is no such token.
    """
    exempt = {*BYTE_PIECES, *(token["content"] for token in file.added_tokens)}
    tokenize = file.exact.model.tokenize
    for token, id in file.vocab.items():
        if token not in exempt and (ids := [piece.id for piece in tokenize(token)]) != [id]:
            text = file.bytes_of(token).decode(errors="replace")
            yield f"its merges make {ids} of {text!a}, which the runtime may take for token {id}"


def _overlap(added: Iterable[str]) -> str | None:
    """Find two added tokens that overlap: `tokenizers` takes the first, llama.cpp the longer."""
    tokens = sorted(added, key=lambda token: len(token.encode()))
    longest = {token[:end]: token for token in tokens for end in range(1, len(token))}
    for first in tokens:
        for start in range(1, len(first)):
            second = longest.get(first[start:], "")
            text = first[:start] + second
            if len(second.encode()) >= len(first.encode()) and not text.startswith(second):
                return f"{text!r} has the added token {first!r}, but {second!r} in llama.cpp"
    return None


def without_nfc(file: TokenizerFile) -> TokenizerFile:
    if kept := [step for step in file.steps("normalizer") if step["type"] != "NFC"]:
        return file.with_steps("normalizer", kept)
    return file.with_step("normalizer", None) if file.steps("normalizer") else file


def nearest(file: TokenizerFile, keep_split: bool = True) -> TokenizerFile:
    """The same vocabulary without NFC, and with Qwen3.5's split if llama.cpp lacks the file's."""
    file = without_nfc(file)
    if not file.byte_level or (keep_split and split_name(file)):
        return file
    known = recognise(file.steps("pre_tokenizer"))
    pattern = _QWEN35.superword_pattern if known and known.superwords else _QWEN35.pattern
    return file.with_steps("pre_tokenizer", [split_step(pattern), BYTES_ONLY]).using_merges()


def pipeline_for(pipeline: Pipeline, row: TokenizerType, byte_fallback: bool) -> Pipeline:
    """Replace the default split and normaliser with ones that llama.cpp implements."""
    if row.model != "BPE":
        possible = types_with(lambda row: row.model == "BPE")
        raise InputError(f"llama.cpp has no exact {row.model}. Choose a type from {possible}.")
    if reason := _overlap(pipeline.reserved_tokens):
        raise InputError(f"{reason}. Give tokens that cannot overlap, such as <a> and <b>.")
    pipeline = replace(pipeline, normalize="none")
    if not row.byte_level:
        if not byte_fallback:
            raise InputError("llama.cpp needs byte fallback. Leave out --no-byte-fallback.")
        return pipeline
    if pipeline.pretokenizer == Pipeline.pretokenizer:
        pipeline = replace(pipeline, pretokenizer="qwen35")
    saved = pipeline.for_superwords() if row.has_transition else pipeline
    if not split_name(TokenizerFile(saved.tokenizer_json(bpe_model({}, [])))):
        raise InputError(
            "llama.cpp has no such split for this type. Leave out --pretokenizer and "
            "--split-digits, or leave out --for."
        )
    return pipeline


def base_for(
    base: TokenizerFile, method: str, join_marks: bool, fixed_pipeline: bool = False
) -> TokenizerFile:
    """Prepare a base tokenizer so that its extension will run in llama.cpp.

    The split changes only with `join_marks`, because the model was trained with the old split.
    With `fixed_pipeline`, transformers allows the model no other split or normaliser (as for
    Qwen2), so the base is only checked.
    """
    if method == "expand":
        raise InputError("llama.cpp matches added tokens in another order. Use --method add.")
    keep_split = not (join_marks and cuts_at_marks(base.steps("pre_tokenizer")))
    start = without_nfc(base) if fixed_pipeline else nearest(base, keep_split)
    if reason := next(obstacles(start), None):
        raise InputError(f"{base.label} cannot run in llama.cpp: {reason}. Leave out --for.")
    if base.byte_level and not join_marks and not split_name(base):
        advice = {
            "swap": f"Give a donor that was trained with --for {RUNTIME}, or leave out --for",
            "trim": "Leave out --for",
        }.get(method, "Add --join-marks to use Qwen3.5's split instead, or leave out --for")
        raise InputError(f"llama.cpp has no split that equals that of {base.label}. {advice}.")
    return base if fixed_pipeline else start


def refuse_defaults(given: dict[str, object]) -> None:
    """Refuse a default split or normaliser that the user asked for by name.

    `pipeline_for` cannot tell such a value from an omitted option, and would silently replace it.
    """
    for option in ("pretokenizer", "normalize"):
        if given.get(option) == getattr(Pipeline, option):
            raise InputError(
                f"llama.cpp does not implement {option} {given[option]}. "
                f"Leave that setting out, and montok chooses one that {RUNTIME} implements."
            )
