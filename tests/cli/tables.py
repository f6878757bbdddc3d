"""A small table of votes, and ways to spoil it."""

import csv
import io

import numpy as np
import pandas as pd

from wsal_jax.datasets import make_votes

TRUTH = np.arange(60) % 2
NAMES = np.array(["ham", "spam", ""])
CODES = make_votes(TRUTH, [0.5, 0.5, 0.4], [0.95, 0.9, 0.85])
HEADER = ["id", "text", "x", "lf_a", "lf_b", "lf_c", "gold"]
ROWS = [
    [
        f"{i:03}",
        ["nice song, café", "buy now; cheap"][y] + f" w{i % 7}",
        f"{y * 3 + i % 5 / 4}",
        *NAMES[CODES[i]],
        NAMES[y if i < 4 else -1],
    ]
    for i, y in enumerate(TRUTH)
]
RESULTS = ["prediction", "wsal_prob_ham", "wsal_prob_spam"]


def as_csv(rows=ROWS, header=HEADER, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return file.getvalue()


def edited(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row][HEADER.index(column)] = value
    return as_csv(rows)


def recoded(*labels):
    spelling = dict(zip(NAMES, labels, strict=True))
    return as_csv([[*row[:3], *map(spelling.get, row[3:])] for row in ROWS])


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)
