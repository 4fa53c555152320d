"""Reads a space through graphd with nebula3-python, the vendor's client.

The one argument is a JSON file with `address`, `user`, `password`, `space` and the vertex `ids`.
Prints the rows of each tag and edge type as JSON, with values as the test kit's own client gives them.
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nebula3.common.ttypes import Geography, Value
from nebula3.Config import Config
from nebula3.gclient.net import ConnectionPool, Session

IDS_PER_REQUEST = 500

Row = list[Any]


def well_known_text(shape: Geography) -> str:
    def points(coordinates: list[Any]) -> str:
        texts = (f"{repr(point.x).removesuffix('.0')} {repr(point.y).removesuffix('.0')}" for point in coordinates)
        return f"({', '.join(texts)})"

    match shape.getType():
        case Geography.PTVAL:
            return "POINT" + points([shape.value.coord])
        case Geography.LSVAL:
            return "LINESTRING" + points(shape.value.coordList)
        case _:
            return f"POLYGON({', '.join(map(points, shape.value.coordListList))})"


def to_json(cell: Value) -> Any:
    value = cell.value

    def date() -> str:
        return f"{value.year:04}-{value.month:02}-{value.day:02}"

    def time() -> str:
        return f"{value.hour:02}:{value.minute:02}:{value.sec:02}.{value.microsec:06}"

    match cell.getType():
        case Value.NVAL:
            return None if value == 0 else {"bad null": value}
        case Value.FVAL if not math.isfinite(value):
            return json.dumps(value)
        case Value.SVAL:
            return value.decode()
        case Value.DVAL:
            return date()
        case Value.TVAL:
            return time()
        case Value.DTVAL:
            return f"{date()} {time()}"
        case Value.GGVAL:
            return well_known_text(value)
        case Value.DUVAL:
            return {"months": value.months, "seconds": value.seconds, "microseconds": value.microseconds}
        case _:
            return value


def run(login: Session, statement: str) -> list[Row]:
    result = login.execute(statement)
    if not result.is_succeeded():
        sys.exit(f"{result.error_msg()} for {statement:.200}")
    return [] if result.is_empty() else [[to_json(cell) for cell in row.values] for row in result.rows()]


def literals(ids: list[int | str]) -> Iterator[str]:
    """Lists of ids. nGQL reads JSON's escapes of `"`, backslash and line ends alike."""
    for start in range(0, len(ids), IDS_PER_REQUEST):
        yield json.dumps(ids[start : start + IDS_PER_REQUEST], ensure_ascii=False)[1:-1]


def read(login: Session, kind: str, label: str, ids: list[int | str]) -> list[Row]:
    """The rows of a label: the id or the ends and rank, then the properties by name."""
    names = [row[0] for row in run(login, f"DESCRIBE {kind} `{label}`")]
    columns = "".join(f", `{label}`.`{name}` AS c{index}" for index, name in enumerate(names))

    def rows(before: str, after: str, keys: int) -> list[Row]:
        found = (row for some in literals(ids) for row in run(login, f"{before} {some} {after}{columns}"))
        return [[*row[:keys], dict(zip(names, row[keys:], strict=True))] for row in found]

    if kind == "TAG":
        found = rows(f"FETCH PROP ON `{label}`", "YIELD id(vertex) AS v, tags(vertex) AS t", 2)
        # A vertex that has only other tags gets a row too.
        return [[vid, properties] for vid, tags, properties in found if tags.values]
    ends = "YIELD src(edge) AS s, dst(edge) AS d, rank(edge) AS r"
    out, back = (sorted(rows("GO FROM", f"OVER `{label}` {way} {ends}", 3), key=repr) for way in ("", "REVERSELY"))
    if out != back:
        sys.exit(f"the two directions of {label} differ")
    return out


def main() -> None:
    request = json.loads(Path(sys.argv[1]).read_text())
    host, port = request["address"].rsplit(":", 1)
    pool = ConnectionPool()
    pool.init([(host, int(port))], Config())
    with pool.session_context(request["user"], request["password"]) as login:
        run(login, f"USE `{request['space']}`")
        labels = {
            kind: {label: read(login, kind, label, request["ids"]) for (label,) in run(login, f"SHOW {kind}S")}
            for kind in ("TAG", "EDGE")
        }
    pool.close()
    json.dump(labels, sys.stdout)


if __name__ == "__main__":
    main()
