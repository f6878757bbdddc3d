"""The manual's shell examples run in order, with a person who answers the marked rows."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.cli.tables import HEADER, NAMES, ROWS, TRUTH, as_csv, read
from tests.cli.test_regress import YIELD, runs
from tests.cli.test_sources import LINES
from wsal_jax.cli import main

ROOT = Path(__file__).parents[2]
ANSWERS = {"gold": NAMES[TRUTH], "yield": YIELD.astype(str)}
COMMENTS = as_csv([[row[0], row[1].replace("buy now", "subscribe")] for row in ROWS], HEADER[:2])
FILES = {
    "comments.csv": COMMENTS,
    "new.csv": COMMENTS,
    "votes.csv": as_csv(),
    "answers.csv": as_csv([line[:3] for line in LINES], ["item", "worker", "label"]),
    "runs.csv": runs().to_csv(index=False),
}
RULES = re.findall(r"(?ms)^```toml\n(.*?)^```", (ROOT / "docs/quickstart.md").read_text("utf-8"))


def answer(path):
    table = read(path)
    for name in ANSWERS.keys() & set(table) if "wsal_next" in table else ():
        truth = ANSWERS[name][table.iloc[:, 0].astype(int)]
        table[name] = np.where(table["wsal_next"] != "", truth, table[name])
        table.to_csv(path, index=False)


@pytest.mark.parametrize("page", ["README.md", "docs/quickstart.md", "docs/command.md"])
def test_shell_examples(page, folder):
    for name, content in (FILES | {"rules.toml": RULES[0]}).items():
        (folder / name).write_text(content, "utf-8")
    for line in re.findall(r"(?m)^wsal (.*)", (ROOT / page).read_text("utf-8")):
        words = shlex.split(line, comments=True)
        assert main(words) == 0, line
        out = words[words.index("-o") + 1]
        assert (read(out)["prediction"] != "").mean() > 0.7, line
        answer(out)
