"""A tokenizer in another runtime's format, with the same ids or not at all."""
