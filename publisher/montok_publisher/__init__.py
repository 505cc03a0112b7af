"""Train, validate and assemble suites of tokenizers."""
