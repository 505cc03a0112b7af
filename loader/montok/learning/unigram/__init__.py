"""The Unigram engine: lattices, EM and pruning."""
