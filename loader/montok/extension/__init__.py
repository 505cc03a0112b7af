"""Give an existing BPE tokenizer new tokens: add, replace or expand."""
