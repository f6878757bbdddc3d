"""Parquet, through Arrow, which keeps every column's type and pandas' record of its index."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wsal_jax.cli.formats.common import BATCH, Reading
from wsal_jax.cli.table import Column, Output, Table, as_text


def read(path: Path, how: Reading) -> Iterator[Table]:
    with path.open("rb") as raw, pq.ParquetFile(raw) as file:
        schema, done = file.schema_arrow, 0
        for batch in file.iter_batches(BATCH):
            numbers = np.arange(1, len(batch) + 1) + done
            done += len(batch)
            yield Table(path, schema.names, batch.columns, numbers, origin=schema)


def write(draft: Path, path: Path, outputs: Iterable[Output], how: Reading) -> None:
    """Batches wait in a temporary file, since a later one may widen the type of a JSON column."""
    with tempfile.TemporaryFile(dir=draft.parent) as spool:
        types = []
        for output in outputs:
            batch = pa.table(list(map(_typed, output.columns)), output.keys())
            types.append(batch.schema.types)
            with pa.ipc.new_stream(spool, batch.schema) as stream:
                stream.write_table(batch)
        fields = zip(batch.column_names, map(_widest, zip(*types, strict=True)), strict=True)
        schema = pa.schema(list(fields), _metadata(output))
        spool.seek(0)
        with draft.open("wb") as file, pq.ParquetWriter(file, schema) as writer:
            for _ in types:
                columns = pa.ipc.open_stream(spool).read_all().columns
                writer.write_table(
                    pa.table(list(map(_cast, columns, schema.types, strict=True)), schema=schema)
                )


def _typed(column: Column) -> Column:
    """Values of one type keep it. A column that mixes types can only be text."""
    try:
        return pa.array(column) if isinstance(column, list) else column
    except pa.ArrowException, OverflowError, UnicodeError:
        return as_text(column)


def _widest(types: Sequence[pa.DataType]) -> pa.DataType:
    schemas = [pa.schema([("cells", kind)]) for kind in types]
    try:
        kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()
    return pa.large_string() if "struct<>" in str(kind) else kind  # Parquet has no empty record


def _cast(column: Column, kind: pa.DataType) -> Column:
    return as_text(column) if kind == pa.large_string() else column.cast(kind)


def _metadata(output: Output) -> dict[bytes, bytes] | None:
    """The input's own, without what pandas noted about columns that are now replaced."""
    origin = output.table.origin
    metadata = origin.metadata if isinstance(origin, pa.Schema) else None
    if not metadata or b"pandas" not in metadata:
        return metadata
    notes, gone = json.loads(metadata[b"pandas"]), {origin.names[j] for j in output.dropped}
    notes["columns"] = [own for own in notes["columns"] if own["field_name"] not in gone]
    return metadata | {b"pandas": json.dumps(notes).encode()}
