import json
import re
from dataclasses import replace

from huggingface_hub import DatasetCard
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import montok
from montok.corpus import Corpus
from montok.pipeline import Pipeline
from montok.store import open_store
from montok_cards.card import END_OF_CARD, render_card
from montok_cards.escaping import code, escape
from montok_manifests.languages import languages
from montok_manifests.manifest import Manifest
from montok_manifests.names import format_path
from montok_publisher.build import train
from montok_publisher.job import Job
from support import ENGLISH, lines_of

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def card_of(suite):
    return (suite / "README.md").read_text(encoding="utf-8")


def test_the_hub_client_reads_the_front_matter(suite):
    train(Job(Corpus(ENGLISH), "nan_latn", [300], license="apache-2.0"), suite)
    data = DatasetCard(card_of(suite)).data
    assert (data.language, data.license) == (["ben", "eng", "nan"], "apache-2.0")
    assert data.configs[0]["data_files"] == [{"split": "train", "path": "index.jsonl"}]


def test_the_card_tells_what_is_there_and_what_is_not(suite):
    train(Job(Corpus(ENGLISH), "afr_latn", [300], credit="A library", data_license="CC0"), suite)
    card = card_of(suite)
    small, large = (json.loads(row) for row in lines_of(suite / "index.jsonl")[1:3])
    scores = f"{small['fertility']:.2f} to {large['fertility']:.2f}"
    assert f"| Bengali (ben_beng) | bpe | 3kb unscaled | 300, 350 | {scores} |" in card
    assert "| afr_latn | eng_latn.txt | 1kb | 30 | A library | CC0 |" in card
    assert "| eng_latn | bpe | 1kb unscaled | 9000 | the corpus fills only" in card
    assert "- Normaliser: `nfc`" in card
    assert "arxiv.org/abs/2510.21909" in card


def test_scores_on_different_texts_are_not_shown_as_one_range(suite):
    (entry,) = train(
        Job(Corpus(ENGLISH), "eng_latn", [380], eval=Corpus(ENGLISH)), suite
    ).tokenizers
    row = next(line for line in card_of(suite).splitlines() if line.startswith("| English"))
    assert f"| 300, 350, 380 | {entry.scores[0].fertility:.2f} |" in row
    assert row.endswith("(30 documents), at 380 |")


def test_the_snippets_run(built_suite, monkeypatch, capsys):
    monkeypatch.chdir(built_suite)
    ids = montok.load("bpe", "ben_beng", 300, repo=".").encode("Hello, world").ids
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
    assert card_of(suite).count("Afrikaans") == 1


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


def test_the_card_of_thousands_of_tokenizers_stays_small(built_suite):
    model = open_store(built_suite).manifest("eng_latn").tokenizers[0]

    def entry(lang, vocab):
        name = replace(model.name, lang=lang, vocab=vocab)
        return replace(model, name=name, files=(replace(model.files[0], path=format_path(name)),))

    sizes = range(1000, 73_000, 1000)
    manifests = [Manifest(lang, tuple(entry(lang, v) for v in sizes)) for lang in languages()]
    card = render_card(manifests)
    assert b"7056 monolingual tokenizers for 98 languages" in card
    assert len(card) < 100_000
