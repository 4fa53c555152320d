"""Reads a graph, computes PageRank with Spark, and writes each rank to its vertex.

    spark-submit pagerank.py GRAPH VERTEX_LABEL EDGE_LABEL

GRAPH is any graph endpoint, such as air.graph or nebula://root@graphd/air with GRAPHFERRY_PASSWORD set.
"""

import sys

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import graphferry

DAMPING = 0.85


def pagerank(vertices: DataFrame, edges: DataFrame, rounds: int) -> DataFrame:
    """Gives `id` and `pagerank`, which adds up to 1, for vertices (`id`) and edges (`source`, `id`)."""
    count = vertices.count()
    inside = edges.join(vertices, "id").join(vertices.toDF("source"), "source")
    links = inside.join(inside.groupBy("source").agg(F.count("*").alias("degree")), "source").localCheckpoint()
    ranks = vertices.withColumn("pagerank", F.lit(1 / count))
    for _ in range(rounds):
        shares = links.join(ranks.withColumnRenamed("id", "source"), "source")
        received = shares.groupBy("id").agg(F.sum(F.col("pagerank") / F.col("degree")).alias("share"))
        # The checkpoint keeps the plan from growing with each round.
        passed = vertices.join(received, "id", "left").fillna(0.0, "share").localCheckpoint()
        # What follows no edge, as at a dead end, goes to all vertices alike.
        rest = 1 - DAMPING * passed.agg(F.sum("share")).collect()[0][0]
        ranks = passed.select("id", (DAMPING * F.col("share") + rest / count).alias("pagerank"))
    return ranks


def rank_graph(spark: SparkSession, graph: str, vertex_label: str, edge_label: str, rounds: int = 20) -> None:
    graphferry.register(spark)

    def read(label: str, columns: str) -> DataFrame:
        return spark.read.format("graphferry").options(label=label, columns=columns).load(graph)

    vertices = read(vertex_label, "~id").toDF("id").localCheckpoint()
    edges = read(edge_label, "~from,~to").toDF("source", "id").localCheckpoint()
    ranks = pagerank(vertices, edges, rounds).withColumnRenamed("id", "~id")
    ranks.write.format("graphferry").option("label", vertex_label).mode("append").save(graph)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    rank_graph(SparkSession.builder.appName("pagerank").getOrCreate(), sys.argv[1], sys.argv[2], sys.argv[3])
