import datetime
import decimal
import gc
import json
import os
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import pandas
import polars
import pyarrow as pa
import pytest

import graphferry
from graphferry import Error, RejectsError, UsageError, _arrow, _jobs

pytestmark = pytest.mark.usefixtures("here")


def rows(source: str, sql: str) -> list[tuple[Any, ...]]:
    return [tuple(row.values()) for row in graphferry.read(source, query=sql).to_arrow().to_pylist()]


def children() -> list[int]:
    return [int(pid) for file in Path("/proc/self/task").glob("*/children") for pid in file.read_text().split()]


def test_a_job_file_gives_its_report() -> None:
    report = graphferry.run(Path("shop/job.yaml"))
    assert report.status == "succeeded" and report.filtered > 0 and report.read == report.written + report.filtered
    assert [(table.name, table.kind) for table in report.tables] == [
        ("store", "vertices"),
        ("product", "vertices"),
        ("sold", "edges"),
    ]
    assert rows("shop/shop.graph", "select count(*) from sold") == [(report.tables[2].written,)]


def test_another_tools_job_takes_defines() -> None:
    reader = {
        "name": "streamreader",
        "parameter": {"sliceRecordCount": 3, "column": [{"type": "string", "value": "a"}]},
    }
    parameter = {"path": "${folder}", "fileName": "rows", "writeMode": "truncate"}
    content = [{"reader": reader, "writer": {"name": "txtfilewriter", "parameter": parameter}}]
    Path("-x.json").write_text(json.dumps({"job": {"setting": {"speed": {"channel": 1}}, "content": content}}))
    assert graphferry.run("-x.json", defines={"folder": str(Path("out").absolute())}).written == 3
    assert [file.read_text() for file in Path("out").iterdir()] == ["a\na\na\n"]


def test_a_bad_job_raises_with_the_binarys_message() -> None:
    Path("job.yaml").write_text("source: shop/stores.csv\ntarget: out.graph\nvertices: [{ id: cod }]\n")
    with pytest.raises(UsageError, match=r"(?s)job.yaml.*`cod`.*help: .*`code`"):
        graphferry.run("job.yaml")
    with pytest.raises(UsageError, match=r"(?s)`cod`.*help: .*`code`"):
        graphferry.run({"source": Path("shop/stores.csv"), "target": "out.graph", "vertices": [{"id": "cod"}]})
    with pytest.raises(UsageError, match="missing.yaml"):
        graphferry.run("missing.yaml")
    with pytest.raises(UsageError, match="both `tables` and a `source`"):
        graphferry.run({"source": "shop/stores.csv", "target": "out.csv"}, tables={"a": pa.table({"id": [1]})})
    with pytest.raises(UsageError, match="no column `cod`"):
        graphferry.read("shop/stores.csv", columns=["cod"])
    with pytest.raises(UsageError, match="no label"):
        graphferry.write(pa.table({"id": [1]}), "out.graph")
    assert not Path("out.graph").exists()


def test_rejects_raise_unless_the_job_has_a_budget() -> None:
    people = pa.table({"id": [1, None, 3]})
    with pytest.raises(RejectsError, match="1 of 3 rows were rejected\n  split person, offset 1") as caught:
        graphferry.write(people, "out.graph", "person")
    assert caught.value.report and [reject["row"] for reject in caught.value.report.rejects()] == [{"id": None}]
    assert rows("out.graph", "select ~id from person") == [(1,), (3,)]
    report = graphferry.write(people, "out.graph", "person", max_rejects=1, rejects="bad.jsonl")
    assert (report.status, len(list(report.rejects()))) == ("succeeded", 1)

    Path("bad.csv").write_text("id,name\n1,a\n2,b,c\n")
    Path("job.yaml").write_text("source: bad.csv\ntarget: bad.graph\n")
    with pytest.raises(RejectsError, match="file bad.csv, line 3"):
        graphferry.run("job.yaml")
    with pytest.raises(RejectsError, match="file bad.csv, line 3"):
        graphferry.read("bad.csv").to_arrow()
    rejects: list[graphferry.Reject] = []
    assert (len(graphferry.read("bad.csv", on_reject=rejects.append).to_arrow()), len(rejects)) == (1, 1)


def test_pandas_polars_and_duckdb_read_a_label() -> None:
    graphferry.write(pa.table({"id": [1, 2], "big": [2**53 + 1, None], "other": ["a", "b"]}), "a.graph", "a")
    label = graphferry.read("a.graph", "a", columns=["big", "~id"])
    assert label.to_pandas()["big"][0] == 2**53 + 1
    assert polars.DataFrame(label).rows() == [(2**53 + 1, 1), (None, 2)]
    # A join reads it twice.
    assert duckdb.sql("select count(*), max(b.big) from label a, label b").fetchall() == [(4, 2**53 + 1)]


