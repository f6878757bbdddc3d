"""The command's options."""

import argparse
import codecs
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wsal_jax import __version__

_MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="wsal", description="A good model from few true labels.")
    parser.add_argument("--version", action="version", version=f"wsal_jax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for add in (_add_label, _add_regress, _add_predict, _add_demo):
        add(commands)
    # A leading space keeps argparse from reading a value such as "-1,1" as an option.
    options = parser.parse_args([re.sub(r"^(?=-\d+,)", " ", word) for word in argv])
    if options.command == "label":
        options.classes, options.prior = _items(options.classes), _items(options.prior)
    return options


def _add_label(commands: Any) -> None:
    parser = commands.add_parser(
        "label",
        help="turn a table of votes or texts into labels",
        description="Give each row of a table a prediction and class probabilities, report on "
        "each source of votes, and mark the rows to check next.",
        epilog="example: wsal label in.csv --votes 'lf_*' --text text --next 25 -o out.csv",
    )
    _add_files(parser)
    add = parser.add_argument_group("what to learn from").add_argument
    add("--votes", metavar="GLOB", default=[], help="the columns of votes, such as 'lf_*'", **_MANY)
    add(
        "--long",
        type=_three_names,
        default=[],
        metavar="ITEM,SOURCE,LABEL",
        help="the columns of a table with a line for each answer",
    )
    add("--rules", type=Path, metavar="FILE", help="a TOML file of keyword and regex rules")
    add("--gold", metavar="COL", help="a column of true labels, empty where unknown")
    add("--text", metavar="COL", default=[], help="train a classifier on this text", **_MANY)
    add(
        "--embed",
        nargs="?",
        const=True,
        metavar="MODEL",
        help="also embed the text, by a model that is downloaded once; with --classes and no "
        "votes, start from the classes' names",
    )
    add("--features", metavar="GLOB", default=[], help="train one on these columns", **_MANY)
    add("--classes", metavar="CLASS", help="the classes in order, such as ham,spam", **_MANY)
    add("--describe", type=_description, metavar="CLASS=WORDS", help="for each class", **_MANY)
    add("--abstain", metavar="VALUE", default="", help="what abstains, besides an empty cell")
    add("--prior", metavar="SHARE", help="each class's share of rows, such as 0.7,0.3", **_MANY)
    add = _add_round(parser)
    add("--suggest", type=_count, default=0, metavar="N", help="print N keyword rules to consider")


def _add_regress(commands: Any) -> None:
    parser = commands.add_parser(
        "regress",
        help="predict a partly measured column, and choose what to measure next",
        description="Give each row of a table a prediction with a 95% interval, and mark the rows "
        "to measure next.",
        epilog="example: wsal regress runs.csv --target yield --goal maximize --next 5 -o out.csv",
    )
    _add_files(parser)
    add = parser.add_argument_group("what to learn from").add_argument
    add("--target", required=True, metavar="COL", help="the measurements, empty where unknown")
    add("--features", metavar="GLOB", default=[], help="by default, the other columns", **_MANY)
    add = _add_round(parser)
    add("--goal", choices=["maximize", "minimize"], help="seek the best row, not the best model")
    add("--cost", metavar="COL", help="what each row costs to measure")


def _add_predict(commands: Any) -> None:
    parser = commands.add_parser(
        "predict",
        help="apply a saved model to a table",
        description="Give each row of a table, of any length, a saved model's prediction.",
        epilog="example: wsal predict model.wsal new.csv -o predicted.csv",
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="from --save, or wsal.save")
    parser.add_argument("--text", metavar="COL", help="the text column, if it has another name")
    _add_files(parser)


def _add_round(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("what to do next").add_argument
    add("--next", type=_count, default=0, metavar="N", help="mark the N rows that teach most")
    add("--audit", type=_count, default=0, metavar="N", help="mark N more, to measure the quality")
    add("--save", type=Path, metavar="MODEL", help="save the model, for wsal predict")
    return add


def _add_demo(commands: Any) -> None:
    parser = commands.add_parser("demo", help="run three small experiments, offline, and plot them")
    parser.add_argument(
        "-o", "--out", type=Path, default="wsal-demo", help="folder for plots (%(default)s)"
    )


def _add_files(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    add("table", type=Path, metavar="TABLE", help="a .csv, .tsv, .xlsx, .parquet or .json(l) file")
    add("-o", "--out", type=Path, required=True, help="the file to write, in any of those formats")
    add("--encoding", type=_encoding, metavar="NAME", help="of a text file that is not UTF-8")
    add("--sheet", metavar="NAME", help="of a workbook (the first that has the columns)")
    add("--no-quotes", dest="quotes", action="store_false", help="for a TSV that quotes no cell")


def _items(words: list[str] | None) -> list[str] | None:
    """An option's values, given as several words or as one with commas."""
    return words[0].split(",") if words and len(words) == 1 else words


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number of rows, not {text!r}")
    return int(text)


def _description(text: str) -> tuple[str, str]:
    label, _, words = text.partition("=")
    if not label.strip() or not words.strip():
        raise argparse.ArgumentTypeError(f"expected such as 'spam=an advert', not {text!r}")
    return label, words


def _three_names(text: str) -> list[str]:
    if len(names := [name.strip() for name in text.split(",")]) != 3:
        raise argparse.ArgumentTypeError(f"expected three columns with commas, not {text!r}")
    return names


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"expected one such as cp1252, not {name!r}") from None
    return codecs.lookup(name).name
