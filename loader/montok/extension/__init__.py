"""Change an existing tokenizer's vocabulary: extend it, trim it, or swap it for another."""
