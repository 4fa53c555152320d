"""Turns the caller's data into the payloads of frames."""

import sys
from collections.abc import Iterable, Iterator
from typing import Protocol

import pyarrow as pa

FRAME_ROWS = 64 * 1024
FRAME_BYTES = 8 << 20


class Data(Protocol):
    """Anything that gives an Arrow stream, as the tables of PyArrow, pandas, Polars and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


def stream_of(data: Data) -> pa.RecordBatchReader:
    if isinstance(data, pa.RecordBatchReader):
        # Its exceptions would not survive the C interface.
        return data
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        # Left to itself, pandas makes a column of a filtered frame's row numbers, and none of an index `id` of 1, 2, 3.
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        return pa.Table.from_pandas(data.reset_index(named) if named else data, preserve_index=False).to_reader()
    return pa.RecordBatchReader.from_stream(data)


def encode(schema: pa.Schema, batches: Iterable[pa.RecordBatch] = (), compression: str | None = None) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return sink.getvalue()


def payloads(stream: pa.RecordBatchReader) -> Iterator[pa.Buffer]:
    schema = pa.schema(map(_unshared, stream.schema))
    for batch in stream:
        for start in range(0, len(batch), FRAME_ROWS):
            columns = zip(batch.slice(start, FRAME_ROWS).columns, schema.types, strict=True)
            rows = pa.record_batch([_convert(column, type) for column, type in columns], schema=schema)
            yield from (encode(schema, [part]) for part in _small_parts(rows))


def _small_parts(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if rows.nbytes <= FRAME_BYTES or len(rows) == 1:
        yield rows
    else:
        yield from _small_parts(rows.slice(0, len(rows) // 2))
        yield from _small_parts(rows.slice(len(rows) // 2))


def _convert(column: pa.Array, to: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return column.dictionary.cast(to).take(column.indices)
    return column.cast(to)


def _unshared(field: pa.Field) -> pa.Field:
    """A slice of a view or dictionary would take the values of all other rows with it."""
    if pa.types.is_dictionary(field.type):
        field = field.with_type(field.type.value_type)
    return _without_views(field)


def _without_views(field: pa.Field) -> pa.Field:
    if pa.types.is_large_list(field.type):
        return field.with_type(pa.large_list(_without_views(field.type.value_field)))
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_without_views, field.type)))
    if pa.types.is_string_view(field.type):
        return field.with_type(pa.large_string())
    return field.with_type(pa.large_binary()) if pa.types.is_binary_view(field.type) else field
