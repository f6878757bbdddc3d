from pathlib import Path

import numpy as np
import pytest

from wsal_jax.cli.content import read_frame
from wsal_jax.cli.table import Table, texts


def column(*cells, kind=None, known=()):
    table = Table(Path("t.csv"), ["x"], [texts(cells)], np.arange(len(cells)) + 2)
    return read_frame(table, {0: kind}, {0: known})["x"]


@pytest.mark.parametrize(
    "cells",
    [
        ("1359.75", "2e3", "-0.5", ""),
        ("1359,75", "2000", "-,5", "NA"),
        ("1,359.75", "2,000", "-0.5", "n/a"),
        ("1.359,75", "2.000", "-0,5", None),
        ("1\N{NO-BREAK SPACE}359,75", "2 000", "\N{MINUS SIGN}0,5", "NaN"),
        ("1'359.75", "2'000", "-.5", "null"),
    ],
)
def test_numbers_as_people_write_them(cells):
    np.testing.assert_array_equal(column(*cells), [1359.75, 2000, -0.5, np.nan])


@pytest.mark.parametrize(
    "cells",
    [
        ("12", "1,234"),
        ("0.5", "0,75"),
        ("12", "$5", "7"),
        ("12", "inf", "7"),
        ("", "01/02/2024"),
        ("", "2 Jan 2024"),
        ("[1, 2]", "[1, two]"),
    ],
)
def test_a_doubtful_cell_is_named(cells):
    with pytest.raises(ValueError, match=r"row 3, column 'x' holds"):
        column(*cells)


def test_categories_get_one_spelling():
    cells = "Music", " music", "Music", "Co", "CO", "10-20"
    assert column(*cells).tolist() == ["Music", "Music", "Music", "Co", "CO", "10-20"]
    assert column("MUSIC", "1", kind="category", known=["Music", "1"]).tolist() == ["Music", "1"]
