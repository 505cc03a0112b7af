"""The Hugging Face Hub: its names, the requests that read it, their errors, and the cache."""
