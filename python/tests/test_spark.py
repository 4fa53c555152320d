"""All of these share one Spark session."""

import datetime
import decimal
import json
import os
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pytest
from conftest import REPOSITORY
from pyspark.sql import DataFrame, SparkSession

import graphferry


@pytest.fixture(scope="module")
def events(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Spark's event log, from which its UI is made."""
    return Path(tmp_path_factory.mktemp("events"))


@pytest.fixture(scope="module")
def spark(events: Path) -> Iterator[SparkSession]:
    os.environ["PYTHONPATH"] += os.pathsep + str(REPOSITORY / "python")
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_HOSTNAME="127.0.0.1")
    settings = {
        "spark.master": "local[2]",
        "spark.ui.enabled": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.session.timeZone": "Asia/Shanghai",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.compress": "false",
        "spark.eventLog.dir": events.as_uri(),
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    graphferry.register(session)
    yield session
    session.stop()


def read(spark: SparkSession, source: object, **options: object) -> DataFrame:
    return spark.read.format("graphferry").options(**options).load(str(source))


def append(frame: DataFrame, target: object, **options: object) -> None:
    frame.write.format("graphferry").options(**options).mode("append").save(str(target))


def rows(source: str | Path, sql: str) -> list[tuple[Any, ...]]:
    return [tuple(row.values()) for row in graphferry.read(source, query=sql).to_arrow().to_pylist()]


def event_log(spark: SparkSession, events: Path) -> str:
    spark.sparkContext._jsc.sc().listenerBus().waitUntilEmpty()
    return "".join(file.read_text() for file in events.rglob("events_*"))


def test_types_survive_a_read_and_an_overwrite(spark: SparkSession, tmp_path: Path) -> None:
    values = {
        "~id": "007",
        "bytes": b"\x00\xff",
        "price": decimal.Decimal("1.50"),
        "day": datetime.date(1900, 1, 1),
        "time": datetime.time(23, 59, 59, 1),
        "local": datetime.datetime(2024, 2, 29, 1, 2, 3, 4),
        "instant": datetime.datetime(2024, 2, 29, tzinfo=datetime.timezone.utc),
        "tags": [1, None],
    }
    graph = tmp_path / "a.graph"
    graphferry.run({"target": graph}, tables={"old": pa.Table.from_pylist([values]), "new": pa.table({"~id": ["x"]})})
    read(spark, graph, label="old").write.format("graphferry").option("label", "new").mode("overwrite").save(str(graph))
    assert graphferry.read(graph, "new").to_arrow().to_pylist() == [{**values, "time": "23:59:59.000001"}]


def test_an_append_keeps_the_rows_of_all_tasks_and_replaces_no_file(spark: SparkSession, tmp_path: Path) -> None:
    for part in range(3):
        (tmp_path / f"part-{part}.txt").write_text(f"id;name;unused\n{part};name {part};x\n")
    source, target = str(tmp_path / "part-*.txt"), tmp_path / "out.csv"
    pruned = spark.read.format("graphferry").schema("name string, id int").options(delimiter=";", tasks=2).load(source)
    assert pruned.rdd.getNumPartitions() == 2
    append(pruned, target, label="people")
    with pytest.raises(Exception, match="out.csv.* exists"):
        append(spark.range(1), target, label="people")
    assert target.read_text() == "name,id\nname 0,0\nname 1,1\nname 2,2\n"


def test_a_workers_message_fails_its_task(spark: SparkSession, tmp_path: Path) -> None:
    source = tmp_path / "a.csv"
    source.write_text("id\n1\n")
    frame = read(spark, source)
    assert frame.count() == 1
    source.write_text("id\n1\n2\n")
    with pytest.raises(Exception, match="a.csv has changed since its splits were listed"):
        frame.collect()


def test_tasks_write_to_a_server_and_their_rejects_reach_the_driver(
    spark: SparkSession, space: str, tmp_path: Path, events: Path
) -> None:
    graphferry.write(pa.table({"id": [0], "name": ["first"]}), space, "item")
    frame = spark.range(0, 100, 1, 2).selectExpr("if(id % 50 = 7, null, id) as n", "id * 2 as twice")
    files = {"rejects": tmp_path / "rejects.jsonl", "report": tmp_path / "report.json"}
    with pytest.raises(Exception, match="2 of 100 rows were rejected"):
        append(frame, space, label="item", id="n", max_rejects=1, **files)
    report = json.loads(files["report"].read_text())
    assert (report["status"], report["written"], report["tables"][0]["written"]) == ("rejects", 98, 98)
    rejects = [json.loads(line) for line in files["rejects"].read_text().splitlines()]
    # Each task has counted its own rows.
    assert [(reject["row"]["twice"], reject["origin"]["offset"]) for reject in rejects] == [(14, 7), (114, 7)]
    stored = read(spark, space, label="item").selectExpr("count(*)", "sum(twice)", "max(name)").collect()
    assert tuple(stored[0]) == (98, 9900 - 14 - 114, "first")
    log = event_log(spark, events)
    assert "rejects.jsonl" in log and space.split("@")[0] not in log


def test_a_stream_applies_its_changes_in_order(spark: SparkSession, space: str, tmp_path: Path, events: Path) -> None:
    inbox = tmp_path / "inbox"
    graphferry.write(pa.table({"id": [201, 202]}), space, "person")
    inbox.mkdir()
    for number, changes in enumerate(["201,202,a,+\n202,201,a,+\n201,202,b,+\n", "202,201,,-\n201,201,c,+\n"], 1):
        (inbox / f"{number}.csv").write_text(changes)
        os.utime(inbox / f"{number}.csv", (number, number))
    stream = spark.readStream.option("maxFilesPerTrigger", 1).csv(
        str(inbox), "a long, b long, note string, `~op` string"
    )
    options = {"label": "knows", "from": "a", "to": "b", "checkpointLocation": str(tmp_path / "checkpoint")}
    query = stream.writeStream.format("graphferry").options(**options).trigger(availableNow=True).start(space)
    query.awaitTermination()
    assert len(query.recentProgress) == 2
    assert rows(space, "select ~from, ~to, note from knows order by 2") == [(201, 201, "c"), (201, 202, "b")]
    log = event_log(spark, events)
    assert "MicroBatchWrite" in log and space.split("@")[0] not in log


def test_the_example_writes_pagerank_back(spark: SparkSession, tmp_path: Path) -> None:
    graph = tmp_path / "a.graph"
    pages, links = pa.table({"id": [1, 2, 3], "name": list("abc")}), pa.table({"from": [1, 1, 2], "to": [2, 3, 3]})
    job = {"target": graph, "vertices": [{"label": "page", "ids": "prefixed"}], "edges": [{"label": "link"}]}
    graphferry.run(job, tables={"page": pages, "link": links})
    runpy.run_path(str(REPOSITORY / "examples/pagerank/pagerank.py"))["rank_graph"](
        spark, str(graph), "page", "link", 2
    )

    a = b = c = 1 / 3
    for _ in range(2):
        a, b, c = (0.05 + 0.85 * (c / 3 + share) for share in [0, a / 2, a / 2 + b])
    expected = [(name, pytest.approx(rank)) for name, rank in zip("abc", [a, b, c], strict=True)]
    assert rows(graph, "select name, pagerank from page order by 1") == expected
