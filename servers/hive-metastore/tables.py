"""Has Spark write the tables that the tests read, and prints what Spark itself reads from them.

    tables.py METASTORE_PORT SCRATCH_DIR [HDFS_URL]

The output is a JSON object with the rows of each query. The cluster's time zone is Asia/Shanghai.
"""

import base64
import datetime
import decimal
import json
import os
import socket
import struct
import sys
import time
from pathlib import Path
from typing import Any

from pyspark.sql import Row, SparkSession

COLUMNS = """id int, flag boolean, tiny tinyint, small smallint, big bigint, ratio float, score double,
    price decimal(20,4), note string, code varchar(8), data binary, day date, seen timestamp, tags array<string>,
    counts map<string,int>, place struct<cityName:string,zip:int>, stops array<struct<at:date,gates:array<int>>>"""
ROWS = r"""VALUES
    (1, true, -128, 32767, -9223372036854775808, 0.5, 1.0E-7, 1234567.8901, 'Zürich 北京', 'ZRH', X'00FF0A01',
     DATE'2024-02-29', TIMESTAMP'2024-03-01 10:00:00.123456', array('a', NULL, ''), map('x', 1, 'y', NULL),
     named_struct('cityName', 'Bern', 'zip', 3000), array(named_struct('at', DATE'1969-12-31', 'gates', array(1, 2)))),
    (2, false, 0, 0, 0, 0, 0, -0.0001, '', '', X'', DATE'1900-01-01', TIMESTAMP'1988-07-01 00:00:00', array(), map(),
     named_struct('cityName', NULL, 'zip', NULL), array()),
    (3, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"""
STORAGES = {
    "text": "STORED AS TEXTFILE",
    "orc": "STORED AS ORC",
    "parquet": "STORED AS PARQUET",
    "spark": "USING parquet",
}

STATEMENTS = r"""
CREATE TABLE escaped (id int, note string, tags array<string>, counts map<string,int>)
    ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe' WITH SERDEPROPERTIES ('field.delim' = ',',
    'collection.delim' = '|', 'colelction.delim' = '|', 'mapkey.delim' = ':', 'escape.delim' = '\\',
    'serialization.escape.crlf' = 'true', 'serialization.null.format' = 'none');
INSERT INTO escaped VALUES (1, 'a,b\\c\nd', array('x|y', 'z,'), map('k:1', 2)), (2, NULL, NULL, NULL), (3, '\\N', array('n'), map());
CREATE TABLE quoted (id string, note string) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde';
INSERT INTO quoted VALUES ('1', 'a, "b"'), ('2', ''), ('3', 'plain');
CREATE TABLE chinese (id int, city string) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
    WITH SERDEPROPERTIES ('serialization.encoding' = 'GBK');
INSERT INTO chinese VALUES (1, '北京');

CREATE TABLE sales (id int, amount int) PARTITIONED BY (day date, shop string) STORED AS TEXTFILE;
INSERT INTO sales VALUES (1, 10, DATE'2024-01-01', 'a/b=c %'), (2, 20, DATE'2024-01-01', NULL), (3, 30, DATE'2024-01-02', 'x');
ALTER TABLE sales ADD COLUMNS (note string);
ALTER TABLE sales SET SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe';
ALTER TABLE sales ADD PARTITION (day='2024-01-03', shop='x') LOCATION '{scratch}/else where';
INSERT INTO sales VALUES (4, 45, 'moved', DATE'2024-01-03', 'x');

CREATE DATABASE air;
CREATE TABLE air.airport (id string, name string) PARTITIONED BY (region int) STORED AS ORC;
INSERT INTO air.airport SELECT /*+ COALESCE(1) */ concat('A', id), concat('airport ', id), id % 2 FROM range(50);
CREATE TABLE air.route USING parquet AS SELECT /*+ COALESCE(1) */ concat('A', id) AS src, concat('A', (id + 1) % 50) AS dst, id AS miles FROM range(50);
CREATE VIEW air.hubs AS SELECT * FROM air.airport;

CREATE TABLE many (id bigint, name string) PARTITIONED BY (kind string) STORED AS TEXTFILE;
INSERT INTO many PARTITION (kind='text') SELECT id, repeat(concat('item-', id), 20) FROM range(0, 60000, 1, 1);

CREATE TABLE old_text (day date, seen timestamp) STORED AS TEXTFILE;
INSERT INTO old_text VALUES (DATE'0001-01-01', TIMESTAMP'9999-12-31 23:59:59');
CREATE TABLE old_spark USING parquet AS SELECT day FROM old_text;

CREATE TABLE item (id int, stock int, note string) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','
    TBLPROPERTIES ('skip.header.line.count' = '1');
CREATE TABLE sink_orc (id int, code varchar(3)) PARTITIONED BY (shop string) STORED AS ORC;
ALTER TABLE sink_orc ADD PARTITION (shop='far') LOCATION '{scratch}/far';
CREATE TABLE sink_plain (id int, note string) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',';
CREATE TABLE bucketed (id int) CLUSTERED BY (id) INTO 2 BUCKETS STORED AS ORC;
CREATE TABLE sequence (id int) STORED AS SEQUENCEFILE;
CREATE TABLE spark_json (id int) USING json;
CREATE TABLE by_hand (id int, name string, price decimal(5,2)) PARTITIONED BY (test string)
    ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' TBLPROPERTIES ('skip.header.line.count' = '1', 'skip.footer.line.count' = '1');
ALTER TABLE by_hand ADD PARTITION (test='bad') PARTITION (test='cut') PARTITION (test='gone') PARTITION (test='delta') PARTITION (test='hidden');
"""

