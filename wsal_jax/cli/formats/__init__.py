"""Read and write tables. Each format is a module with `read` and `write`, imported on use."""

import zlib
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from zipfile import BadZipFile

from wsal_jax.cli.formats.common import Reading, suffix
from wsal_jax.cli.table import Table, join, pa

_MODULES = {
    ".csv": "delimited",
    ".tsv": "delimited",
    ".txt": "delimited",
    ".xlsx": "workbook",
    ".parquet": "parquet",
    ".jsonl": "records",
    ".ndjson": "records",
    ".json": "records",
}


def file_format(path: Path) -> ModuleType:
    """The module for the format that the name of `path` stands for."""
    name = _MODULES.get(suffix(path))
    if name is None or (path.suffix.lower() == ".gz" and name in ("workbook", "parquet")):
        raise ValueError(
            f"cannot tell the format of {path}. Its name must end in {', '.join(_MODULES)}; "
            "from a spreadsheet, save as .xlsx."
        )
    return import_module(f"{__name__}.{name}")


def read_batches(path: Path, how: Reading) -> Iterator[Table]:
    """The rows of a file, in batches with the same columns. There is at least one row."""
    n_rows = 0
    try:
        for batch in file_format(path).read(path, how) if path.stat().st_size else ():
            n_rows += len(batch)
            yield batch
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {how.encoding or 'UTF-8'} text ({error}). Name its encoding, such as "
            "--encoding cp1252 for a spreadsheet's CSV or --encoding utf-16 for its Unicode text."
        ) from None
    except (EOFError, zlib.error, BadZipFile, pa.ArrowException) as error:
        raise ValueError(f"{path} is damaged, or not what its name says: {error}") from None
    if not n_rows:
        raise ValueError(f"{path} has no rows below a header.")


def read_table(path: Path, how: Reading) -> Table:
    return join(list(read_batches(path, how)))
