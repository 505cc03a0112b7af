import hashlib
import json
import re
from dataclasses import replace

import pytest
from huggingface_hub import DatasetCard
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import montok
from montok.corpus import Corpus
from montok.suites.stores import open_store
from montok.text.pipeline import Pipeline
from montok_cards.markdown import code, escape
from montok_cards.suite_card import CARD_PATH, END_OF_CARD, derived_files
from montok_manifests.languages import languages
from montok_manifests.manifest import About, LeftOut, Manifest, Skip, Target, format_manifest
from montok_manifests.names import Name
from montok_publisher.build import train
from montok_publisher.job import Job
from support import BENGALI, ENGLISH, SAMPLE, lines_of
from support.made_up_suites import entry, flores, full_language

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def card_of(suite):
    return (suite / "README.md").read_text(encoding="utf-8")


def render_card(manifests, repo=None):
    return derived_files(manifests, repo=repo)[CARD_PATH]


def source_of(path):
    return f"{path.name} (SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()[:8]})"


def test_the_hub_client_reads_the_front_matter(suite):
    train(Job(Corpus(ENGLISH), "nan_latn", [300], license="apache-2.0"), suite)
    data = DatasetCard(card_of(suite)).data
    assert (data.language, data.license) == (["ben", "eng", "nan"], "apache-2.0")
    assert data.configs[0]["data_files"] == [{"split": "train", "path": "index.jsonl"}]


def test_the_card_tells_what_is_there_and_what_is_not(suite):
    train(Job(Corpus(ENGLISH), "afr_latn", [300], credit="A library", data_license="CC0"), suite)
    card = card_of(suite)
    small, large = (json.loads(row) for row in lines_of(suite / "index.jsonl")[1:3])
    scores = f"{small['bytes_per_token']:.2f} to {large['bytes_per_token']:.2f}"
    assert f"| Bengali (ben_beng) | bpe | 3kb unscaled | 300, 350 | {scores} |" in card
    assert f"| afr_latn | {source_of(ENGLISH)} | 1kb | 30 | A library | CC0 |" in card
    assert "| eng_latn | bpe | 1kb unscaled | 9000 | the corpus has text for only" in card
    assert "- Normaliser: `nfc`" in card
    assert "arxiv.org/abs/2510.21909" in card


def test_scores_on_different_texts_are_not_shown_as_one_range(suite):
    (made,) = train(Job(Corpus(ENGLISH), "eng_latn", [380], eval=BENGALI), suite).tokenizers
    row = next(line for line in card_of(suite).splitlines() if "(eng_latn) | bpe |" in line)
    assert f"| 300, 350, 380 | {made.scores[0].bytes_per_token:.2f} |" in row
    assert row.endswith("(30 documents), at 380 |")


def test_the_snippets_run(built_suite, monkeypatch, capsys):
    monkeypatch.chdir(built_suite)
    ids = montok.load("bpe", "ben_beng", 350, repo=".").encode("Hello, world").ids
    snippets = re.findall(r"```python\n(.*?)```", card_of(built_suite), re.DOTALL)
    assert len(snippets) == 3
    for snippet in snippets:
        exec(snippet, {})
        assert str(ids) in capsys.readouterr().out


def test_notes_below_the_card_are_kept(cli, suite):
    card = suite / "README.md"
    card.write_bytes(card.read_bytes().replace(b"\n", b"\r\n") + b"## Thanks\r\n")
    train(Job(Corpus(ENGLISH), "afr_latn", [300]), suite)
    assert cli("card", suite).exit_code == 0
    assert card.read_bytes().endswith(f"{END_OF_CARD}\n## Thanks\r\n".encode())
    assert card_of(suite).count("| Afrikaans (afr_latn) | bpe |") == 1


def test_users_text_stays_text(tmp_path):
    hostile = "<script>x</script> | ![a](b) `c` {{ 7 * 7 }}\n# Title\n" + END_OF_CARD
    pipeline = Pipeline(r"<b>|``\w+", special_tokens=("<img src=x>", "`<i>`"))
    job = Job(
        Corpus(ENGLISH), "eng_latn", [300], pipeline=pipeline, credit=hostile, data_license=hostile
    )
    train(job, tmp_path)
    train(job, tmp_path)
    html = MARKDOWN.render(DatasetCard(card_of(tmp_path)).text)
    assert not re.search("<(script|img|a|b|i)[ >]", html)
    assert html.count("<h1>") == html.count(END_OF_CARD) == 1
    assert html.count("<td>&lt;script&gt;x&lt;/script&gt; | ![a](b) `c` {{ 7 * 7 }}") == 2


@given(st.text("a_*`\\[]()<>&#!~|$;: ", min_size=1, max_size=12).filter(str.strip))
def test_escaped_text_renders_as_itself(text):
    (prose,), (span,) = MARKDOWN.parseInline(escape(text)), MARKDOWN.parseInline(code(text))
    assert [(token.type, token.content) for token in prose.children] == [("text", text)]
    assert [(token.type, token.content) for token in span.children] == [("code_inline", text)]


