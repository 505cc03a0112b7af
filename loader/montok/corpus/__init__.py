"""The one way to read text: files, folders and Hub datasets in, documents out."""

from montok.corpus.sample import HoldOut
from montok.corpus.sources import Source, find_sources
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus, Mixture
from montok.corpus.stream import Batch, Reading, Replay, TextDigest, read_documents

__all__ = [
    "MAX_DOCUMENT_BYTES",
    "Batch",
    "Corpus",
    "HoldOut",
    "Mixture",
    "Reading",
    "Replay",
    "Source",
    "TextDigest",
    "find_sources",
    "read_documents",
]
