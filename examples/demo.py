"""Train, validate, load and measure a suite on real text: `python examples/demo.py [FOLDER]`.

The text is Django's user interface, as its community translated it. `pip install ".[demo]"`
installs Django, and the translations are gettext catalogues inside that package.
"""

import gettext
import re
import sys
from importlib.resources import files
from pathlib import Path

import montok
from montok.evaluation.api import build_report
from montok.evaluation.page import write_page
from montok_publisher import Job, train, validate_suite
from montok_publisher.cli.terminal import aligned, print_in_utf8, say, showing_progress

LOCALES = {
    "afr_latn": "af",
    "arb_arab": "ar",
    "ben_beng": "bn",
    "ell_grek": "el",
    "hin_deva": "hi",
    "kor_hang": "ko",
    "rus_cyrl": "ru",
    "tha_thai": "th",
    "tur_latn": "tr",
}
SIZES = [400, 800]
MAINSTREAM = "openai-community/gpt2"
PLACEHOLDER = re.compile(r"%(\(\w+\))?[sdr]|\{\w*\}|<[^>]+>")


def read_catalogues(locale: str) -> dict[str, str]:
    """Return Django's translations into one locale, by their English message."""
    translations = {}
    for path in sorted(Path(str(files("django"))).glob(f"**/{locale}/LC_MESSAGES/*.po")):
        with path.with_suffix(".mo").open("rb") as file:
            catalogue = gettext.GNUTranslations(file)
        # gettext cannot list a catalogue's messages, so they are taken from its source file.
        for quoted in re.findall(r'^msgid ((?:".*"\n)+)', path.read_text("utf-8"), re.MULTILINE):
            english = "".join(line[1:-1] for line in quoted.splitlines())
            if english and catalogue.gettext(english) != english:
                translations[english] = catalogue.gettext(english)
    return translations


def write_texts(folder: Path) -> None:
    """Write `train/<lang>.txt`, and `test/<lang>.txt` with the same messages in each language."""
    texts = {lang: read_catalogues(locale) for lang, locale in LOCALES.items()}
    texts["eng_latn"] = {message: message for text in texts.values() for message in text}
    in_all = sorted(m for m in texts["eng_latn"] if all(m in text for text in texts.values()))
    held_out = [message for message in in_all if len(message.split()) >= 3][::2]
    for lang, text in texts.items():
        for part, messages in {"train": sorted(text.keys() - held_out), "test": held_out}.items():
            lines = (" ".join(PLACEHOLDER.sub("", text[message]).split()) for message in messages)
            (folder / part).mkdir(parents=True, exist_ok=True)
            (folder / part / f"{lang}.txt").write_text("\n".join(lines) + "\n", "utf-8")


def main(folder: Path) -> None:
    write_texts(folder)
    suite, languages = folder / "suite", ["eng_latn", *LOCALES]
    with showing_progress() as progress:
        for lang in languages:
            job = Job(
                folder / "train" / f"{lang}.txt",
                lang,
                vocab=SIZES,
                eval=folder / "test" / f"{lang}.txt",
                credit="Django's translations, by the Django Software Foundation and contributors",
                data_license="BSD-3-Clause",
                license="apache-2.0",
            )
            train(job, suite, overwrite=True, progress=progress)

    validation = validate_suite(suite)
    if validation.faults:
        sys.exit("\n".join(validation.faults))
    say(f"Trained and validated {validation.tokenizers} tokenizers in {len(languages)} languages.")

    tokenizer = montok.load("bpe", "ben_beng", SIZES[-1], repo=suite)
    sentence = "আপনার পাসওয়ার্ড পরিবর্তন করুন"  # "Change your password"
    say(f'montok.load("bpe", "ben_beng", {SIZES[-1]}, repo="{suite}")')
    say(f"encodes {sentence!r} in {len(tokenizer.encode(sentence))} tokens.")

    try:
        report = build_report([suite, MAINSTREAM], [folder / "test"], vocab=SIZES[-1], details=True)
    except (montok.OfflineError, montok.NotFoundError):
        say(f"{MAINSTREAM} cannot be downloaded here, so the comparison leaves it out.")
        report = build_report([suite], [folder / "test"], vocab=SIZES[-1], details=True)
    tokens = {(r.lang, r.tokenizer == MAINSTREAM): f"{r.tokens:,}" for r in report.results}
    print(f"\nTokens for the same {report.results[0].documents} messages, which no training saw:")
    rows = [(lang, tokens[lang, False], tokens.get((lang, True), "-")) for lang in languages]
    print(*aligned([("Language", f"montok, {SIZES[-1]:,} entries", "GPT-2"), *rows], 1), sep="\n")
    print("These messages are of the same kind as the training text, which favours montok.\n")

    say(f"Open the suite's card: {suite / 'README.md'}")
    say(f"Open the HTML report:  {write_page(report, folder / 'report.html')}")


if __name__ == "__main__":
    print_in_utf8()
    main(Path(sys.argv[1] if sys.argv[1:] else "build/django"))
