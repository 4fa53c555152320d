"""Moves data into, out of and between graph databases.

`run` runs a job, `read` gives any table or label as Arrow, and `write` loads Arrow into any target.
`register` makes both available to Spark. All of the work is done by the `graphferry` binary.
"""

from typing import TYPE_CHECKING

from ._jobs import run, write
from ._reading import Rows, read
from ._results import Counts, Error, Reject, RejectsError, Report, TableReport, UsageError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = [
    "Counts",
    "Error",
    "Reject",
    "RejectsError",
    "Report",
    "Rows",
    "TableReport",
    "UsageError",
    "read",
    "register",
    "run",
    "write",
]


def register(spark: "SparkSession") -> None:
    """Adds the format `graphferry` to a Spark session."""
    from .spark import add_to

    add_to(spark)
