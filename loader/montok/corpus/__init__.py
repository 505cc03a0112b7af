"""The one way to read text: files, folders and Hub datasets in, documents out."""

from montok.corpus.sample import HoldOut as HoldOut
from montok.corpus.sources import Replay as Replay
from montok.corpus.sources import Source as Source
from montok.corpus.sources import find_sources as find_sources
from montok.corpus.spec import Corpus as Corpus
from montok.corpus.spec import CorpusSpec as CorpusSpec
from montok.corpus.spec import EvalCorpus as EvalCorpus
from montok.corpus.spec import Mixture as Mixture
from montok.corpus.spec import as_corpus as as_corpus
from montok.corpus.stream import Batch as Batch
from montok.corpus.stream import Reading as Reading
from montok.corpus.stream import TextDigest as TextDigest
from montok.corpus.stream import read_documents as read_documents
from montok.corpus.zawgyi import in_unicode as in_unicode
