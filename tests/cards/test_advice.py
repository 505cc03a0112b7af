import re

from montok_cards.suite_card import CARD_PATH, derived_files
from montok_manifests.manifest import Manifest
from montok_manifests.names import Name
from support.made_up_suites import entry, full_language


def advice_in(manifests):
    """The cells of each row of the card's table."""
    card = derived_files(manifests)[CARD_PATH].decode()
    section = card.partition("## Which one")[2].partition("\n## ")[0]
    rows = [line.replace("\\", "") for line in section.splitlines() if line.startswith("|")]
    return [re.findall(r"([a-z]+_\w{8}_\d+)\w+`?(?: \((\w+) than)?", row) for row in rows[2:]]


def test_each_model_size_gets_the_bpe_nearest_to_the_scaling_law():
    (row,) = advice_in([full_language("afr_latn")])
    assert row == [(f"bpe_afr_latn_{vocab}", "") for vocab in (8192, 32768, 65536)]


def test_a_language_gets_only_sizes_that_it_has_and_a_far_one_is_marked():
    names = [Name("bpe", "amh_ethi", 4096), Name("unigram", "amh_ethi", 32768)]
    (row,) = advice_in([Manifest("amh_ethi").adding(map(entry, names))])
    unigram = "unigram_amh_ethi_32768"
    assert row == [("bpe_amh_ethi_4096", "smaller"), (unigram, ""), (unigram, "smaller")]
