"""The steps of a build: plan, read the inputs, make entries, write."""
