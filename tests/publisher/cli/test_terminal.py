import pytest

from montok.runtime.progress import READING, Stage, labelled
from montok_publisher.cli import terminal


@pytest.mark.parametrize(
    ("stage", "amount"),
    [
        (READING, "3 of 5 MB"),
        (Stage("Copying", "bytes"), "3 of 5 MB"),
        ("Still Reading", "3,000,000 of 5,000,000"),
    ],
)
def test_an_amount_has_the_unit_of_its_stage_whatever_the_name(stage, amount, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_LOG_LINES", -1)
    with terminal.showing_progress() as progress:
        report = labelled(progress, "afr_latn")
        report(stage)
        report(stage, 3 * 10**6, 5 * 10**6)
    assert capsys.readouterr().err.splitlines()[-1] == f"afr_latn: {stage}: {amount}"
