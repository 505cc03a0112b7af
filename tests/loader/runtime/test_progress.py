from montok.runtime.progress import READING, labelled, unit_of


def test_a_label_keeps_the_unit_and_a_callback_gets_three_plain_arguments():
    calls = []
    progress = labelled(lambda stage, done, total: calls.append((stage, done, total)), "afr_latn")
    progress(READING, 5, 9)
    progress("Reading")
    assert calls == [("afr_latn: Reading", 5, 9), ("afr_latn: Reading", 0, None)]
    assert [unit_of(stage) for stage, _, _ in calls] == ["bytes", "items"]
