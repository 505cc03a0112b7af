"""Reading up to a budget, and reading more than once."""

import gzip
import os
import shutil
import threading
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from montok import InputError
from montok.corpus import Corpus, Reading, Replay, read_documents
from support import needs_pipes, write_lines


def lines(letter, count):
    """Of ten bytes each, with the newline."""
    return [f"{letter}{number:08}" for number in range(count)]


def folder_of(folder, counts):
    folder.mkdir(exist_ok=True)
    for letter, count in counts.items():
        write_lines(folder / f"{letter}.txt", lines(letter, count))
    return folder


def pipe_of(path, texts):
    os.mkfifo(path)
    threading.Thread(target=write_lines, args=(path, texts), daemon=True).start()
    return path


def documents_of(reading):
    return [document.decode() for batch in reading for document in batch.documents]


@pytest.mark.parametrize(("budget", "count"), [(9, 1), (10, 2), (14, 2), (15, 3), (99, 3)])
def test_the_budget_takes_whole_documents_with_their_newlines(tmp_path, budget, count):
    texts = ["éé", "bbbb", "cccc"]
    reading = Reading(Corpus(write_lines(tmp_path / "a.txt", texts)), budget)
    assert documents_of(reading) == texts[:count]
    assert (reading.digest.bytes, reading.reached_budget) == (5 * count, budget < 99)


def test_the_budget_holds_across_batches(tmp_path):
    path = write_lines(tmp_path / "a.txt", ["x" * 999] * 12_000)
    assert len(list(read_documents(path, 10_000_500))) == 10_000


def test_faults_beyond_the_budget_are_never_met(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"one\ntwo\n\xff\n")
    assert list(read_documents(tmp_path / "a.txt", 8)) == ["one", "two"]


@pytest.mark.parametrize("packing", [None, "zip", "xztar"])
def test_every_file_gives_its_share_of_the_budget(tmp_path, packing):
    folder = folder_of(tmp_path / "corpus", {"a": 6000, "b": 3000, "c": 1000, "d": 2})
    corpus = shutil.make_archive(tmp_path / "a", packing, folder) if packing else folder
    taken = Counter(text[0] for text in read_documents(corpus, 10_000))
    assert (taken.total(), taken["d"]) == (1000, 2)
    assert [taken[letter] for letter in "abc"] == pytest.approx([600, 300, 100], rel=0.05)


def test_a_budget_for_fewer_documents_than_files_spreads_over_them(tmp_path):
    folder = folder_of(tmp_path, dict.fromkeys("abcdefghijkl", 1))
    assert [text[0] for text in read_documents(folder, 30)] == ["a", "e", "i"]


@given(counts=st.lists(st.integers(1, 60), min_size=1, max_size=5), wanted=st.integers(1, 200))
def test_the_budget_is_filled_however_the_sizes_on_disk_mislead(tmp_path_factory, counts, wanted):
    folder, texts = tmp_path_factory.mktemp("corpus"), []
    for letter, count in zip("abcde", counts, strict=False):
        texts += lines(letter, count)
        content = "\n".join(lines(letter, count)).encode()
        if count % 2:
            (folder / f"{letter}.txt.gz").write_bytes(gzip.compress(content))
        else:
            (folder / f"{letter}.txt").write_bytes(content + b"\n" * 999)
    taken = documents_of(reading := Reading(Corpus(folder), 10 * wanted))
    assert len(taken) == len({*taken} & {*texts}) == min(wanted, len(texts))
    assert reading.reached_budget == (wanted <= len(texts))


@needs_pipes
def test_a_pipe_fills_the_budget_that_a_later_file_cannot(tmp_path):
    paths = pipe_of(tmp_path / "a.txt", lines("a", 50)), write_lines(tmp_path / "b.txt", ["b" * 9])
    assert sorted(read_documents(paths, 400)) == [*lines("a", 39), "b" * 9]


@needs_pipes
def test_reading_stops_at_the_budget_of_a_huge_stream(tmp_path):
    os.mkfifo(pipe := tmp_path / "huge.txt")
    sent = []

    def send():
        with pipe.open("wb", buffering=0) as stream, pytest.raises(BrokenPipeError):
            for _ in range(1000):
                sent.append(stream.write(b"123456789\n" * 10_000))

    (sender := threading.Thread(target=send)).start()
    assert len(list(read_documents(pipe, 1_000_000))) == 100_000
    sender.join()
    assert sum(sent) < 3_000_000


@needs_pipes
def test_a_pipe_is_replayed_until_a_pass_has_not_kept_its_text(tmp_path):
    corpus = Corpus(pipe_of(tmp_path / "a.txt", lines("a", 9)))
    with closing(Replay()) as replay:
        for count, keep in ((4, True), (2, True), (9, False)):
            reading = Reading(corpus, 10 * count, sources=replay.sources(corpus, keep))
            assert documents_of(reading) == lines("a", count)
        with pytest.raises(InputError, match="only once"):
            documents_of(Reading(corpus, sources=replay.sources(corpus)))
