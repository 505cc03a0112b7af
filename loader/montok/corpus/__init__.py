"""The one way to read text: files, folders and Hub datasets in, documents out."""

from montok.corpus.holding import HoldOut
from montok.corpus.reading import Batch, Ledger, Reading, read_documents
from montok.corpus.replay import Replay
from montok.corpus.sources import Source, find_sources
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Mixture

__all__ = [
    "MAX_DOCUMENT_BYTES",
    "Batch",
    "Corpus",
    "HoldOut",
    "Ledger",
    "Mixture",
    "Reading",
    "Replay",
    "Source",
    "find_sources",
    "read_documents",
]
