import random
from collections import Counter

import pytest

from montok import InputError
from montok.corpus import Corpus, HoldOut, Reading
from montok.corpus.sample import Sample
from support import write_lines


def sentences(count, seed=0):
    draw = random.Random(seed)
    words = ["".join(draw.choices("abdeéikñoрсกขค", k=draw.randint(2, 7))) for _ in range(500)]
    return [" ".join(draw.choices(words, k=draw.randint(12, 20))) + "." for _ in range(count)]


def split(folder, documents, hold_out):
    """The documents that are trained on, and those that are held out."""
    reading = Reading(Corpus(write_lines(folder / "text.txt", documents)))
    trained = [text.decode() for batch in hold_out.withhold(reading) for text in batch.documents]
    return trained, sample.documents if (sample := hold_out.sample()) else []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("most", [700, 10**6])
def test_no_copy_of_a_held_out_document_is_trained_on_and_nothing_else_is_lost(
    tmp_path, seed, most
):
    draw = random.Random(seed)
    documents = [t + " " * (n % 2) for t in sentences(900, seed) for n in range(draw.randint(1, 5))]
    draw.shuffle(documents)
    trained, held = split(tmp_path, documents, HoldOut(most))
    held_out = {text.strip() for text in held}
    assert held and len(held_out) == len(held)
    assert Counter(trained) == Counter(t for t in documents if t.strip() not in held_out)
    assert len(documents) - len(trained) <= len(documents) // 100
    assert sum(len(text.encode()) for text in held_out) <= most


@pytest.mark.parametrize(("count", "expected"), [(99, 0), (100, 1), (1250, 12)])
def test_one_document_in_a_hundred_is_held_out(tmp_path, count, expected):
    documents = sentences(count)
    trained, held = split(tmp_path, documents, HoldOut())
    assert len(held) == expected
    assert trained == [text for text in documents if text not in held]


def test_order_and_repetition_do_not_change_the_choice(tmp_path):
    documents = sentences(20_000)  # More than one batch.
    choices = [
        set(split(tmp_path, each, HoldOut(5000))[1])
        for each in (documents, documents[::-1], documents * 2)
    ]
    assert choices[0] == choices[1] == choices[2] != set()


def test_a_tiny_corpus_gives_up_one_document_only_if_asked(tmp_path):
    books = [text * 50 for text in sentences(2)]
    assert split(tmp_path, books, HoldOut(100)) == (books, [])
    trained, held = split(tmp_path, books, HoldOut(100, at_least_one=True))
    assert len(held) == 1 and sorted(trained + held) == sorted(books)
    assert split(tmp_path, ["same"] * 300, HoldOut(at_least_one=True)) == (["same"] * 300, [])


def test_evaluation_text_is_removed_whole_and_from_inside_longer_documents(tmp_path):
    *tests, exact = sentences(41, seed=1)
    others = sentences(40, seed=2)
    # Each sentence starts at another offset from the windows that are hashed.
    longer = [f"{'x' * n}{test} {others[n]}" for n, test in enumerate(tests)]
    documents = [*longer, f" {exact}", "Yes.", "Yes. Indeed.", tests[0][:-1] + "!"]
    evaluation = Sample.of("test", ["\n".join(tests), exact, "Yes."])
    trained, held = split(tmp_path, documents, HoldOut(0, evaluation=[evaluation]))
    assert trained == [*(f"{'x' * n} {others[n]}" for n in range(40)), *documents[-2:]]
    assert not held


def test_the_record_of_the_corpus_leaves_out_what_was_removed(tmp_path, caplog):
    documents = sentences(10)
    read = Sample.of("corpus", documents).text
    for tests, rest in ((documents[:3], documents[3:]), (["unrelated"], documents)):
        hold_out = HoldOut(0, evaluation=[Sample.of("test", tests)])
        split(tmp_path, documents, hold_out)
        text, expected = hold_out.without_removed(read), Sample.of("corpus", rest).text
        assert (text.documents, text.bytes) == (expected.documents, expected.bytes)
        assert (text.sha256 == read.sha256) == (rest == documents)
    assert caplog.text.count("(3 whole documents), which are used for scoring") == 1


def test_a_corpus_that_is_all_evaluation_text_is_refused(tmp_path):
    with pytest.raises(InputError, match="whole corpus is also evaluation text"):
        split(tmp_path, ["a", "b"], HoldOut(evaluation=[Sample.of("test", ["b", "a"])]))
