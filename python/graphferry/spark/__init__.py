"""The Spark data source `graphferry`."""

from pyspark.sql import SparkSession
from pyspark.sql.datasource import DataSource
from pyspark.sql.types import StructType

from ._reader import Reader, schema_of
from ._writer import BatchWriter, StreamWriter

REDACTION = "spark.sql.redaction.options.regex"
URL_WITH_PASSWORD = "://[^/@:]*:.*@"


class Graphferry(DataSource):
    @classmethod
    def name(cls) -> str:
        return "graphferry"

    def schema(self) -> StructType:
        return schema_of(self.options)

    def reader(self, schema: StructType) -> Reader:
        return Reader(self.options, schema)

    def writer(self, schema: StructType, overwrite: bool) -> BatchWriter:
        return BatchWriter(self.options, schema, overwrite)

    def streamWriter(self, schema: StructType, overwrite: bool) -> StreamWriter:
        return StreamWriter(self.options, schema, overwrite)


def add_to(spark: SparkSession) -> None:
    # Spark shows a write's options in its plan. It hides those that mention a password, but not a URL that has one.
    hidden = spark.conf.get(REDACTION)
    if URL_WITH_PASSWORD not in hidden:
        spark.conf.set(REDACTION, f"{hidden}|{URL_WITH_PASSWORD}")
    spark.dataSource.register(Graphferry)
