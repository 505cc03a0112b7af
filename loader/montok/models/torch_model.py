"""Choose a device, and load a whole model on it, from safetensors and without remote code."""

import gc
import inspect
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from safetensors import safe_open

from montok.models.checkpoint import ModelFolder, TensorInfo
from montok.runtime.extras import needs_extra
from montok_manifests.errors import InputError, MontokError, first_line

STORED_DTYPES = {"F64": torch.double, "F32": torch.float, "F16": torch.half, "BF16": torch.bfloat16}

_TIMED_TOKENS = 8


@contextmanager
def on_device(name: str) -> Iterator[torch.device]:
    """Compute without gradients on `auto`, `cpu`, `cuda`, `cuda:N` or `mps`."""
    device = choose_device(str(name))
    gc.collect()  # Release any model that was loaded before, so that two never share the memory.
    if device.type != "cpu":
        getattr(torch, device.type).empty_cache()
    try:
        with torch.no_grad():
            yield device
    except RuntimeError as error:  # Only CUDA has an exception class for running out of memory.
        if not re.search("out of memory|can't allocate memory", str(error)):
            raise
        raise MontokError(
            f"Out of memory on {device}. Free some, or choose another --device. "
            "To use less, pass --dtype bfloat16 or a smaller --window."
        ) from None


def choose_device(name: str) -> torch.device:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise InputError(f"{name!r} is not a device. Choose auto, cpu, cuda, cuda:N or mps.")
    if name == "cpu":
        return torch.device(name)
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = ["cuda"] * bool(gpus) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    if name not in ("auto", *present, *(f"cuda:{number}" for number in range(gpus))):
        raise InputError(
            f"torch {torch.__version__} finds no {name} device here. "
            "Pass --device auto, or install a build of torch for your GPU."
        )
    return torch.device(present[0] if name == "auto" else name)


def read_tensor(stored: TensorInfo) -> torch.Tensor:
    with safe_open(stored.path, framework="pt") as shard:
        tensor: torch.Tensor = shard.get_tensor(stored.name)
    return tensor


def stored_bytes(values: torch.Tensor, stored: TensorInfo) -> memoryview:
    """The bytes of `values` in the dtype of the `stored` tensor."""
    flat = values.cpu().to(STORED_DTYPES[stored.dtype]).contiguous().flatten()
    return flat.view(torch.uint8).numpy().data


def load_model(folder: ModelFolder, auto_class: str, dtype: str, device: torch.device) -> Any:
    _ = folder.shards  # Downloads the weights, and refuses pickles and paths outside the folder.
    with needs_extra("models"):
        import transformers

    try:
        with _quietly(transformers.logging):
            model, report = getattr(transformers, auto_class).from_pretrained(
                folder.path,
                dtype=getattr(torch, dtype),
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
    except MemoryError:
        raise
    except Exception as error:  # A model can fail to load in any way that its class can.
        raise InputError(
            f"{folder.label} does not load with {auto_class}: {first_line(error)}. Give a model of "
            f"that kind that transformers {transformers.__version__} knows without remote code."
        ) from None
    # transformers would fill missing weights with random numbers. We never use a pooler's output.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(
            f"{folder.label} lacks {missing[0]}, which {type(model).__name__} needs. "
            "Give a checkpoint of the whole model."
        )
    return model.to(device).eval()


def load_causal(folder: ModelFolder, dtype: str, device: torch.device) -> Any:
    """Load a causal language model. One that can also read images will be given text alone."""
    sees_images = "vision_config" in folder.config and folder.is_a("ForConditionalGeneration")
    auto_class = "AutoModelForImageTextToText" if sees_images else "AutoModelForCausalLM"
    model = load_model(folder, auto_class, dtype, device)
    # transformers gives BERT a causal head too, but BERT still attends to later tokens.
    probe = torch.tensor([[2, 0], [2, 1]], device=device)
    first, second = (model(input_ids=ids[None], use_cache=False).logits[0, 0] for ids in probe)
    rounding = max(1e-4, 8 * torch.finfo(model.dtype).eps)
    if (first - second).abs().max() > rounding * first.abs().max():
        raise InputError(f"{folder.label} can see the tokens ahead. Give a causal language model.")
    return model


def summed_loss(model: Any, batch: Sequence[tuple[Sequence[int], int]]) -> float:
    """The loss in nats. An item has ids and how many of the last count. The first is longest."""
    longest, _ = batch[0]
    # Padding follows the text, where a causal model cannot see it, and so needs no mask.
    ids = torch.full((len(batch), len(longest)), longest[0])
    targets = torch.full_like(ids, -100)
    for row, (content, scored) in enumerate(batch):
        ids[row, : len(content)] = torch.tensor(content)
        wanted = slice(len(content) - scored, len(content))
        targets[row, wanted] = ids[row, wanted]
    kept = len(longest) - min(len(content) - scored for content, scored in batch)
    can_skip_logits = "logits_to_keep" in inspect.signature(model.forward).parameters
    options = {"logits_to_keep": kept} if can_skip_logits else {}
    output = model(input_ids=ids[:, :-1].to(model.device), use_cache=False, **options)
    logits, targets = output.logits[:, -kept:], targets[:, -kept:].to(model.device)
    losses = torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
    )
    return losses.cpu().double().sum().item()


def tokens_per_second(model: Any, start: int, most: int) -> float:
    """The speed of greedy generation for one text. `most` is the model's context length."""
    from transformers import GenerationConfig

    ids, count = torch.tensor([[start]], device=model.device), min(_TIMED_TOKENS, most - 1)
    settings = GenerationConfig(
        min_new_tokens=count, max_new_tokens=count, do_sample=False, pad_token_id=start
    )
    began = time.perf_counter()
    model.generate(ids, settings, attention_mask=torch.ones_like(ids)).tolist()
    return count / (time.perf_counter() - began)


@contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
