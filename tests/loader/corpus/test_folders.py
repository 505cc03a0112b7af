"""Which files a folder or an archive gives. None that may hold text is left out unnoticed."""

import os
import shutil
import tarfile
import zipfile

import pytest

from montok import InputError
from montok.corpus import Corpus, read_documents
from support import ROOT, json_lines, needs_symlinks


def read(path, **options):
    return list(read_documents(Corpus(path, **options)))


def fill(folder, names):
    """Each file holds its name."""
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(json_lines([name]) if "jsonl" in name else name.encode())
    return folder


@pytest.mark.parametrize(
    ("chosen", "others", "documents"),
    [
        (["a.txt", "b/c.MD", "licence_plates.txt", "wiki_00"], ["README.md", "~$a.xlsx"], "lines"),
        (["a.txt"], ["LICENSE-MIT", "logo.png", "MD5SUMS", "out/tokenizer_config.json"], "lines"),
        (["the-data.jsonl", "the-text.txt"], ["config.yaml", "get.py"], "paragraphs"),
        (["a-long-program.py", "b.md"], ["a.json", "a.xyz"], "files"),
    ],
)
def test_a_folder_gives_all_but_what_is_plainly_no_corpus(tmp_path, chosen, others, documents):
    assert read(fill(tmp_path, chosen + others), documents=documents) == chosen


@pytest.mark.parametrize(
    ("names", "documents", "cause"),
    [
        (["a.txt", "b.pdf"], "lines", r"does not know: b\.pdf"),
        (["a.txt", "train.pl"], "lines", r"does not know: train\.pl"),
        (["a.txt", "a-long-program.py"], "lines", r"a-long-program\.py.*--documents files"),
        (["a.yaml", "the-data.jsonl"], "files", r"left out: the-data\.jsonl"),
        (["README.md"], "lines", "no file with text"),
    ],
)
def test_leaving_out_possible_text_is_an_error(tmp_path, names, documents, cause):
    folder = fill(tmp_path / "corpus", names)
    for corpus in (folder, shutil.make_archive(tmp_path / "a", "gztar", folder)):
        with pytest.raises(InputError, match=cause):
            read(corpus, documents=documents)


@pytest.mark.parametrize("place", [".", "suite"])
def test_a_suite_within_the_corpus_is_not_read(tmp_path, place):
    shutil.copytree(ROOT / "tests/stored/recipe-1/suite", tmp_path / place, dirs_exist_ok=True)
    assert read(fill(tmp_path, ["a.txt"])) == ["a.txt"]


@pytest.mark.parametrize("pattern", [".", "*/*.txt", "**/*.txt"])
def test_files_come_in_one_order_on_every_system(tmp_path, pattern):
    names = ["part/B.txt", "part/a.txt", "part2/a.txt", "partA/a.txt"]
    assert read(fill(tmp_path, names) / pattern) == names


@pytest.mark.parametrize("pattern", [".", "**/*.txt", "**"])
@needs_symlinks
def test_links_in_circles_give_each_file_once(tmp_path, pattern):
    fill(tmp_path, ["sub/a.txt"])
    (tmp_path / "latest").symlink_to(".")
    (tmp_path / "sub/up").symlink_to("..")
    assert read(tmp_path / pattern) == ["sub/a.txt"]


@pytest.mark.parametrize("pattern", [".", "**/*.txt"])
def test_an_unreadable_subfolder_is_an_error(tmp_path, monkeypatch, pattern):
    def scandir(path, real=os.scandir):  # Permissions would not bind root.
        if str(path).endswith("more"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    fill(tmp_path, ["a.txt", "more/b.txt"])
    with monkeypatch.context() as patch, pytest.raises(InputError, match="more: Permission denied"):
        patch.setattr(os, "scandir", scandir)
        read(tmp_path / pattern)


@needs_symlinks
def test_a_link_without_its_file_is_an_error(tmp_path):
    folder = fill(tmp_path / "corpus", ["a.txt"])
    (folder / "b.txt").symlink_to("../blob")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(folder, "corpus")
    for corpus in (folder, tmp_path / "a.tar"):
        with pytest.raises(InputError, match=r"Cannot read .*b\.txt"):
            read(corpus)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_a_name_that_a_zip_has_twice_gives_both_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", "one")
        archive.writestr("a.txt", "two")
    assert read(tmp_path / "a.zip") == ["one", "two"]
