"""How many threads to use when nobody says."""

import os


def available_cores() -> int:
    # A container or a batch job is often allowed fewer cores than the machine has.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
