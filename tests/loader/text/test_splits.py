import pytest

from montok.formats.tokenizer_json import TokenizerFile, bpe_model
from montok.text.pipeline import Pipeline
from montok.text.splits import (
    SPLITS,
    joining_marks,
    patterns_of,
    recognise,
    split_step,
    without_model,
)

BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}


def steps_of(pipeline):
    return TokenizerFile(pipeline.tokenizer_json(bpe_model({}, []))).steps("pre_tokenizer")


def pretokens(steps, text):
    pieces = without_model([], steps).pre_tokenizer.pre_tokenize_str(text)
    return [text[start:end] for _, (start, end) in pieces]


@pytest.mark.parametrize("name", SPLITS)
def test_each_split_is_recognised_in_the_files_that_montok_writes(name):
    pipeline = Pipeline(name)
    assert recognise(steps_of(pipeline)) == (SPLITS[name], False)
    assert recognise(steps_of(pipeline.for_superwords())) == (pipeline.superword_split, True)


@pytest.mark.parametrize(
    ("split", "bytes"),
    [
        ({"invert": True, "behavior": "Removed"}, {}),
        ({"behavior": "MergedWithPrevious"}, {}),
        ({}, {"add_prefix_space": True}),
        ({}, {"use_regex": True}),
    ],
)
def test_a_known_pattern_that_cuts_otherwise_is_not_recognised(split, bytes):
    assert recognise([split_step(SPLITS["marks"].pattern), BYTES])
    assert recognise([split_step(SPLITS["marks"].pattern) | split, BYTES | bytes]) is None


@pytest.mark.parametrize(
    "steps",
    [[BYTES | {"use_regex": True}, BYTES], [split_step(""), BYTES | {"use_regex": True}]],
    ids=["bytes mapped twice", "an empty expression"],
)
def test_a_step_beside_gpt2s_split_is_not_overlooked(steps):
    ours, gpt2 = (without_model([], s).pre_tokenizer for s in (steps, steps_of(Pipeline("gpt2"))))
    assert ours.pre_tokenize_str("a café") != gpt2.pre_tokenize_str("a café")
    assert (patterns_of(steps), recognise(steps)) == ((), None)


def test_joining_marks_keeps_words_whole_and_english_as_it_was():
    steps, english = steps_of(Pipeline("gpt2")), "It's 2026,  isn't it?"
    joined = joining_marks(steps)
    assert len(pretokens(steps, "मेरी किताबें")) > 2
    assert pretokens(joined, "मेरी किताबें") == ["मेरी", " किताबें"]
    assert pretokens(joined, english) == pretokens(steps, english)


def test_a_split_that_cannot_be_repaired_says_so():
    assert joining_marks([split_step("."), BYTES]) is None
