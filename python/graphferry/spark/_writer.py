"""Writes a DataFrame: in its tasks where the plan says that this is safe, and otherwise in one load on the driver."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSourceArrowWriter, DataSourceStreamArrowWriter, WriterCommitMessage
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from .._arrow import encode
from .._jobs import execute, job_for, plan
from .._results import Counts, Error, Report, UsageError, checked
from ._options import Options

REJECTS = ".graphferry/spark-rejects.jsonl"


@dataclasses.dataclass
class Gathered(WriterCommitMessage):
    """A task's rows, for the driver to write."""

    arrow: bytes


@dataclasses.dataclass
class Written(WriterCommitMessage):
    """What became of the rows that a task wrote itself."""

    report: Report


class Load:
    """One write of a DataFrame, or of a micro-batch."""

    def __init__(self, given: Mapping[str, str], schema: StructType, overwrite: bool, is_stream: bool) -> None:
        options = Options(given)
        mapping = {
            "label": options.text("label"),
            "id": options.names("id"),
            "from": _end(options, "from"),
            "to": _end(options, "to"),
            "key": options.names("key"),
        }
        settings = {name: options.text(name) for name in ["mode", "dangling", "max_rejects"]}
        if overwrite and settings["mode"]:
            raise UsageError("the option `mode` contradicts Spark's overwrite\nhelp: use Spark's mode append")
        if overwrite:
            settings["mode"] = "replace"
        self._rejects_file, self._report_file = Path(options.text("rejects") or REJECTS), options.text("report")
        self._table = given.get("label", "rows")
        self._schema = to_arrow_schema(schema.toNullable(), timezone="UTC")
        self._job = job_for(schema.names, options.endpoint(), mapping, settings)
        if is_stream and "edges" in self._job and not (mapping["id"] or {"~id", "~key"} & set(schema.names)):
            # No micro-batch can tell whether a pair of ends will come again.
            self._job["edges"][0].setdefault("key", [])

    def plan(self) -> bool:
        """Checks the job against the target, and says whether the tasks can write."""
        planned = plan(self._job, self._tables([]))
        if not planned["keeps_rows"]:
            # An append must not replace a file.
            self._job.setdefault("mode", "insert")
        return bool(planned["divisible"])

    def prepare(self) -> None:
        """Adds the new properties, so that the tasks do not race to."""
        execute(self._job, self._tables([]))

    def write_part(self, batches: Iterable[pa.RecordBatch]) -> Written:
        # The budget is that of all parts together.
        job = {name: value for name, value in self._job.items() if name != "max_rejects"}
        return Written(execute(job, self._tables(batches)))

    def gather(self, batches: Iterable[pa.RecordBatch]) -> Gathered:
        return Gathered(encode(self._schema, (batch.cast(self._schema) for batch in batches), "zstd").to_pybytes())

    def commit(self, messages: Sequence[Gathered | Written]) -> None:
        reports = [message.report for message in messages if isinstance(message, Written)]
        if reports:
            checked(self._save(_merged(reports, self._job.get("max_rejects"))))
            return
        parts = (pa.ipc.open_stream(message.arrow) for message in messages if isinstance(message, Gathered))
        try:
            report = execute(self._job, self._tables(batch for part in parts for batch in part))
        except Error as error:
            if error.report:
                self._save(error.report)
            raise
        checked(self._save(report))

    def _tables(self, batches: Iterable[pa.RecordBatch]) -> dict[str, pa.RecordBatchReader]:
        alike = (batch.cast(self._schema) for batch in batches)
        return {self._table: pa.RecordBatchReader.from_batches(self._schema, alike)}

    def _save(self, report: Report) -> Report:
        """Spark gives a write's caller no result, so the account goes to files."""
        lines = [json.dumps(reject, ensure_ascii=False) + "\n" for reject in report.rejects()]
        if lines:
            self._rejects_file.parent.mkdir(parents=True, exist_ok=True)
            with self._rejects_file.open("a", encoding="utf-8") as file:
                file.writelines(lines)
            report = dataclasses.replace(report, rejects_file=self._rejects_file.absolute())
        if self._report_file:
            account = dataclasses.asdict(dataclasses.replace(report, _rejects=()))
            shown = {name: value for name, value in account.items() if value is not None and name != "_rejects"}
            Path(self._report_file).write_text(json.dumps(shown, default=str, indent=2) + "\n")
        return report


def _end(options: Options, name: str) -> Any:
    columns, label = options.names(name), options.text(f"{name}_label")
    return {"label": label, "id": columns or f"~{name}"} if label else columns


def _merged(reports: Sequence[Report], budget: str | None) -> Report:
    def total(parts: Sequence[Counts]) -> dict[str, Any]:
        return {count.name: sum(getattr(part, count.name) for part in parts) for count in dataclasses.fields(Counts)}

    counts, tables = total(reports), [table for report in reports for table in report.tables]
    allowed = float(budget[:-1]) * counts["read"] / 100 if budget and budget.endswith("%") else float(budget or 0)
    return Report(
        **counts,
        status="rejects" if counts["rejected"] > allowed or counts["unknown"] else "succeeded",
        seconds=max(report.seconds for report in reports),
        tables=[dataclasses.replace(table, **total(tables)) for table in tables[:1]],
        notes=list(dict.fromkeys(note for report in reports for note in report.notes)),
        _rejects=[reject for report in reports for reject in report.rejects()],
    )


class BatchWriter(DataSourceArrowWriter):
    def __init__(self, options: Mapping[str, str], schema: StructType, overwrite: bool) -> None:
        self._load = Load(options, schema, overwrite, is_stream=False)
        self._is_divided = self._load.plan()
        if self._is_divided:
            self._load.prepare()

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Gathered | Written:
        return self._load.write_part(iterator) if self._is_divided else self._load.gather(iterator)

    def commit(self, messages: list[Gathered | Written]) -> None:
        self._load.commit(messages)


class StreamWriter(DataSourceStreamArrowWriter):
    """The driver writes each micro-batch, so that changes apply in their order."""

    def __init__(self, options: Mapping[str, str], schema: StructType, overwrite: bool) -> None:
        self._load = Load(options, schema, overwrite, is_stream=True)

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Gathered:
        return self._load.gather(iterator)

    def commit(self, messages: list[Gathered], batchId: int) -> None:
        self._load.plan()
        self._load.commit(messages)
