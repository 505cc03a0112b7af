import pytest

from montok import InputError
from montok.corpus import Corpus, Mixture, read_documents
from support import needs_any_file_name, write_lines


@pytest.mark.parametrize("given", [str, lambda path: path, lambda path: [path], Corpus])
def test_a_path_does_for_a_corpus(tmp_path, given):
    path = write_lines(tmp_path / "a.txt", ["one", "two"])
    assert list(read_documents(given(path))) == ["one", "two"]


@pytest.mark.parametrize("given", [7, None, [7], b"a.txt"])
def test_what_is_no_path_is_refused(given):
    with pytest.raises(InputError, match="is not a corpus"):
        list(read_documents(given))


@pytest.mark.parametrize(
    "name",
    ["my [v2]", *(pytest.param(name, marks=needs_any_file_name) for name in ("what?", "all*"))],
)
@pytest.mark.parametrize("address", ["text/*.txt", "text", "text/a[1].txt"])
def test_the_folder_that_a_corpus_starts_from_is_never_a_pattern(tmp_path, name, address):
    for folder in (name, "my v", "whats", "allsorts"):
        (tmp_path / folder / "text").mkdir(parents=True)
        write_lines(tmp_path / folder / "text" / "a[1].txt", [folder])
    (mixed,) = Mixture([Corpus(address)], [1]).anchored(tmp_path / name).corpora
    # A job is anchored again by the worker that runs it.
    for corpus in (mixed, Corpus(address).anchored(tmp_path / name).anchored(tmp_path)):
        assert list(read_documents(corpus)) == [name]


def test_a_dataset_is_not_taken_for_a_relative_path(tmp_path):
    for corpus in (Corpus("hf://datasets/org/set"), Corpus("org/set", split="test")):
        assert corpus.anchored(tmp_path).addresses == corpus.addresses
