"""The one way to read text: files, folders and Hub datasets in, documents out."""

from montok.corpus.replay import Replay
from montok.corpus.sample import HoldOut
from montok.corpus.sources import Source, find_sources
from montok.corpus.spec import Corpus, CorpusSpec, EvalCorpus, Mixture, as_corpus
from montok.corpus.stream import Batch, Reading, TextDigest, read_documents
from montok.corpus.zawgyi import in_unicode

__all__ = [
    "Batch",
    "Corpus",
    "CorpusSpec",
    "EvalCorpus",
    "HoldOut",
    "Mixture",
    "Reading",
    "Replay",
    "Source",
    "TextDigest",
    "as_corpus",
    "find_sources",
    "in_unicode",
    "read_documents",
]
