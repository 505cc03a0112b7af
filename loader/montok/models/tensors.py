"""Find the tensors that have an entry for each token, from their names and shapes.

Asking transformers would take longer than the rest of a resize, and could need a model's own code.
"""

import re
from dataclasses import dataclass

from montok.models.checkpoint import CONFIG, ModelFolder, TensorInfo
from montok.models.config import OTHER_MEDIA, Config, entries, refuse_non_integer, text_config
from montok.models.rows import Role
from montok_manifests.errors import InputError

_EMBEDDING = (
    "embed_tokens(_per_layer)?|embed_in|embed|embd|embeddings?|word_embeddings?|tok_embeddings"
    "|token_embedding|tokens_embed|shared|wte|w"
)
_HEAD = (
    r"(generator_)?lm_head(\.(?!dense|layer_norm)\w+)?|embed_out|output(_layer|_projection)?|head"
    r"|decoder|predictions|vocab_projector|lm_loss|proj_out|pred_layer\.proj"
)
# model2vec's static models have only `embeddings`, and sometimes `weights` with one for each token.
_NAMES: dict[Role, str] = {
    "input": rf"({_EMBEDDING})\.weight|^embeddings",
    "output": rf"({_HEAD})\.weight",
    "bias": rf"({_HEAD})\.bias|final_logits_bias|^weights",
    "columns": r"predictions\.dense\.weight",
}
_FLOATS = ("F64", "F32", "F16", "BF16")
_QUANTISED = re.compile(r"\.(qweight|qzeros|scales|absmax|SCB|weight_(packed|scale\w*))$|^mapping$")
_IN_A_LAYER = re.compile(r"\.\d+\.")
_USE_IN_MEMORY = "load the model, and call montok.resize_embeddings on it."
_ALWAYS_PER_TOKEN = re.compile(r"(^|\.)(embed_tokens|word_embeddings|wte|lm_head)\.weight$")
_COMPARED_BYTES = 1 << 20


@dataclass(frozen=True)
class VocabTensors:
    """The tensors of a checkpoint that have an entry for each token."""

    rows: int
    roles: dict[TensorInfo, Role]
    """A stored copy of a tied head counts as `input`."""
    tied: bool
    separate_head: bool
    """Whether a head is stored that differs from the embedding, whatever the config says."""


def refuse_quantised(model: ModelFolder) -> None:
    for holder, key in entries(model.config):
        if key in ("quantization_config", "quantization") and holder[key]:
            raise quantised(model.label, f"{CONFIG} has {key}")


def quantised(model: str, evidence: str) -> InputError:
    return InputError(
        f"{model} is quantised ({evidence}), so its rows cannot be changed or trained. "
        "Resize the full-precision model, train it, and quantise the result."
    )


def find_vocab_tensors(model: ModelFolder) -> VocabTensors:
    """Find the embedding, the head and its bias. Refuse a model whose rows cannot be changed."""
    tensors, stated = model.tensors, text_config(model.config).get("vocab_size")
    refuse_non_integer(stated, f"vocab_size in {model.label}/{CONFIG}")
    # A config may leave the size to its class. Other embeddings, such as for audio, are smaller.
    rows = stated or max((each.rows for each in tensors if role_of(each) == "input"), default=0)
    roles = {tensor: role for tensor in tensors if (role := role_of(tensor, rows))}
    for tensor in tensors:
        packed = tensor.dtype not in _FLOATS and tensor in roles
        if packed or _QUANTISED.search(tensor.name) or tensor.dtype.startswith(("F8", "F4", "I8")):
            raise quantised(model.label, f"{tensor.name} is {tensor.dtype}")
    embedding = next((tensor for tensor, role in roles.items() if role == "input"), None)
    others = [tensor for tensor in tensors if tensor not in roles]
    if embedding is None:
        _refuse_other_sizes(model.label, others, rows)
        raise InputError(
            f"{model.label} has no embedding of a known name with the {rows} rows that {CONFIG} "
            f"states. If its embedding has another name, {_USE_IN_MEMORY}"
        )
    if_head = f" If that is its head, {_USE_IN_MEMORY}"
    refuse_others(model.label, model.config, others, rows, if_head)

    heads = [tensor for tensor, role in roles.items() if role == "output"]
    # Older configs omit the flag when it is true, and some checkpoints store a tied head anyway.
    flag = (model.config | text_config(model.config)).get("tie_word_embeddings", True)
    # A class such as BertModel or BertForTokenClassification has no head that predicts tokens.
    headless = embedding.name == "embeddings" or (
        model.is_a("Model|For") and not model.is_a("LM|Generation|PreTraining")
    )
    differing = [head.name for head in heads if not _equal(head, embedding)]
    tied = bool(flag) and not headless and not differing
    roles |= dict.fromkeys(heads if tied else (), "input")
    return VocabTensors(rows, roles, tied, any(not _IN_A_LAYER.search(h) for h in differing))


def role_of(tensor: TensorInfo, rows: int | None = None) -> Role | None:
    """The role that a tensor's name suggests, if its shape fits a vocabulary of `rows` tokens."""
    roles = (role for role, end in _NAMES.items() if re.search(rf"(^|\.)({end})$", tensor.name))
    match next(roles, None), tensor.shape:
        case ("input" | "output" as role, (length, _)):
            return role if rows in (None, length) else None
        case ("bias" as role, (length,) | (1, length)) | ("columns" as role, (_, length)):
            return role if rows in (None, length) else None
    return None


def _equal(*tensors: TensorInfo) -> bool:
    """Whether two tensors have the same bytes. It stops reading at the first difference."""
    one, other = (tensor.mapped_bytes() for tensor in tensors)
    parts = (slice(at, at + _COMPARED_BYTES) for at in range(0, len(one), _COMPARED_BYTES))
    return len(one) == len(other) and all((one[part] == other[part]).all() for part in parts)


def refuse_others(
    model: str, config: Config, others: list[TensorInfo], rows: int, if_head: str = ""
) -> None:
    """Refuse a model if one of the tensors that keep their size is also indexed by token id.

    `if_head` is the advice for a tensor that could be a head with an unknown name.
    """
    _refuse_other_sizes(model, others, rows)
    # Another setting with the same value, such as the context length, may explain such a shape.
    explained = any(
        holder[key] == rows and not re.search("vocab|token|n_words", key)
        for holder, key in entries(config)
    )
    for tensor in others:
        name = tensor.name
        # A layer's weights may have that size by chance, as a multiple of other settings.
        ordinary = _IN_A_LAYER.search(name) and tensor.dtype in _FLOATS and "emb" not in name
        if rows in tensor.shape and not explained and not ordinary:
            advice = if_head if tensor.rows == rows and name.endswith(".weight") else ""
            raise InputError(
                f"{model} has a tensor of the vocabulary's size that montok does not know: {name}. "
                f"That tensor would not fit the new ids, so the model is refused.{advice}"
            )


def _refuse_other_sizes(model: str, others: list[TensorInfo], rows: int) -> None:
    for tensor in others:
        of_text = not (_IN_A_LAYER.search(tensor.name) or OTHER_MEDIA.search(tensor.name))
        if of_text and _ALWAYS_PER_TOKEN.search(tensor.name) and tensor.rows != rows:
            raise InputError(
                f"{model} has a vocabulary of {rows:,} rows, but {tensor.rows:,} in {tensor.name}. "
                "montok resizes only a model whose config, embeddings and head agree in size."
            )
