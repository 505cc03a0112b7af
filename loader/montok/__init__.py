"""A good tokenizer for every language: `montok.load("bpe", "afr_latn", 114688)`."""

import lazy_loader

__version__ = "0.1.0"

# `__init__.pyi` lists the exports. Each is imported on first use, so this costs next to nothing.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
