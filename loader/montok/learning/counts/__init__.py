"""Text to distinct pre-tokens with their counts."""
