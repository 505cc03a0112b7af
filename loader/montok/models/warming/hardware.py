"""Where training runs: the device, the dtype and any other processes, and how much they can do."""

import logging
import math
import os
import timeit
from dataclasses import dataclass
from typing import TypeVar

import psutil
import torch

from montok.models.checkpoint import ModelFolder
from montok.models.torch_model import STORED_DTYPES, choose_device
from montok.models.warming.options import CPU_BATCH, LARGEST_GPU_BATCH, WarmOptions
from montok.runtime.workers import cgroup_limits
from montok_manifests.errors import InputError

log = logging.getLogger(__name__)

_ADDS, _TOKENS_PER_ROW = (8000, 4000, 2000, 1000, 500), 20
"""`adapt` adds the first of these for which the budget has so many tokens to each new row."""
_FEWEST_STEPS = 200
_OPERATIONS_PER_PARAMETER = 12
"""A token takes four. The rest stands for all that is not training, or not a matrix product."""

Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: str
    rank: int = 0
    processes: int = 1

    def average(self, tensor: torch.Tensor) -> None:
        """Replace the tensor's values with their mean over all processes."""
        if self.processes > 1:
            from accelerate.utils import reduce

            tensor.copy_(reduce(tensor, "sum") / self.processes)

    def broadcast(self, tensor: torch.Tensor) -> None:
        """Replace the tensor's values with those that it has in the first process."""
        if self.processes > 1:
            from accelerate.utils import broadcast

            tensor.copy_(broadcast(tensor.to(self.device).contiguous()))

    def agreed(self, number: Number) -> Number:
        """The value that `number` has in the first process, so that all processes act alike."""
        tensor = torch.tensor(number)
        self.broadcast(tensor)
        return type(number)(tensor)


def choose_hardware(model: ModelFolder, options: WarmOptions) -> Hardware:
    """Refuses a model whose weights do not fit in the device's free memory."""
    device, rank, processes = choose_device(options.device), 0, 1
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        from accelerate import PartialState

        state = PartialState(cpu=device.type != "cuda")
        rank, processes = state.process_index, state.num_processes
        # Processes cannot share tensors on MPS, and accelerate's own name for the CPU is cpu:0.
        device = state.device if state.device.type == "cuda" else torch.device("cpu")
    dtype = fastest_dtype(model, device) if options.dtype == "auto" else options.dtype
    needed = getattr(torch, dtype).itemsize * _parameters(model)
    if needed > (free := free_memory(device)):
        raise InputError(
            f"The weights of {model.label} take {needed / 1e9:,.1f} GB in {dtype}, and {device} "
            f"has {free / 1e9:,.1f} GB free. Pass --dtype bfloat16, or choose another --device."
        )
    return Hardware(device, dtype, rank, processes)


def choose_batch(hardware: Hardware, options: WarmOptions, bytes_per_window: int) -> int:
    """The windows in one step. A CPU gains nothing from a large batch, and a GPU needs one."""
    free = free_memory(hardware.device)
    wanted = CPU_BATCH if hardware.device.type == "cpu" else LARGEST_GPU_BATCH
    if options.tokens:  # A small budget is better spent on many small steps.
        per_step = options.tokens // _FEWEST_STEPS // hardware.processes
        wanted = min(wanted, max(per_step // options.window, CPU_BATCH))
    fitting = max(free // 2 // max(bytes_per_window, 1), 1)
    batch = hardware.agreed(options.batch or min(wanted, fitting))
    if (needed := batch * bytes_per_window) > free:
        raise InputError(
            f"A step with --batch {batch} needs about {needed / 1e9:,.1f} GB, and "
            f"{hardware.device} has {free / 1e9:,.1f} GB free. Lower --batch or --window."
        )
    return batch


def choose_add(model: ModelFolder, hardware: Hardware, options: WarmOptions) -> int:
    """The tokens to add. With more than it has time to learn, a model loses its ability to copy."""
    tokens = options.tokens or affordable_tokens(model, hardware, options.seconds or 0)
    add = next((n for n in _ADDS if n * _TOKENS_PER_ROW <= tokens), _ADDS[-1])
    if add < _ADDS[0]:
        log.warning(
            f"Adding {add:,} tokens, because the budget is too small to teach more. "
            "For more, give a larger budget, or --add."
        )
    return add


def affordable_tokens(model: ModelFolder, hardware: Hardware, seconds: float) -> float:
    """About how many tokens a command of this length trains on, from a timed matrix product."""
    side = 512 if hardware.device.type == "cpu" else 2048
    matrix = torch.ones(side, side, dtype=getattr(torch, hardware.dtype), device=hardware.device)
    fastest = min(timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), number=1, repeat=20))
    # The largest tensor is the embedding, in which a token's row is only looked up.
    parameters = _parameters(model) - max(math.prod(tensor.shape) for tensor in model.tensors)
    return seconds * 2 * side**3 / fastest / (_OPERATIONS_PER_PARAMETER * max(parameters, 1))


def stored_dtype(model: ModelFolder) -> torch.dtype:
    largest = max(model.tensors, key=lambda tensor: tensor.size)
    return STORED_DTYPES.get(largest.dtype, torch.float32)


def fastest_dtype(model: ModelFolder, device: torch.device) -> str:
    # A model stored in float16 may rely on its precision: pythia-70m is 14% worse in bfloat16.
    if stored_dtype(model) == torch.float16:
        return "float32"
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return "bfloat16" if native else "float32"


def scoring_dtype(model: ModelFolder, device: torch.device) -> str:
    """float32, unless the weights would then take more than half of the free memory."""
    return "float32" if 4 * _parameters(model) < free_memory(device) / 2 else "bfloat16"


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        # torch can reuse what it has reserved but not allocated.
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return int(min([psutil.virtual_memory().available, *cgroup_limits()]))


def _parameters(model: ModelFolder) -> int:
    return sum(math.prod(tensor.shape) for tensor in model.tensors)
