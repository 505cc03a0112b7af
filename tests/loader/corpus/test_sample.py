import pytest

from montok import InputError
from montok.corpus.sample import read_sample, read_start
from support import write_lines

READERS = [read_sample, lambda corpus, lang: read_start(corpus, 10**6, lang=lang)]


@pytest.fixture
def flores(tmp_path):
    """Each document says which file it is from."""
    for part in ("dev", "devtest"):
        (tmp_path / part).mkdir()
        for lang in ("afr_Latn", "eng_Latn", "zho_Hans", "zho_Hant"):
            write_lines(tmp_path / part / f"{lang}.{part}", [f"{lang} {part}"])
    return tmp_path


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("lang", ["afr_latn", "afr-Latn", "afr", "Afrikaans"])
def test_a_parallel_folder_gives_one_language(flores, read, lang):
    assert read(flores / "dev", lang=lang).documents == ["afr_Latn dev"]
    for both in (flores, [flores / "dev", flores / "devtest"]):
        assert read(both, lang=lang).documents == ["afr_Latn dev", "afr_Latn devtest"]


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(
    ("lang", "message"), [("nld_latn", "none for nld_latn"), ("zho", "zho_hans and zho_hant")]
)
def test_a_language_that_is_missing_or_ambiguous_is_refused(flores, read, lang, message):
    with pytest.raises(InputError, match=message):
        read(flores / "dev", lang=lang)


def test_a_file_that_is_named_is_read_whatever_its_language(flores):
    sample = read_sample(flores / "dev" / "eng_Latn.dev", lang="afr_latn")
    assert sample.documents == ["eng_Latn dev"]


def test_an_ordinary_folder_is_read_whole(tmp_path):
    for name in ("new_text", "old_text"):
        write_lines(tmp_path / f"{name}.txt", [name])
    assert read_sample(tmp_path, lang="afr_latn").documents == ["new_text", "old_text"]


def test_without_a_language_all_are_read_with_a_note(flores, caplog):
    assert len(read_sample(flores / "dev").documents) == 4
    assert "Reading all 4 languages" in caplog.text


def test_a_language_is_found_by_its_english_name(flores):
    write_lines(flores / "dev" / "npi_Deva.dev", ["Nepali"])
    assert read_sample(flores / "dev", lang="nepali").documents == ["Nepali"]


def test_a_checksum_that_is_named_by_language_is_no_text(flores):
    write_lines(flores / "dev/afr_Latn.dev.md5", ["d41d8cd98f00b204e9800998ecf8427e"])
    assert read_sample(flores / "dev", lang="afr_latn").documents == ["afr_Latn dev"]


def test_a_file_of_unknown_language_is_refused_but_those_of_flores_are_not(flores):
    for name in ("README", "metadata_dev.tsv", "dev/afr_Latn_abcd1234.txt"):
        write_lines(flores / name, ["Not a language."])
    assert len(read_sample(flores, lang="afr_latn").documents) == 2
    write_lines(flores / "more_afrikaans.txt", ["Nog teks."])
    with pytest.raises(InputError, match=r"more_afrikaans\.txt is unknown"):
        read_sample(flores, lang="afr_latn")
