"""Reads a table or label by its splits."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ._results import Reject, RejectsError, UsageError, describe
from ._worker import Endpoint, Worker, reject_of

if TYPE_CHECKING:
    import pandas


def refuse(reject: Reject) -> None:
    raise RejectsError(f"a row cannot be read: {describe(reject)}")


@dataclass(frozen=True, repr=False)
class Scan:
    """All that a process on any machine needs to read some splits."""

    of: dict[str, Any]
    folder: str
    schema: pa.Schema
    splits: list[Any]
    versions: dict[str, str]
    learnt: dict[str, str]

    @classmethod
    def open(cls, source: Endpoint, table: str | None, query: str | None, columns: Sequence[str] | None) -> "Scan":
        of = {"source": source, "table": table, "query": query}
        with Worker() as worker:
            table_frame, *_, done = worker.ask({"type": "splits", **of})
        schema = table_frame["arrow"].schema
        if columns is not None:
            for name in filter(lambda name: name not in schema.names, columns):
                raise UsageError(f"there is no column `{name}`\nhelp: the columns are {', '.join(schema.names)}")
            schema = pa.schema(schema.field(name) for name in columns)
        return cls(of, os.getcwd(), schema, done["splits"], done["versions"], done["learnt"])

    def read(
        self, splits: Sequence[Any], on_reject: Callable[[Reject], object] = refuse
    ) -> Generator[pa.RecordBatch, None, None]:
        request = {"type": "read", "of": self.of, "versions": self.versions, "columns": self.schema.names}
        # Another machine may lack the folder, and needs it only for a relative path.
        with Worker(self.folder if os.path.isdir(self.folder) else None) as worker:
            for index, split in enumerate(splits):
                for frame in worker.ask({**request, "split": split, "learnt": {} if index else self.learnt}):
                    if frame["type"] == "rows":
                        yield from frame["arrow"]
                    elif frame["type"] == "reject":
                        on_reject(reject_of(frame))


class Rows:
    """A table at its source. Each use reads it anew, as a stream of Arrow batches."""

    def __init__(self, scan: Scan, on_reject: Callable[[Reject], object]) -> None:
        self._scan = scan
        self._on_reject = on_reject

    @property
    def schema(self) -> pa.Schema:
        return self._scan.schema

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self._scan.read(self._scan.splits, self._on_reject)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.schema, self)

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(self, self.schema)

    def to_pandas(self) -> "pandas.DataFrame":
        """With Arrow's types, since NumPy's would round the integers of a column that has a null."""
        import pandas

        return self.to_arrow().to_pandas(types_mapper=pandas.ArrowDtype)


def read(
    source: Endpoint,
    table: str | None = None,
    *,
    query: str | None = None,
    columns: Sequence[str] | None = None,
    on_reject: Callable[[Reject], object] = refuse,
) -> Rows:
    """Opens a table or label, or the result of a SQL query. `table` can be left out if there is only one.

    A row that cannot be read raises `RejectsError`, unless `on_reject` takes it.
    """
    return Rows(Scan.open(source, table, query, columns), on_reject)
