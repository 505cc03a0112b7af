"""Suites on the Hugging Face Hub: requests, the cache, and stores that read through both."""
