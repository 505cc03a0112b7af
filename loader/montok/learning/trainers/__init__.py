"""Trainers: counts in, tokenizer files out."""
