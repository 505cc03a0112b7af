import pytest

import montok
from montok.formats.extension_record import parse_extension
from support import lines_of
from support.extension_bases import (
    BENGALI,
    LAYOUTS,
    base_of,
    extended,
    ids_of,
    tokens_of,
    without_transformers,  # noqa: F401
)

KINDS = ["pythia", "llama2", "xlmr", "bert"]


def special_tokens_of(tokenizer):
    added = tokenizer.get_added_tokens_decoder().items()
    return {token.content: id for id, token in added if token.special}


def text_of(tokenizer, ids):
    return tokenizer.decode([tokenizer.token_to_id("a"), *ids], skip_special_tokens=False)


@pytest.mark.parametrize("layout", KINDS)
@pytest.mark.parametrize("donor_layout", KINDS)
def test_the_donors_tokens_come_between_the_bases_special_tokens(layout, donor_layout):
    base, donor = base_of(layout), extended(donor_layout, corpus=BENGALI, add=150).tokenizer
    result = montok.extend(base, donor=donor, method="swap", eval=BENGALI)
    new, record = result.tokenizer, result.record
    assert parse_extension(record.to_bytes(), "record") == record  # It gives each id once.
    for token, id in special_tokens_of(base).items():
        assert special_tokens_of(new)[token] == record.id_map[id]
        assert record.id_map[id] == id or id >= record.size
    assert tokens_of(new, "", "") == tokens_of(base, "", "")
    for line in lines_of(BENGALI)[:5]:
        plain = [tokenizer.encode(line, add_special_tokens=False) for tokenizer in (new, donor)]
        assert plain[0].tokens == plain[1].tokens

    (old,), (shared,) = ids_of(base, "a a")[-1:], ids_of(new, "a a")[-1:]
    assert record.id_map[old] == shared
    for old, shared in enumerate(record.id_map):
        if shared is not None and base.id_to_token(old).strip("#▁Ġ").isalpha():
            assert text_of(base, [old]) == text_of(new, [shared])
    unknown = {base.token_to_id("<unk>"), base.token_to_id("[UNK]")}
    for token in record.tokens:
        if token.text.strip().isalpha() and unknown.isdisjoint(token.pieces):
            assert text_of(base, token.pieces) == f"a{token.text}"


def test_an_added_token_is_found_whatever_the_donors_normaliser():
    base = LAYOUTS["gpt2"]()
    base.add_tokens(["<think>"])
    new = montok.extend(base, donor=base_of("llama2"), method="swap").tokenizer
    assert "<think>" in new.encode("a<think>").tokens


@pytest.mark.parametrize("donor_layout", ["gpt2", "xlmr"])
def test_a_mask_takes_the_place_of_a_word_and_its_space(donor_layout):
    new = montok.extend(base_of("bert"), donor=base_of(donor_layout), method="swap").tokenizer
    (*start, _, end) = tokens_of(new, "the a")
    assert tokens_of(new, "the [MASK]") == [*start, "[MASK]", end]


def test_a_published_tokenizer_keeps_its_ids(built_suite, cli, tmp_path):
    name, path = "bpe_ben_beng_350_3kb_unscaled", tmp_path / "base.json"
    base_of("pythia").save(str(path))
    options = ["--method", "swap", "--donor", name, "--repo", built_suite, "--out", tmp_path / "o"]
    assert cli("extend", path, *options).exit_code == 0
    donor, line = montok.load(name, repo=built_suite), lines_of(BENGALI)[0] + "    a"
    new = type(donor).from_file(str(tmp_path / "o/tokenizer.json"))
    assert new.encode(line).tokens == donor.encode(line).tokens
    assert len(new.get_vocab().items() - donor.get_vocab().items()) <= 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corpus": BENGALI}, "needs --donor"),
        ({"donor": "d.json", "add": 5}, "leave out --add"),
        ({"donor": "d.json", "corpus": BENGALI}, "leave out --corpus"),
    ],
)
def test_options_that_swap_has_no_use_for_are_refused(options, message):
    with pytest.raises(montok.InputError, match=message):
        montok.extend(base_of("gpt2"), method="swap", **options)