# Partitions whose files were written for other columns, and in another format than the table has.
EVOLVED = {
    "case": ("parquet", "named_struct('Zip', 1, 'gone', 2) AS PLACE, 'one' AS Name, 1 AS ID"),
    "names": ("orc", "2 AS id, 'x' AS dropped"),
    "acid": ("orc", "0 AS operation, 1L AS originalTransaction, 0 AS bucket, 0L AS rowId, struct(4L AS id) AS row"),
    "places": ("orc", "3L AS _col0, 'three' AS _col1"),
}
REGISTRY = {
    "company": "id bigint, name string, capital bigint",
    "investment": "investor bigint, company bigint, share bigint",
}
CODECS = ["Gzip", "BZip2", "Default", "Snappy", "Lz4"]

QUERIES = [
    "SELECT `id`, s.amount / 4 AS quarter FROM default.sales s WHERE shop = \"x\" AND day >= '2024-01-03'",
    "SELECT flag, sum(id) AS total FROM types_text GROUP BY flag ORDER BY flag LIMIT 2",
    "SELECT id, v.tag FROM types_text t LATERAL VIEW explode(t.tags) v AS tag WHERE tag IS NOT NULL",
    "SELECT id, tags[0] AS head, size(tags) AS size, counts['x'] AS x, place.Zip AS zip FROM types_orc WHERE id < 3",
    "SELECT id, concat(note, '!') AS loud, if(flag, 'y', 'n') AS word, substr(note, -2) AS tail FROM types_text",
    r"SELECT split('a.b;c', '[.;]') AS parts, regexp_replace('a1b2', '\\d', '') AS letters, array(1, 2)[1] AS two, 'it\'s\u0021' AS said FROM chinese",
    "SELECT size(tags) AS size, size(array(tags, tags)) AS two, concat_ws('|', note, tags, 'z') AS joined FROM types_text",
    r"SELECT concat_ws(',', collect_set(city)) AS cities, regexp_replace('a-b', '(\\w)-(\\w)', '$2_$1') AS turned FROM chinese",
    "SELECT id, date_sub(day, 1) AS eve, datediff(day, '2023-12-31') AS days, year(day) AS year FROM sales",
    "SELECT a.id FROM air.airport a JOIN air.route r ON a.id = r.src WHERE a.region = 1 AND r.dst RLIKE '^A1.'",
]


