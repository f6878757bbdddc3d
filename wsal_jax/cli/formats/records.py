"""JSON Lines, and JSON files that hold one list of records."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from wsal_jax.cli.formats.common import Reading, batched, create_text, open_text, suffix
from wsal_jax.cli.table import Output, Table, as_values


def read(path: Path, how: Reading) -> Iterator[Table]:
    """The file is read twice, since its last record may bring a new column."""
    names = list({key: None for _, record in _records(path, how) for key in record})
    for batch in batched(_records(path, how)):
        columns = [[record.get(name) for _, record in batch] for name in names]
        yield Table(path, names, columns, np.array([number for number, _ in batch]))


def write(draft: Path, path: Path, outputs: Iterable[Output], how: Reading) -> None:
    start, between, end = ("[\n", ",\n", "\n]\n") if suffix(path) == ".json" else ("", "\n", "\n")
    with create_text(draft, path) as file:
        for count, line in enumerate(line for output in outputs for line in _lines(output)):
            file.write((between if count else start) + line)
        file.write(end)


def _records(path: Path, how: Reading) -> Iterator[tuple[int, dict[str, Any]]]:
    with open_text(path, how.encoding) as file:
        if suffix(path) == ".json":
            whole = _parsed(file.read(), path, 1)
            values: Iterable = enumerate(whole if isinstance(whole, list) else [None], 1)
        else:
            values = ((n, _parsed(line, path, n)) for n, line in enumerate(file, 1) if line.strip())
        for number, value in values:
            if not isinstance(value, dict):
                raise ValueError(
                    f"row {number} of {path} is not a record. A .json file holds one list of "
                    'records such as {"text": "hello"}, and a .jsonl file one record a line.'
                )
            yield number, value


def _parsed(text: str, path: Path, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        is_lines = suffix(path) == ".json" and error.msg == "Extra data"
        fix = "If it has one record a line, name it .jsonl" if is_lines else "Correct it"
        line = first_line + error.lineno - 1
        raise ValueError(f"line {line} of {path} is not JSON: {error.msg}. {fix}.") from None


def _lines(output: Output) -> Iterator[str]:
    names, columns = output.keys(), output.columns
    for rows in batched(range(len(output.table))):
        values = (as_values(column[rows[0] : rows[-1] + 1]) for column in columns)
        for cells in zip(*values, strict=True):
            record = dict(zip(names, map(_without_nan, cells), strict=True))
            yield json.dumps(record, ensure_ascii=False, default=str)


def _without_nan(cell: Any) -> Any:
    return None if isinstance(cell, float) and math.isnan(cell) else cell
