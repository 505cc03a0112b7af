"""The one way to read text: files, folders and Hub datasets in, documents out."""

from montok.corpus.reading import Batch, Ledger, Reading, read_documents
from montok.corpus.spec import MAX_DOCUMENT_BYTES, Corpus

__all__ = ["MAX_DOCUMENT_BYTES", "Batch", "Corpus", "Ledger", "Reading", "read_documents"]