def rows_of(*manifests):
    """The cells of every table row, as a browser shows them."""
    html = MARKDOWN.render(DatasetCard(render_card(manifests).decode()).text)
    html = re.sub("<h2>(Which one|Token roles).*?</table>", "", html, flags=re.DOTALL)
    rows = re.findall("<tr>(.*?)</tr>", html, re.DOTALL)
    return [re.findall("<td[^>]*>(.*)</td>", row) for row in rows]


def test_superbpe_rows_and_skips_give_their_transitions():
    def superbpe(vocab, transition):
        return Name("superbpe", "afr_latn", vocab, transition=transition)

    made = [
        superbpe(4096, 0.8),
        superbpe(4096, 0.9),
        superbpe(8192, 0.8),
        superbpe(8192, 0.9),
        superbpe(16384, 0.9),
    ]
    skipped = [
        Skip(superbpe(16384, 0.8), "too few"),
        Skip(superbpe(32768, 0.8), "poor", failed=True),
    ]
    rows = rows_of(Manifest("afr_latn").adding(map(entry, made), skipped))
    assert rows[1][3:6] == ["4096, 8192 at 0.8, 0.9; 16384 at 0.9", "4.10 to 4.10", "3.00 to 1.50"]
    assert rows[1][-1].endswith("for 4096 at 0.8 and 16384 at 0.9")
    assert [row[3:] for row in rows[-2:]] == [
        ["16384 at 0.8", "too few"],
        ["32768 at 0.8", "<strong>Failed a quality threshold.</strong> poor"],
    ]


def test_optimal_sizes_stand_apart_with_both_scores_and_their_targets():
    grid, small, large = (Name("bpe", "afr_latn", vocab) for vocab in (8192, 4096, 16384))
    dev, english = flores("afr_latn", "dev"), Name("bpe", "eng_latn", 8192)
    targets = [
        Target(70_000, dev, True, small, 69_999),
        Target(60_000, dev, True, large, 60_000, reference=english),
        Target(40_000, dev, False, large, 60_000),
    ]
    entries = [entry(grid), entry(small, optimal=True), entry(large, optimal=True)]
    rows = rows_of(Manifest("afr_latn").adding(entries, targets=targets))
    assert rows[1][3:6] == ["8192", "4.10", "2.00"]
    assert rows[3][2] == "4096, 16384"
    assert rows[3][3:6] == [
        "4.00 to 4.00",
        f"{dev.sources[0]} (SHA-256 {dev.sha256[:8]})",
        "4.10 to 4.10",
    ]
    assert "devtest" in rows[3][6]
    assert rows[5][2:] == [f"60,000 (as {english}); 70,000", "40,000 (at best 60,000)"]


def test_the_snippet_for_a_target_runs(suite, monkeypatch, capsys):
    manifest = open_store(suite).manifest("eng_latn")
    name = manifest.tokenizers[1].name
    manifest = manifest.adding(
        [], targets=[Target(200, flores("eng_latn", "dev"), True, name, 199)]
    )
    (suite / manifest.path).write_bytes(format_manifest(manifest))
    monkeypatch.chdir(suite)
    snippet = re.findall(r"```python\n(.*?)```", render_card([manifest]).decode(), re.DOTALL)[-1]
    exec(snippet, {})
    assert ("target_tokens=200" in snippet, capsys.readouterr().out) == (True, "350\n")


def test_settings_go_by_type_and_not_by_language():
    def language(lang, shares):
        names = Name("superbpe", lang, 8192, transition=0.8), Name("spbpe", lang, 8192)
        scaled = (replace(name, scaling="scaled") for name in names)
        return Manifest(lang).adding(entry(name, shares=shares) for name in scaled)

    card = render_card([language("afr_latn", [0.7, 0.3]), language("amh_ethi", "?")]).decode()
    superbpe, pieces = card.split("2 of type ")[1:]
    assert "Most words in a token: `4`" in superbpe
    assert ("Character coverage: `0.9995`" in pieces, "- Split" in pieces) == (True, False)
    assert "), in shares of 0.7 : 0.3 | 311mb (byte premium 1.04) |" in card


def test_a_suite_may_hold_only_a_failure():
    failed = Manifest("afr_latn", failure="No <b>corpus</b> | here")
    assert rows_of(failed)[1] == [
        "Afrikaans (afr_latn)",
        "0",
        "No &lt;b&gt;corpus&lt;/b&gt; | here",
    ]
    assert b"every tokenizer that was asked for" not in render_card([failed])


@pytest.fixture(scope="module")
def full_suite():
    return [full_language(lang) for lang in languages()]


def test_the_card_of_a_full_suite_is_small_and_leaves_no_language_out(full_suite):
    card = render_card(full_suite, "org/suite").decode()
    assert "8330 monolingual tokenizers for 98 languages" in card
    assert len(card.encode()) < 100_000
    # In the advice, the scores, the optimal sizes, the targets, the data and the skips.
    assert {len(re.findall(rf"\n\| [^|]*{lang}\)? \|", card)) for lang in languages()} == {6}


