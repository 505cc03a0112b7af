"""Train, validate and publish suites of tokenizers: `train(Job(corpus, "afr_latn"), "suite")`."""

import lazy_loader

# `__init__.pyi` lists the exports. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
