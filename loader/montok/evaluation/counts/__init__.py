"""The one pass over a corpus: what it holds, and what each tokenizer makes of it."""
