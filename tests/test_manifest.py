import codecs
import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from montok import InputError
from montok_cards.card import render_card
from montok_cards.index import render_index
from montok_manifests.manifest import format_manifest, parse_manifest
from support import ENGLISH


@pytest.fixture(scope="module")
def content(built_suite):
    return (built_suite / "manifests/eng_latn.json").read_bytes()


def test_an_entry_describes_its_file_and_its_corpus(built_suite, content):
    document = json.loads(content)
    entry = document["tokenizers"][0]
    path = "bpe_unscaled_tokenizers/bpe_eng_latn_300_1kb_unscaled.json"
    file, text = (built_suite / path).read_bytes(), ENGLISH.read_bytes()
    assert document["format"] == 1
    assert (entry["type"], entry["lang"], entry["vocab"]) == ("bpe", "eng_latn", 300)
    assert entry["files"] == [
        {"path": path, "bytes": len(file), "sha256": hashlib.sha256(file).hexdigest()}
    ]
    assert entry["corpus"]["sources"] == ["eng_latn.txt"]
    assert entry["corpus"]["sha256"] == hashlib.sha256(text).hexdigest()
    assert (entry["corpus"]["bytes"], entry["corpus"]["documents"]) == (len(text), 30)
    assert "held_out" in entry["validation"]["checks"]
    assert str(ENGLISH.parent).encode() not in content


def test_reading_and_writing_gives_the_same_bytes(content):
    assert format_manifest(parse_manifest(content, "m")) == content


def test_an_editor_may_add_a_bom_and_crlf(content):
    saved = codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n")
    assert parse_manifest(saved, "m") == parse_manifest(content, "m")


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match=r"m\.json has format 2.*Upgrade"):
        parse_manifest(b'{"format": 2, "anything": []}', "m.json")


@pytest.mark.parametrize("path", ["../x.json", "/etc/x", "a/../../x", "C:\\x", "a//b", ""])
def test_no_path_may_leave_the_suite(content, path):
    document = json.loads(content)
    document["tokenizers"][0]["files"].append({"path": path, "bytes": 1, "sha256": "0"})
    with pytest.raises(InputError, match="inside the suite"):
        parse_manifest(json.dumps(document).encode(), "m")


def test_a_name_cannot_point_at_another_tokenizer(content):
    document = json.loads(content)
    document["tokenizers"][0]["files"] = document["tokenizers"][1]["files"]
    with pytest.raises(InputError, match="not the one that its name gives"):
        parse_manifest(json.dumps(document).encode(), "m")


@pytest.mark.parametrize(
    "broken", [b"", b"[]", b"{", b"\xff\xff\xff", b"[" * 100_000, b'{"format": 1}']
)
def test_a_broken_manifest_is_named(broken):
    with pytest.raises(InputError, match=r"m\.json is not a valid manifest"):
        parse_manifest(broken, "m.json")


@given(st.data())
def test_a_manifest_with_any_value_changed_is_usable_or_refused_by_name(content, data):
    document = parent = json.loads(content)
    while True:
        key = data.draw(
            st.sampled_from(list(parent if isinstance(parent, dict) else range(len(parent))))
        )
        if (
            not isinstance(parent[key], dict | list)
            or not parent[key]
            or data.draw(st.integers(0, 4)) == 0
        ):
            break
        parent = parent[key]
    parent[key] = data.draw(st.sampled_from([None, True, -1, 0.5, "", "x", [], [1], {}, {"a": 1}]))
    try:
        manifest = parse_manifest(json.dumps(document).encode(), "m.json")
    except InputError as error:
        assert str(error).startswith("m.json")
    else:
        assert render_index([manifest]).count(b"\n") == len(manifest.tokenizers)
        assert render_card([manifest]).startswith(b"---\n")