def plain(value: Any) -> Any:
    """A value as graphferry writes it in JSON."""
    # Spark's reader of Hive's formats shows this name, where Hive and Spark's own readers give null.
    if value == "__HIVE_DEFAULT_PARTITION__":
        return None
    if isinstance(value, Row):
        return {name.lower(): plain(item) for name, item in value.asDict().items()}
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.date):
        return value.isoformat()
    return float(value) if isinstance(value, decimal.Decimal) else value


def thrift(value: Any) -> tuple[int, bytes]:
    """The type and bytes of a text, a list, a map of texts, or a struct by the numbers of its fields."""
    if isinstance(value, str):
        return 11, struct.pack(">i", len(value)) + value.encode()
    if isinstance(value, list):
        return 15, struct.pack(">bi", thrift(value[0])[0], len(value)) + b"".join(thrift(item)[1] for item in value)
    if all(isinstance(key, str) for key in value):
        texts = (thrift(text)[1] for pair in value.items() for text in pair)
        return 13, struct.pack(">bbi", 11, 11, len(value)) + b"".join(texts)
    fields = ((number, *thrift(field)) for number, field in value.items())
    return 12, b"".join(struct.pack(">bh", kind, number) + data for number, kind, data in fields) + b"\0"


def create_transactional(port: str) -> None:
    """Spark's client cannot, since it does not claim to write such tables. A fully ACID one needs Hive's engine."""
    orc = "org.apache.hadoop.hive.ql.io.orc.Orc"
    storage = {1: [{1: "id", 2: "int"}], 3: f"{orc}InputFormat", 4: f"{orc}OutputFormat", 7: {2: f"{orc}Serde"}}
    properties = {"transactional": "true", "transactional_properties": "insert_only"}
    table = {1: "acid", 2: "default", 7: storage, 9: properties, 12: "MANAGED_TABLE"}
    request = {1: {1: table, 9: ["HIVEFULLACIDWRITE", "HIVEMANAGEDINSERTWRITE"]}}
    with socket.create_connection(("127.0.0.1", int(port))) as server:
        server.sendall(b"\x80\x01\0\x01" + thrift("create_table_req")[1] + bytes(4) + thrift(request)[1])
        reply = server.recv(1 << 16)
        assert reply.endswith(b"create_table_req" + bytes(5)), reply


