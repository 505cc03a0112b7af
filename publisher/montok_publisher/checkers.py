"""Check large files in processes of their own: this module, run as a program.

`tokenizers` holds the GIL while it parses a file and lists its tokens. On threads, that would stall
the trainers and leave all cores but one idle.
"""

import base64
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from montok.text.round_trip import Counts
from montok_manifests.errors import MontokError
from montok_manifests.names import Name, parse_name
from montok_publisher.checks import Verdict, check_tokenizer

MIN_BYTES_APART = 2 * 10**6
"""A smaller file is checked about as soon as Python has started."""


def check_apart(
    content: bytes,
    name: Name,
    normalize: str,
    *samples: Sequence[str],
    model: bytes | None = None,
    **options: Any,
) -> Verdict:
    """What `check_tokenizer` gives, without holding up other threads."""
    if len(content) < MIN_BYTES_APART:
        return check_tokenizer(content, name, normalize, *samples, model=model, **options)
    request = [str(name), normalize, samples, model and base64.b64encode(model).decode(), options]
    process = subprocess.run(
        [sys.executable, "-P", "-m", __name__],  # -P keeps the current folder off the import path.
        input=b"\n".join([json.dumps(request).encode(), content]),
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if process.returncode:
        log = process.stderr.decode(errors="replace").strip().splitlines()
        raise MontokError(
            f"The process that checks {name} ended with {log[-1] if log else process.returncode}. "
            "If memory ran out, give a lower --memory or fewer --threads."
        )
    answer = json.loads(process.stdout.splitlines()[-1])
    counts = (Counts(**fields | {"lost": tuple(fields["lost"])}) for fields in answer["counts"])
    return Verdict(answer["checks"], tuple(counts))


def _answer() -> None:
    name, normalize, samples, model, options = json.loads(sys.stdin.buffer.readline())
    content, options["model"] = sys.stdin.buffer.read(), model and base64.b64decode(model)
    verdict = check_tokenizer(content, parse_name(name), normalize, *samples, **options)
    print(f"\n{json.dumps(asdict(verdict))}", flush=True)
    os._exit(0)  # Freeing it all would keep the caller waiting.


if __name__ == "__main__":
    _answer()
