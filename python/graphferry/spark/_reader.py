"""Reads a table's splits in Spark's tasks."""

from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
from pyspark.sql.datasource import DataSourceReader, InputPartition
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema
from pyspark.sql.types import DataType, DecimalType, StringType, StructField, StructType

from .._reading import Scan
from .._results import UsageError
from ._options import Options

# Each task opens the source, which for text is a whole reading.
TASKS = 32


def _open(given: Mapping[str, str], columns: Sequence[str] | None = None) -> tuple[Scan, int]:
    options = Options(given)
    label, query, listed = options.text("label"), options.text("query"), options.names("columns")
    tasks = options.text("tasks") or str(TASKS)
    if not tasks.isdecimal() or int(tasks) == 0:
        raise UsageError(f"`tasks` is `{tasks}`\nhelp: give a whole number above 0")
    return Scan.open(options.endpoint(), label, query, listed if columns is None else columns), int(tasks)


def schema_of(options: Mapping[str, str]) -> StructType:
    scan, _ = _open(options)
    return StructType([StructField(field.name, _spark_type(field)) for field in scan.schema])


def _spark_type(field: pa.Field) -> DataType:
    # Spark's own type for a time of day is off by default.
    if pa.types.is_time(field.type):
        return StringType()
    if pa.types.is_uint64(field.type):
        return DecimalType(20, 0)
    try:
        return from_arrow_type(field.type, prefer_timestamp_ntz=True)
    except TypeError:
        advice = "leave it out with the option `columns`, or cast it in a `query`"
        raise UsageError(f"Spark has no type for column `{field.name}`, a {field.type}\nhelp: {advice}") from None


class Reader(DataSourceReader):
    def __init__(self, options: Mapping[str, str], schema: StructType) -> None:
        self._scan, self._tasks = _open(options, schema.names)
        self._schema = to_arrow_schema(schema, timezone="UTC")

    def partitions(self) -> list[InputPartition]:
        # Neighbours stay together, so that the rows keep their order.
        splits = len(self._scan.splits)
        tasks = max(1, min(splits, self._tasks))
        return [InputPartition(slice(splits * task // tasks, splits * (task + 1) // tasks)) for task in range(tasks)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        for batch in self._scan.read(self._scan.splits[partition.value]):
            yield batch.cast(self._schema)