def main(port: str, scratch: str, hdfs: str | None = None) -> None:
    Path(scratch).mkdir(parents=True, exist_ok=True)
    os.chdir(scratch)
    os.environ.update(TZ="Asia/Shanghai", SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_DIRS=scratch)
    time.tzset()
    create_transactional(port)
    settings = {
        "spark.master": "local[1]",
        "spark.ui.enabled": "false",
        "spark.sql.ansi.enabled": "false",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.warehouse.dir": f"{scratch}/warehouse",
        "spark.hadoop.hive.metastore.uris": f"thrift://127.0.0.1:{port}",
        "spark.hadoop.hive.exec.scratchdir": f"{scratch}/tmp",
        "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
        # Hive's own code then writes the tables that are STORED AS ORC or PARQUET.
        "spark.sql.hive.convertMetastoreOrc": "false",
        "spark.sql.hive.convertMetastoreParquet": "false",
    }
    spark = SparkSession.builder.config(map=settings).enableHiveSupport().getOrCreate()
    for name, storage in STORAGES.items():
        spark.sql(f"CREATE TABLE types_{name} ({COLUMNS}) {storage}")
        spark.sql(f"INSERT INTO types_{name} {ROWS}")
    for statement in STATEMENTS.replace("{scratch}", scratch).split(";\n")[:-1]:
        spark.sql(statement)
    for name in ["text", "parquet"]:
        spark.sql(f"CREATE TABLE sink_{name} ({COLUMNS}) {STORAGES[name]}")
    for name in ["orc", "parquet"]:
        spark.sql(f"CREATE TABLE old_{name} {STORAGES[name]} AS SELECT day FROM old_text")

    # The tables of examples/companies, whose files its test writes.
    days = " ".join(f"PARTITION (day='{datetime.date.today() - datetime.timedelta(age)}')" for age in range(9))
    spark.sql(f"CREATE DATABASE registry LOCATION '{Path(scratch).parent}/warehouse/registry.db'")
    for name, columns in REGISTRY.items():
        layout = "PARTITIONED BY (day date) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','"
        spark.sql(f"CREATE TABLE registry.{name} ({columns}) {layout}")
        spark.sql(f"ALTER TABLE registry.{name} ADD {days}")

    # Spark lets only tests run Hive's own statements.
    spark._jvm.System.setProperty("spark.testing", "true")
    hive = spark._jsparkSession.sharedState().externalCatalog().unwrapped().client()
    hive.runSqlHive("CREATE TABLE iceberg (id int) STORED AS PARQUET TBLPROPERTIES ('table_type' = 'ICEBERG')")
    spark.sql(
        "CREATE TABLE evolved (id bigint, name string, place struct<city:string,zip:int>) PARTITIONED BY (kind string) STORED AS TEXTFILE"
    )
    for kind, (form, row) in EVOLVED.items():
        spark.sql(f"SELECT {row}").write.format(form).save(f"{scratch}/{kind}")
        spark.sql(f"ALTER TABLE evolved ADD PARTITION (kind='{kind}') LOCATION '{scratch}/{kind}'")
        hive.runSqlHive(f"ALTER TABLE evolved PARTITION (kind='{kind}') SET FILEFORMAT {form}")
    stored = spark.range(60000, 130000, 1, 1).selectExpr("id", "'stored' AS name")
    stored.write.option("parquet.block.size", 1 << 16).parquet(f"{scratch}/many")
    spark.sql(f"ALTER TABLE many ADD PARTITION (kind='parquet') LOCATION '{scratch}/many'")
    hive.runSqlHive("ALTER TABLE many PARTITION (kind='parquet') SET FILEFORMAT parquet")

    if hdfs:
        for name in ["text", "orc", "parquet"]:
            place = f"PARTITIONED BY (shop) {STORAGES[name]} LOCATION '{hdfs}/{name}'"
            spark.sql(f"CREATE TABLE hdfs_{name} {place} AS SELECT * FROM sales")
        spark.sql(f"ALTER TABLE by_hand ADD PARTITION (test='far') LOCATION '{hdfs}/gone'")
        gone = spark._jvm.org.apache.hadoop.fs.Path(f"{hdfs}/gone")
        gone.getFileSystem(spark._jsc.hadoopConfiguration()).delete(gone, True)

    spark.sql("CREATE TABLE packed (id bigint, name string) STORED AS TEXTFILE")
    spark.conf.set("hive.exec.compress.output", "true")
    for codec in CODECS:
        spark.conf.set(
            "mapreduce.output.fileoutputformat.compress.codec", f"org.apache.hadoop.io.compress.{codec}Codec"
        )
        spark.sql(f"INSERT INTO packed SELECT id, repeat('{codec}', 100) FROM range(0, 1000, 1, 1)")

    tables = [f"types_{name}" for name in STORAGES] + ["escaped", "quoted", "chinese", "sales", "old_text"]
    answers = {"tables": {name: plain(spark.table(name).collect()) for name in tables}}
    # That reader also loses the fields of an ORC struct that have capitals, although they were written.
    answers["tables"]["types_orc"] = answers["tables"]["types_spark"]
    answers["queries"] = {query: plain(spark.sql(query).collect()) for query in QUERIES}
    print(json.dumps(answers))


if __name__ == "__main__":
    main(*sys.argv[1:])
