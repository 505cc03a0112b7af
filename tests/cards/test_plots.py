from dataclasses import replace
from xml.etree import ElementTree

import pytest

import montok
from montok.suites.stores import FolderStore
from montok_cards.card import CARD_PATH, derived_files
from montok_cards.plots import PREMIUMS_PATH, SIZE_CURVE_PATH
from support import SAMPLE, lines_of, tokens_in, write_recipe


def elements(path, tag):
    return list(ElementTree.parse(path).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def count(suite, lang, size):
    tokenizer = montok.load("bpe", lang, size, repo=suite)
    return tokens_in(tokenizer, lines_of(SAMPLE / f"eval/{lang}.txt"))


def test_the_card_shows_premiums_against_english(built_suite):
    premium = count(built_suite, "ben_beng", 350) / count(built_suite, "eng_latn", 350)
    labels = [text.text for text in elements(built_suite / PREMIUMS_PATH, "text")]
    assert labels[2:] == ["eng_latn", "1.00", "ben_beng", f"{premium:.2f}"]
    _, english, bengali = (
        float(bar.get("width")) for bar in elements(built_suite / PREMIUMS_PATH, "rect")
    )
    assert abs(bengali / english - premium) < 0.01
    assert f"]({PREMIUMS_PATH})" in (built_suite / "README.md").read_text(encoding="utf-8")


def test_the_size_curve_rises_as_the_token_count_falls(built_suite):
    plot = built_suite / SIZE_CURVE_PATH
    zero = next(float(text.get("y")) for text in elements(plot, "text") if text.text == "0")
    labels = [text.text for text in elements(plot, "text") if text.text.endswith(" bpe")]
    assert len(labels) == 2
    for label, line in zip(labels, elements(plot, "polyline"), strict=True):
        small, large = (zero - float(point.split(",")[1]) for point in line.get("points").split())
        gain = count(built_suite, label[:8], 300) / count(built_suite, label[:8], 350)
        assert abs(large / small - gain) < 0.01


def test_a_plot_without_scores_to_show_leaves_the_suite_and_the_card(cli, tmp_path):
    recipe, suite = write_recipe(tmp_path), tmp_path / "suite"
    cli("build", recipe, "--out", suite)
    assert len(list(suite.glob("plots/*"))) == 2
    cli("build", recipe, "floors.max_tokens=1", "--out", suite)
    assert not (suite / "plots").exists()
    assert "![" not in (suite / "README.md").read_text(encoding="utf-8")


def test_a_recipe_gives_the_card_its_title_as_text(cli, tmp_path):
    card = {"title": "Ours <b>", "description": "For\n[all](x) of us."}
    cli("build", write_recipe(tmp_path, card=card), "--out", tmp_path / "suite")
    text = (tmp_path / "suite/README.md").read_text(encoding="utf-8")
    assert "pretty_name: Ours <b>\n" in text
    assert "# Ours \\<b\\>\n\nFor\n[all](x) of us.\n" in text


@pytest.mark.parametrize("tokens", [0, 10**400], ids=["none", "too many"])
def test_scores_that_cannot_be_drawn_are_left_out_of_the_plots(built_suite, tokens):
    bengali, english = FolderStore(built_suite).manifests()
    odd = [replace(e, scores=(replace(e.scores[0], tokens=tokens),)) for e in english.tokenizers]
    files = derived_files([bengali, replace(english, tokenizers=tuple(odd))])
    assert b"eng_latn" not in files[SIZE_CURVE_PATH]
    assert PREMIUMS_PATH not in files
    assert PREMIUMS_PATH.encode() not in files[CARD_PATH]
