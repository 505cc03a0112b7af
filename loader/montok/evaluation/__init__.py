"""Measure a tokenizer on text, and check its health."""
