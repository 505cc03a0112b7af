import re
import unicodedata
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from montok.learning import copies
from montok.learning.copies import marking_copies

PAGE = "Die hotel lê naby die strand, en het kamers met 'n uitsig oor die see."


def flags(*batches):
    encoded = (SimpleNamespace(documents=[text.encode() for text in texts]) for texts in batches)
    return [flag for _, is_copy in marking_copies(encoded) for flag in is_copy]


def find(texts):
    return np.flatnonzero(flags(texts)).tolist()


LONG_PAGE = f"{PAGE} Ontbyt word elke oggend op die stoep bedien, en die tuin het 'n swembad."
WITHIN_NUMBERS = [
    ("2021-03-04 10:15", "1999/12/31"),
    ("#7", "#123456"),
    ("4 March 2021", "30 September 1999"),
    ("4 de marzo de 2021", "30 de septiembre de 1999"),
    ("๔ มีนาคม ๒๕๖๔", "๒๘ กุมภาพันธ์ ๒๕๔๒"),
    ("၄ မတ်လ ၂၀၂၁", "၂၈ ဖေဖော်ဝါရီလ ၁၉၉၉"),
]
BEYOND_NUMBERS = [
    ("March 4, 2021", "September 3rd, 1999"),
    ("March 2021", "September 1999"),
    ("Monday, March 4, 2021", "Friday, September 3, 1999"),
    ("Monday 4 March 2021", "Friday 3 September 1999"),
    ("Monday the 1st of March", "Friday the 3rd of September"),
    ("Mon Mar 4 10:15 am CET 2021", "Fri Sep 30 11:59 pm CEST 1999"),
    ("4 Mart 2021 Pazartesi", "30 Eylül 1999 Cuma"),
    ("2021. március 4., hétfő", "1999. szeptember 30., péntek"),
    ("segunda-feira, 4 de março", "sábado, 30 de setembro"),
    ("Thứ Hai, ngày 4 tháng 3", "Chủ nhật, ngày 30 tháng 9"),
    ("2021年3月4日星期一", "1999年9月30日星期五"),
    ("วันจันทร์ที่ 4 มีนาคม พ.ศ. 2564", "วันศุกร์ที่ 30 กันยายน พ.ศ. 2542"),
]


@pytest.mark.parametrize("dates", WITHIN_NUMBERS + BEYOND_NUMBERS)
@pytest.mark.parametrize("at", [0, LONG_PAGE.index(" uitsig"), len(LONG_PAGE)])
def test_a_page_with_another_date_is_a_copy(dates, at):
    dated = [f"{LONG_PAGE[:at]} {date} {LONG_PAGE[at:]}" for date in dates]
    assert find([*dated, dated[0].replace("oggend", "aand")]) == [1]
    if dates in WITHIN_NUMBERS:
        assert find([LONG_PAGE, *dated]) == [1, 2]


def test_tables_under_one_heading_are_no_copies():
    heading = "The best players of the season, with the goals that each of them has scored: "
    teams = [f"{name}a 12 {name}o 9 {name}e 7 " * 9 for name in ("Mari", "Lucian")]
    assert find([heading + team for team in teams]) == []


def test_short_lines_and_sums_are_never_copies():
    assert find(["    return self", "12 + 30 = 42" * 9, "Chapter 7"] * 2) == []


@given(st.lists(st.text("abé中ก่𞤀 ,!\n", max_size=4), min_size=1), st.integers(0, 9))
def test_without_numbers_copies_are_the_documents_with_the_same_letters(ends, cut):
    texts = [PAGE + end for end in ends]
    letters = [[c for c in text if unicodedata.category(c)[0] in "LM"] for text in texts]
    found = flags(texts[:cut], texts[cut:])
    assert found == [own in letters[:index] for index, own in enumerate(letters)]


def test_a_full_table_forgets_old_documents_and_invents_no_copy(monkeypatch):
    monkeypatch.setattr(copies, "_TABLE_SIZE", 4 * copies._BUCKET)
    pages = [f"{PAGE} {re.sub('[0-9]', lambda d: chr(97 + int(d[0])), str(n))}" for n in range(999)]
    assert flags([*pages, pages[-1]]) == [False] * 999 + [True]