def test_a_card_that_cannot_hold_every_row_says_so(full_suite):
    wordy = [replace(manifest, failure="ভুল " * 500) for manifest in full_suite]
    card = render_card(wordy)
    assert len(card) < 100_000
    assert b"Rows left out to save space: 48." in card


def test_texts_of_one_name_can_be_told_apart(suite):
    train(Job(Corpus(ENGLISH), "afr_latn", [300]), suite)
    card, dev = card_of(suite), SAMPLE / "eval/eng_latn.txt"
    assert f"| eng_latn | {source_of(ENGLISH)} | 1kb | 30 | not stated |" in card
    assert f"| eng_latn | {source_of(dev)} | 1kb | 6 | a separate text |" in card


def test_a_stored_score_on_the_training_text_is_marked():
    made = entry(Name("bpe", "afr_latn", 8192))
    made = replace(made, scores=(replace(made.scores[0], text=made.corpus),))
    assert b"**the training text itself**" in render_card([Manifest("afr_latn").adding([made])])


def test_the_roles_are_those_that_transformers_gets(tmp_path):
    pipeline = Pipeline(special_tokens=("[PAD]", "[BOS]", "[EOS]"))
    (made,) = train(Job(Corpus(ENGLISH), "eng_latn", [300], pipeline=pipeline), tmp_path).tokenizers
    folder = montok.fetch(made.name, tmp_path / "fetched", repo=tmp_path)
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    tokens = [config[f"{role}_token"] for role in ("bos", "eos", "pad")]
    ids = map(montok.load(made.name, repo=tmp_path).token_to_id, tokens)
    cells = (f"{escape(token)} (id {id})" for token, id in zip(tokens, ids, strict=True))
    assert f"| All | {' | '.join(cells)} |" in card_of(tmp_path)


def test_a_full_suite_recommends_a_size_for_each_model_and_can_be_cited(full_suite):
    card = render_card(full_suite[:2], "my_org/suite").decode()
    names = (f"bpe_afr_latn_{vocab}_300mb_unscaled" for vocab in (8192, 32768, 65536))
    assert f"| Afrikaans (afr_latn) | {' | '.join(names)} |" in card
    assert "@misc{my-org-suite,\n  title = {montok tokenizers},\n  author = {{my\\_org}},\n" in card


def described(description):
    card = render_card([Manifest("afr_latn", about=About(description=description))]).decode()
    assert card.count(END_OF_CARD) == 1
    return MARKDOWN.render(card.partition("\n---\n")[2].partition("<!-- Layout")[0])


def test_a_description_may_use_markdown():
    html = described("By [us](https://example.org), **fast** <b>.\n\n- Ends in `<|eos|>`\n- Two")
    assert '<a href="https://example.org">us</a>, <strong>fast</strong> &lt;b&gt;.' in html
    assert "<li>Ends in <code>&lt;|eos|&gt;</code></li>" in html


PIECES = ["<b>", "<script>", "`", "```", "~~~", "\n", "\n\n", "\\", "[a](", ")", "|", "-|-", " "]


@given(st.lists(st.sampled_from([*PIECES, END_OF_CARD]), max_size=10).map("".join))
def test_a_description_holds_no_html_and_leaves_the_rest_alone(description):
    html = described(description)
    assert not re.search("<(b|script|!--)[ >]", html)
    assert "<h2>Citation</h2>" in html


def test_the_card_says_what_was_left_out_and_which_odd_tokens_were_found():
    made = entry(Name("bpe", "mya_mymr", 8192))
    corpus = replace(
        made.corpus,
        documents=1000,
        left_out=(LeftOut("copies", 30, 5000),),
        converted=(LeftOut("Zawgyi to Unicode", 850, 2_000_000),),
    )
    made = replace(made, corpus=corpus, findings={"mojibake": 7, "key": 0})
    # An earlier release trained a smaller size on the same text, as it stood.
    earlier = entry(Name("bpe", "mya_mymr", 4096))
    earlier = replace(earlier, corpus=replace(corpus, left_out=(), converted=()))
    rows, (source,) = rows_of(Manifest("mya_mymr").adding([earlier, made])), corpus.sources
    assert ["mya_mymr", source, "Left out: copies", "30 of 1,000", "5kb"] in rows
    assert ["mya_mymr", source, "Converted: Zawgyi to Unicode", "850 of 1,000", "2mb"] in rows
    assert sum(row[3:4] == ["1,000"] for row in rows) == 1
    assert [str(made.name), "7"] in rows


def test_an_optimal_size_without_scores_gets_empty_cells():
    made = replace(entry(Name("bpe", "afr_latn", 4096), optimal=True), scores=())
    rows = rows_of(Manifest("afr_latn").adding([made]))
    assert ["afr_latn", "bpe 300mb unscaled", "4096", "-", "-", "-", "-"] in rows
