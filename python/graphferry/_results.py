"""Reports and errors."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import islice
from pathlib import Path
from typing import Any, Literal, TypeAlias

Reject: TypeAlias = dict[str, Any]
"""A line of a rejects file, with at least `table`, `origin`, `reason` and `row`."""


@dataclass(frozen=True)
class Counts:
    """What became of some rows. `read` is the sum of the others."""

    read: int
    written: int
    rejected: int
    filtered: int
    unknown: int


@dataclass(frozen=True)
class TableReport(Counts):
    """The counts of one table or label."""

    name: str
    kind: Literal["rows", "vertices", "edges"]


@dataclass(frozen=True)
class Report(Counts):
    """The account of a run."""

    status: Literal["succeeded", "rejects", "failed", "planned"]
    seconds: float
    tables: Sequence[TableReport]
    notes: Sequence[str] = ()
    """What the target has left for you to do."""
    run: str | None = None
    resumable: bool = False
    """`graphferry resume` can go on with the `run`."""
    rejects_file: Path | None = None
    _rejects: Sequence[Reject] = field(default=(), repr=False)

    def rejects(self) -> Iterator[Reject]:
        """The rows that were set aside."""
        if self._rejects or not self.rejects_file:
            yield from self._rejects
        else:
            with self.rejects_file.open(encoding="utf-8") as lines:
                yield from map(json.loads, lines)


def report_of(report: Mapping[str, Any], rejects: Sequence[Reject] = ()) -> Report:
    """From the JSON of `--report`, which can gain fields."""

    def known(kind: type[Counts], values: Mapping[str, Any]) -> dict[str, Any]:
        return {each.name: values[each.name] for each in fields(kind) if each.name in values}

    parsed = {
        "tables": [TableReport(**known(TableReport, table)) for table in report["tables"]],
        "rejects_file": Path(report["rejects_file"]) if "rejects_file" in report else None,
        "_rejects": rejects,
    }
    return Report(**known(Report, {**report, **parsed}))


class Error(Exception):
    """A failure, in the binary's own words. It has a `report` if a run had begun."""

    def __init__(self, message: str, report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report


class UsageError(Error):
    """The request or job is wrong. Nothing was written, and another try would fail too."""


class RejectsError(Error):
    """Some rows could not be read or written. A run has loaded the others."""


def failure(is_usage: bool, message: str, advice: str | None, report: Report | None) -> Error:
    return (UsageError if is_usage else Error)(f"{message}\nhelp: {advice}" if advice else message, report)


def describe(reject: Reject) -> str:
    place = ", ".join(f"{name} {value}" for name, value in reject["origin"].items())
    column = f", column {reject['column']}" if reject.get("column") else ""
    return f"{place}{column}: {reject['reason']}"


def checked(report: Report) -> Report:
    """Raises for rejects beyond the job's budget, which nobody should be able to overlook."""
    if report.status != "rejects":
        return report
    where = f", and are in {report.rejects_file}" if report.rejects_file else ""
    summary = f"{report.rejected + report.unknown} of {report.read} rows were rejected{where}"
    raise RejectsError("\n  ".join([summary, *map(describe, islice(report.rejects(), 5))]), report)
