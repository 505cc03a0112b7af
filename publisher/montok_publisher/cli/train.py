"""`montok train`: one type of tokenizer, for one language."""

from dataclasses import replace
from typing import Any

import click
from click.core import ParameterSource

import montok_publisher
from montok.corpus import Corpus, EvalCorpus, Mixture
from montok.text.pipeline import NORMALIZERS, SPECIAL_TOKENS
from montok_manifests.names import DEFAULT_TRANSITION, SCALINGS, parse_target
from montok_manifests.tokenizer_types import COUNTINGS, MERGES, TYPES, SentencePieceOptions
from montok_publisher.chat_template import read_chat_template
from montok_publisher.cli import options as shared
from montok_publisher.cli import reports
from montok_publisher.cli.options import choice, listed, option
from montok_publisher.cli.terminal import run, say, warn
from montok_publisher.job import Job

_BY_NAME = "  [default: recognised by its name]"


def _number_or_path(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


@click.command()
@click.argument("corpus", nargs=-1, required=True)
@option("--lang LANG", "Language and script, as in vie_latn.", required=True)
@option("--out DIR", "The suite folder to create or add to.", required=True)
@option(f"--type {'|'.join(TYPES)}", "The type of tokenizer.", default=Job.type)
@listed(
    "--vocab N,N,...",
    "Vocabulary sizes, special tokens included.  "
    f"[default: {','.join(map(str, Job.vocab))}; none with --target-tokens]",
    int,
    "whole numbers, as in 8192,16384",
)
@listed(
    "--transition 0.8,0.9",
    "For SuperBPE: the share of the vocabulary that is learned before merges may cross words.  "
    f"[default: {DEFAULT_TRANSITION}]",
    float,
    "fractions with a point, as in 0.8,0.9",
)
@listed(
    "--target-tokens N,N,...",
    "Find the smallest vocabulary that encodes the --eval text in at most N tokens. In place of N, "
    "name a tokenizer of the suite to match its count on a translation of that text.",
    parse_target,
    "token counts, as in 56000,60000, or a tokenizer's name",
)
@option("--max-vocab N", "The largest size to try for a target.", default=Job.max_vocab)
@option("--size 300mb", "How much of the corpus to read.  [default: all]")
@choice(
    "--scaling",
    SCALINGS,
    "scaled multiplies --size by the language's byte premium, so that every language trains on "
    "the same amount of content.",
)
@option(
    "--byte-premium N|FOLDER",
    "For --scaling scaled: the bytes that the language needs per byte of English, or a folder of "
    "parallel text to measure that on.  [default: from montok's table]",
    type=_number_or_path,
)
@listed(
    "--shares 0.7,0.3",
    "The fraction of --size to take from each CORPUS.",
    float,
    "a number for each CORPUS, as in 0.7,0.3",
)
@option("--upsample", "Repeat a CORPUS that is too short for its share.")
@option(
    "--temperature T",
    "Upsample small languages or corpora: each gets a share in proportion to size^(1/T).",
    type=float,
)
@option(
    "--balance FOLDER",
    "For fairbpe: parallel text on which to even out the languages' token counts.  "
    "[default: held-out text, corrected by byte premiums]",
)
@option(
    "--fairness F",
    "For fairbpe: 0 aims for the lowest mean token count, and 1 for equal counts in all.",
    default=Job.fairness,
)
@option(
    "--eval CORPUS",
    "Text to score the tokenizers on; repeatable. From a FLORES-style folder, the files of --lang "
    "are read.  [default: up to 1% of the corpus, held out]",
    multiple=True,
)
@option("--also-eval CORPUS", "A second text to score on.", multiple=True)
@option("--eval-config NAME", "The config, if --eval is a Hub dataset.  [default: --config]")
@option("--eval-split NAME", "The split, if --eval is a Hub dataset.", default="test")
@option(
    "--pretokenizer marks|gpt2|qwen35|REGEX",
    "How text is split into pre-tokens, which merges do not cross.",
    default="marks",
)
@choice("--normalize", NORMALIZERS, "Unicode normalisation of the input.")
@shared.runtime_option
@option("--split-digits", "Never put two digits in one token.")
@option(
    "--special TOKEN",
    "A special token. Repeat the option for each token, in order of id; they replace the defaults. "
    "A range such as '<r_{0..9}>' gives several.",
    "special_tokens",
    multiple=True,
    default=SPECIAL_TOKENS,
)
@option(
    "--added-token TOKEN",
    "A token that stays whole and that decoding does not skip, such as <think>. Repeatable.",
    "added_tokens",
    multiple=True,
)
@option("--bos-token TOKEN", f"The special token that begins a text.{_BY_NAME}")
@option("--eos-token TOKEN", f"The special token that ends a text.{_BY_NAME}")
@option("--pad-token TOKEN", f"The special token that pads a batch.{_BY_NAME}")
@option("--add-bos", "Begin every encoding with the BOS token.")
@option(
    "--chat-template FILE",
    "The chat template: a Jinja file, or a tokenizer_config.json that holds one.",
)
@choice(
    "--merges",
    MERGES,
    "characters builds each character from its bytes, and never joins part of a character to "
    "anything else. bytes may join any bytes, as the tokenizers library does.",
)
@choice(
    "--counting",
    COUNTINGS,
    "documents counts repeated text and copied pages once. occurrences counts the corpus exactly "
    "as it is, as the tokenizers library does.",
)
@option("--min-frequency N", "Do not merge pairs with a lower count than this.", default=2)
@option(
    "--coverage SHARE",
    "For SentencePiece types: the share of the corpus's characters to give a piece.",
    default=SentencePieceOptions.coverage,
)
@option(
    "--byte-fallback/--no-byte-fallback",
    "For SentencePiece types: encode a character without a piece as bytes, not as <unk>.",
    default=True,
)
@shared.corpus_options
@option("--credit TEXT", "Who made the corpus, or its public address, for the card.")
@option("--data-license TEXT", "The licence of the corpus, for the card.")
@option("--license ID", "The licence of the tokenizers, as a Hub id such as apache-2.0.")
@shared.threads_option
@shared.memory_option
@option(
    "--overwrite", "Train again and replace tokenizers of the same name, even if their ids change."
)
def train(out: str, **options: Any) -> None:
    """Train tokenizers on a corpus, validate them and add them to a suite.

    CORPUS is a file (text, JSON, JSON Lines, CSV, TSV, Parquet or xlsx; plain, compressed, or in a
    zip or tar), a folder, a glob, hf://datasets/ORG/NAME/FILE, or hf://datasets/ORG/NAME.

    \b
    Examples:
      montok train vie_latn.txt --lang vie_latn --vocab 8192,16384,32768 --out suite
      montok train vie_latn.txt --lang vie_latn --type superbpe --transition 0.8,0.9 --out suite
      montok train vie_latn.txt --lang vie_latn --target-tokens 70000 --eval dev.txt --out suite
      montok train ntrex --lang mul_zyyy --type fairbpe --balance flores/dev --out suite
    """
    running = {key: options.pop(key) for key in ("threads", "memory", "overwrite")}
    job = _job(options)  # It is checked before the trainers are imported, which takes a moment.
    made = run(montok_publisher.train, job, out, **running)
    if made.tokenizers:
        reports.print_entries(made.tokenizers, scores=2)
    reports.print_fairness(made.tokenizers)
    say(*(f"{target.tokens:,} tokens: {target.name}" for target in made.targets if target.reached))
    reports.print_left_out(made.tokenizers)
    reports.print_omissions(made)
    if not made.tokenizers:
        click.get_current_context().exit(1)
    if not made.tokenizers[0].scores:
        warn("There are no scores: the corpus is too small to hold text out. Give --eval.")


def _job(options: dict[str, Any]) -> Job:
    reading = shared.take_reading(options)
    text = Corpus(options["corpus"], **reading)
    source_of = click.get_current_context().get_parameter_source
    given = {k: v for k, v in options.items() if source_of(k) is not ParameterSource.DEFAULT}
    given["corpus"] = text
    if shares := given.get("shares"):
        # One reading option may suit only some of the parts, as `--text-field` does only the JSON.
        given["corpus"] = Mixture([EvalCorpus(each, **reading) for each in text.addresses], shares)
    if "chat_template" in given:
        given["chat_template"] = read_chat_template(given["chat_template"])
    if "balance" in given:
        given["balance"] = EvalCorpus.like(text, given["balance"])
    for key in given.keys() & {"eval", "also_eval"}:
        config = options["eval_config"] or text.config
        # Set a split only for a Hub dataset, or a mistyped `data/test` would be taken for one.
        on_hub = config or text.split or any(source.startswith("hf://") for source in given[key])
        split = options["eval_split"] if on_hub else None
        given[key] = replace(EvalCorpus.like(text, given[key]), config=config, split=split)
    return Job.from_options(given)
