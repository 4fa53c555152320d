"""Runs jobs, with or without rows of the caller."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ._arrow import Data, encode, payloads, stream_of
from ._process import Process
from ._results import Error, Report, UsageError, checked, failure, report_of
from ._worker import Endpoint, Frame, Worker, reject_of

Columns: TypeAlias = str | Sequence[str]
End: TypeAlias = Columns | Mapping[str, Columns]
"""The columns that hold the id of an edge's end, or `{"label": LABEL, "id": COLUMNS}`."""


def run(
    job: str | os.PathLike[str] | Mapping[str, Any],
    *,
    defines: Mapping[str, str] | None = None,
    tables: Mapping[str, Data] | None = None,
) -> Report:
    """Runs a job file, native or another tool's, or a native job that is given as a dictionary.

    `defines` are the job's variables. `tables` are the source of such a dictionary.
    Rejects beyond the job's `max_rejects` raise `RejectsError`.
    """
    if isinstance(job, Mapping):
        return checked(execute(job, tables or {}, defines))
    if tables:
        raise UsageError("a job file cannot read `tables`\nhelp: give the job as a dictionary")
    return checked(_run_file(os.fspath(job), defines or {}))


def write(
    data: Data,
    target: Endpoint,
    label: str | None = None,
    *,
    id: Columns | None = None,
    from_: End | None = None,
    to: End | None = None,
    key: Columns | None = None,
    mode: Literal["upsert", "insert", "skip", "update", "delete", "replace"] | None = None,
    dangling: Literal["allow", "reject", "stub", "fail"] | None = None,
    max_rejects: int | str | None = None,
    rejects: str | os.PathLike[str] | None = None,
) -> Report:
    """Loads rows as one label or table. The keywords are those of a job file.

    `label` can be left out if the rows have a column `~label`. Nothing is written until `data` has ended.
    """
    stream = stream_of(data)
    mapping = {"label": label, "id": id, "from": from_, "to": to, "key": key}
    settings = {"mode": mode, "dangling": dangling, "max_rejects": max_rejects, "rejects": rejects}
    return run(job_for(stream.schema.names, target, mapping, settings), tables={label or "rows": stream})


def job_for(
    columns: Sequence[str], target: Endpoint, mapping: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The job that writes one table of the caller. `None` leaves a key out."""
    mapping = {name: _literal(value) for name, value in mapping.items() if value is not None}
    if "label" not in mapping and "~label" not in columns:
        raise UsageError("the rows have no label\nhelp: give the label or table to write as `label`")
    is_edges = "from" in mapping or "to" in mapping or "~from" in columns
    kind = "edges" if is_edges else "vertices" if "id" in mapping or "~id" in columns else "tables"
    return {"target": target, kind: [mapping], **{name: value for name, value in settings.items() if value is not None}}


def _literal(value: Any) -> Any:
    """Keeps a name from being read as a variable."""
    if isinstance(value, str):
        return value.replace("${", "$${")
    if isinstance(value, Mapping):
        return {name: _literal(part) for name, part in value.items()}
    return list(map(_literal, value)) if isinstance(value, Sequence) else value


def execute(job: Mapping[str, Any], tables: Mapping[str, Data], defines: Mapping[str, str] | None = None) -> Report:
    """Runs a job in a worker. Rejects are no error."""
    frames: list[Frame] = []

    def report() -> Report | None:
        rejects = [reject_of(frame) for frame in frames if frame["type"] == "reject"]
        return next((report_of(frame["report"], rejects) for frame in frames if frame["type"] == "report"), None)

    try:
        _exchange({"type": "run", "job": job, "defines": defines or {}}, tables, frames)
    except Error as error:
        error.report = error.report or report()
        raise
    finished = report()
    assert finished
    return finished


def plan(job: Mapping[str, Any], tables: Mapping[str, Data]) -> dict[str, Any]:
    """What the job's first phase would do."""
    frames: list[Frame] = []
    _exchange({"type": "plan", "job": job}, tables, frames)
    return dict(frames[-1]["phases"][0])


def _exchange(request: Frame, tables: Mapping[str, Data], frames: list[Frame]) -> None:
    """Sends a job and its rows, and adds the answer to `frames`."""
    job = request["job"]
    if job.get("target") == "pipe:":
        raise UsageError("the rows that go to `pipe:` would be lost\nhelp: use graphferry.read")
    if tables and job.get("source", "pipe:") != "pipe:":
        raise UsageError(
            "the job has both `tables` and a `source`\nhelp: give that source to the mappings that read it"
        )
    streams = {name: stream_of(data) for name, data in tables.items()}
    # The answer is read meanwhile, since a worker whose output is full reads no more.
    with Worker() as worker, ThreadPoolExecutor(1) as listener:
        answer = listener.submit(frames.extend, worker.answer())
        try:
            _send(worker, {**request, "job": {"source": "pipe:", **job} if streams else job}, streams)
            answer.result()
        except BaseException:
            worker.interrupt()
            raise


def _send(worker: Worker, request: Frame, streams: Mapping[str, Any]) -> None:
    def frames() -> Iterator[tuple[Frame, Any]]:
        for name, stream in streams.items():
            yield {"type": "table", "name": name}, encode(stream.schema)
        yield request, None
        for name, stream in streams.items():
            yield from (({"type": "rows", "table": name}, payload) for payload in payloads(stream))
        if streams:
            yield {"type": "end"}, None

    for header, payload in frames():
        if not worker.send(header, payload):
            return


def _run_file(path: str, defines: Mapping[str, str]) -> Report:
    """Runs it as the command line does, so that it can be resumed and can be another tool's."""
    with tempfile.TemporaryDirectory() as scratch:
        report_file = Path(scratch, "report.json")
        # The values go by the environment, which no process list shows.
        flags = [f"--report={report_file}", *(f"-D{name}" for name in defines)]
        process = Process(["run", *flags, os.path.join(".", path)], env={**os.environ, **defines})
        try:
            errors = process.errors()
        finally:
            process.stop()
        if not report_file.exists():
            raise process.death()
        written = json.loads(report_file.read_bytes())
    if written["status"] == "planned":
        # Another tool's job can ask for a dry run.
        return Report(0, 0, 0, 0, 0, status="planned", seconds=0, tables=[])
    report = report_of(written)
    if report.status == "failed":
        advice = errors[-1].get("help") if errors else None
        raise failure(process.child.returncode == 2, written["error"], advice, report)
    return report
