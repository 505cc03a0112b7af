import re

from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models

from montok.text.characters import any_of

LETTERS = "a.(é字"


@given(st.sets(st.text(LETTERS, min_size=1, max_size=11), max_size=12), st.data())
def test_strings_are_found_as_tokenizers_finds_added_tokens(strings, data):
    text = "".join(data.draw(st.lists(st.sampled_from([*sorted(strings), *LETTERS]))))
    tokenizer = Tokenizer(models.BPE())
    tokenizer.add_tokens([AddedToken(string, normalized=False) for string in sorted(strings)])
    expected = tokenizer.encode(text).tokens
    assert re.findall(any_of(strings), text) == expected
    assert re.findall(any_of(strings).encode(), text.encode()) == [s.encode() for s in expected]
