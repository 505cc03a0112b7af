"""Pre-token counting and the merge engine: arrays in, arrays out, no I/O."""
