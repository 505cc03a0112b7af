"""Passages are long enough to show the use of context, and are made of whole sentences."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from montok.models.warming.text import passages_of


@pytest.mark.parametrize("per_document", [1, 7, 300])
@pytest.mark.parametrize(
    "form", ["It is {} o’clock.", "“Is it {}?”", "यह वाक्य {} है।", "ይህ {} ነው።", "这是第{}句。"]
)
def test_passages_are_runs_of_whole_sentences(form, per_document):
    sentences, space = [form.format(n) for n in range(300)], " " * ("。" not in form)
    documents = [space.join(sentences[at:][:per_document]) for at in range(0, 300, per_document)]
    passages = passages_of(documents)
    assert len(passages) > 3
    for text, sentence in passages:
        assert 1000 <= len(text.encode()) < 2100
        assert text.startswith(tuple(sentences))
        assert text.endswith(tuple(sentences))
        assert text in " ".join(documents)
        assert sentence in sentences


def test_a_long_text_is_sampled_from_end_to_end():
    passages = passages_of(f"This is sentence number {n}." for n in range(10_000))
    assert 19_000 < sum(len(passage.text) for passage in passages) < 22_000
    numbers = sorted(int(passage.sentence.split()[-1][:-1]) for passage in passages)
    assert numbers[0] < 500 < 9000 < numbers[-1]


@given(st.lists(st.text("ab ก.\n。", max_size=1500).filter(str.strip), min_size=1, max_size=4))
def test_any_short_text_is_scored_whole(documents):
    passages = passages_of(documents)
    assert sorted("".join(p.text for p in passages).replace(" ", "")) == sorted(
        "".join(map(str.strip, documents)).replace(" ", "")
    )
    assert all(passage.sentence.strip() for passage in passages)


def test_text_without_sentence_ends_is_cut_at_spaces():
    passages = passages_of([" ".join(["ภาษาไทย"] * 500)])
    assert len(passages) > 1
    assert {word for passage in passages for word in passage.text.split()} == {"ภาษาไทย"}


def test_a_long_run_of_white_space_makes_no_passage():
    assert all(p.sentence for p in passages_of([f"Before.{' ' * 5000}x{' ' * 5000}after."]))