def test_pandas_polars_and_duckdb_write() -> None:
    frame = pandas.DataFrame({"id": [1, 2, 3, 4], "name": pandas.Categorical(["a", "b", None, "d"])})
    sources = {
        "filtered": frame[frame.id != 2],
        "indexed": frame.set_index("id").drop(2),
        "both": frame.set_index("id", drop=False).drop(2),
        "polars": polars.DataFrame({"id": [1, 3, 4], "name": ["a", None, "d"]}),
        "categories": polars.DataFrame({"id": [1, 3, 4], "name": ["a", None, "d"]}).cast({"name": polars.Categorical}),
        "duck": duckdb.sql("select * from (values (1, 'a'), (3, null), (4, 'd')) t(id, name)"),
    }
    for name, data in sources.items():
        graphferry.write(data, f"{name}.csv", name)
        assert Path(f"{name}.csv").read_text() == "id,name\n1,a\n3,\n4,d\n", name
    graphferry.write(polars.DataFrame({"tags": [["a", None]], "place": [{"city": "Bern"}]}), "nested.jsonl", "nested")
    assert json.loads(Path("nested.jsonl").read_text()) == {"tags": ["a", None], "place": {"city": "Bern"}}


def test_values_and_names_survive_a_round_trip() -> None:
    values = {
        "~id": "007",
        "${HOME}": "Zürich\n北京",
        "bytes": b"\x00\xff",
        "price": decimal.Decimal("1.50"),
        "day": datetime.date(1900, 1, 1),
        "time": datetime.time(23, 59, 59, 1),
        "local": datetime.datetime(2024, 2, 29, 1, 2, 3, 4),
        "instant": datetime.datetime(2024, 2, 29, tzinfo=datetime.timezone(datetime.timedelta(hours=8))),
        "tags": [1, None],
    }
    graphferry.write(pa.Table.from_pylist([values]), "a.graph", "${USER}")
    assert graphferry.read("a.graph", "${USER}").to_arrow().to_pylist() == [values]


def test_a_graph_goes_to_a_server_and_a_label_is_written_back(space: str) -> None:
    people, knows = pa.table({"id": [1, 2], "name": ["a", "b"]}), pa.table({"from": [1], "to": [2]})
    assert graphferry.run({"target": space}, tables={"person": people, "knows": knows}).written == 3
    more = pa.table({"a": [2, 2], "b": [1, 1], "year": [2020, 2021]})
    graphferry.write(more, space, "met", from_={"label": "person", "id": "a"}, to="b", key="year")
    assert rows(space, "select ~from, ~to, year from met order by 3") == [(2, 1, 2020), (2, 1, 2021)]

    frame = graphferry.read(space, "person").to_pandas()
    graphferry.write(frame[["~id"]].assign(**{"~label": "person"}, loud=frame["name"].str.upper()), space)
    assert rows(space, "select name, loud from person order by 1") == [("a", "A"), ("b", "B")]


def test_only_loads_that_need_no_view_of_all_rows_are_divisible(space: str) -> None:
    towns, roads = pa.table({"~id": [101, 102]}), pa.table({"~from": [101], "~to": [102], "lane": [1]})
    edges = [{"label": "road", "table": "roads", "key": "lane"}, {"label": "path", "table": "roads"}]
    for target in [space, "a.graph"]:
        job = {"target": target, "vertices": [{"label": "town"}], "edges": edges}
        graphferry.run(job, tables={"town": towns, "roads": roads})

    def is_divisible(
        data: pa.Table, label: str | None, target: str = space, key: str | None = None, **settings: Any
    ) -> Any:
        job = _jobs.job_for(data.column_names, target, {"label": label, "key": key}, settings)
        return _jobs.plan(job, {"rows": data.slice(0, 0)})["divisible"]

    assert is_divisible(towns, "town") and is_divisible(roads, "road", key="lane")
    assert not is_divisible(towns, "village")
    assert not is_divisible(towns, "town", "a.graph")
    assert not is_divisible(towns, "town", mode="insert")
    assert not is_divisible(towns, "town", mode="replace")
    assert not is_divisible(towns.append_column("~op", [["+", "-"]]), "town")
    assert not is_divisible(towns.append_column("~label", [["town", "town"]]), None)
    assert not is_divisible(roads, "path")
    assert not is_divisible(roads, "road", key="lane", dangling="stub")


