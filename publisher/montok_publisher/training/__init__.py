"""Trainers: pre-token counts in, `tokenizer.json` documents out."""
