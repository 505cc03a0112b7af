import sys

import pytest

from montok.corpus import read_documents
from montok_publisher.cli.terminal import printing_notices
from support import write_lines


@pytest.mark.parametrize("in_terminal", [False, True])
def test_a_corpus_is_summed_up_once_and_quoted_only_in_a_terminal(
    tmp_path, capsys, monkeypatch, in_terminal
):
    write_lines(tmp_path / "a.txt", ["Een \x1b[2J", "Twee"])
    write_lines(tmp_path / "b.txt", ["Drie"])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: in_terminal)
    with printing_notices():
        for corpus in (tmp_path, tmp_path, tmp_path / "b.txt"):
            list(read_documents(corpus))
    expected = [f"Read {tmp_path}: 2 files, 3 documents.", "  First document: Een \\x1b[2J"]
    assert capsys.readouterr().err.splitlines() == expected[: 1 + in_terminal]