@pytest.mark.parametrize("key", ["receipt", "~row"])
def test_prefixed_ids_and_keyed_edges_load_back_unchanged(key: str) -> None:
    ids = pa.table({"id": [1]})
    sold = pa.table({"a": [1, 1], "b": [1, 1], "receipt": [7, 8]})
    edges = [{"label": "sold", "key": key, "from": {"label": "store", "id": "a"}, "to": {"label": "item", "id": "b"}}]
    job = {"target": "a.graph", "vertices": [{"label": "store"}, {"label": "item"}], "edges": edges}
    graphferry.run(job, tables={"store": ids, "item": ids, "sold": sold})
    for label, again in [("store", None), ("sold", None if key == "~row" else key)]:
        before = graphferry.read("a.graph", label).to_arrow()
        graphferry.write(before, "a.graph", label, key=again)
        assert graphferry.read("a.graph", label).to_arrow() == before
    assert rows("a.graph", "select ~id from store") == [("store:1",)]


def test_large_batches_go_in_small_frames(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(_arrow, "FRAME_BYTES", 10_000)
    texts = [f"{number:0100}" for number in range(1000)]
    frame = polars.DataFrame(
        {"a": texts, "b": [[text] for text in texts], "c": polars.Series(texts, dtype=polars.Categorical)}
    )
    payloads = list(_arrow.payloads(_arrow.stream_of(frame)))
    assert max(map(len, payloads)) < 12_000
    assert [row for it in payloads for row in pa.ipc.open_stream(it).read_all().to_pylist()] == frame.to_dicts()


def test_data_that_fails_writes_nothing() -> None:
    batch = pa.record_batch({"id": [1]})

    def batches() -> Iterator[pa.RecordBatch]:
        yield batch
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        graphferry.write(pa.RecordBatchReader.from_batches(batch.schema, batches()), "out.graph", "a")
    assert not Path("out.graph").exists() and not children()


def test_a_refusal_is_heard_while_rows_are_being_sent() -> None:
    with pytest.raises(UsageError, match="unknown scheme `nebla`") as caught:
        graphferry.write(pa.table({"id": range(500_000)}), "nebla://root:hunter2@127.0.0.1/a", "a")
    assert "hunter2" not in str(caught.value)


def test_a_worker_that_dies_raises_and_one_that_is_dropped_ends() -> None:
    graphferry.write(pa.table({"id": range(500_000)}), "many.parquet", "many")
    batches = iter(graphferry.read("many.parquet"))
    next(batches)
    [worker] = children()
    os.kill(worker, signal.SIGKILL)
    with pytest.raises(Error, match="ended by signal 9"):
        list(batches)

    batches = iter(graphferry.read("many.parquet"))
    next(batches)
    del batches
    gc.collect()
    assert not children()


def test_a_binary_that_cannot_start_is_quoted(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("GRAPHFERRY_BINARY", "./broken")
    with pytest.raises(Error, match="cannot start ./broken: No such file"):
        graphferry.read("a.csv")
    Path("broken").write_text("#!/bin/sh\necho 'no GLIBC_2.36' >&2\nexit 127\n")
    Path("broken").chmod(0o755)
    calls: list[Callable[[str], object]] = [graphferry.read, graphferry.run]
    for call in calls:
        with pytest.raises(Error, match="exited with code 127\nno GLIBC_2.36"):
            call("a")


def test_secrets_are_in_no_command_line_or_log(
    monkeypatch: pytest.MonkeyPatch, caplog: pytest.LogCaptureFixture
) -> None:
    Path("recorder").write_text('#!/bin/sh\necho "$@" >> arguments\nexec "$REAL" "$@"\n')
    Path("recorder").chmod(0o755)
    monkeypatch.setenv("REAL", os.environ["GRAPHFERRY_BINARY"])
    monkeypatch.setenv("GRAPHFERRY_BINARY", "./recorder")
    caplog.set_level("INFO", "graphferry")
    url = "nebla://root:hunter2@127.0.0.1/a"
    Path("job.yaml").write_text("source: shop/stores.csv\ntarget: nebla://root:${secret}@127.0.0.1/a\n")
    calls: list[Callable[[], object]] = [
        lambda: graphferry.read(url),
        lambda: graphferry.write(pa.table({"id": [1]}), url, "a"),
        lambda: graphferry.run("job.yaml", defines={"secret": "hunter2"}),
    ]
    for call in calls:
        with pytest.raises(UsageError, match="unknown scheme") as caught:
            call()
        assert "hunter2" not in str(caught.value)
    arguments = Path("arguments").read_text()
    assert len(arguments.splitlines()) == 3 and "unknown scheme" in caplog.text
    assert "hunter2" not in arguments + caplog.text
