"""Why a tokenizer is bad for a text: evidence, and the findings drawn from it."""
