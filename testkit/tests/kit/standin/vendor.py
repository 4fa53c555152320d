"""Uses a server with nebula3-python, the vendor's client: sessions, every type of value, metad and scans.

The arguments are graphd's address, a user, a password, and a space with the tag `item` and the edge type `link`.
"""

import sys
from typing import Any

from nebula3.common import ttypes
from nebula3.Config import Config
from nebula3.Exception import AuthFailedException
from nebula3.gclient.net import ConnectionPool, Session
from nebula3.mclient import MetaCache
from nebula3.sclient.GraphStorageClient import GraphStorageClient

COUNT = 25


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host, int(port)


def first_row(session: Session, statement: str) -> list[Any]:
    result = session.execute(statement)
    assert result.is_succeeded(), f"{statement}: {result.error_msg()}"
    return result.row_values(0) if result.row_size() else []


def check_properties(session: Session) -> None:
    first_row(
        session,
        'INSERT VERTEX item(b, i, f, s, da, t, dt, du, g) VALUES "v0":(true, -7, 1.5, "é", date("2020-01-02"),'
        ' time("03:04:05.000006"), datetime("2020-01-02T03:04:05.000006"), duration({months: 1, seconds: 2}),'
        ' ST_GeogFromText("POLYGON((0 0, 1 0, 1 1, 0 0))"))',
    )
    found = first_row(session, 'FETCH PROP ON item "v0" YIELD vertex AS v')[0].as_node().properties("item")
    assert [found[name].cast() for name in ["b", "i", "f", "s"]] == [True, -7, 1.5, "é"]
    assert found["da"].get_value().value == ttypes.Date(2020, 1, 2)
    assert found["t"].get_value().value == ttypes.Time(3, 4, 5, 6)
    assert found["dt"].get_value().value == ttypes.DateTime(2020, 1, 2, 3, 4, 5, 6)
    assert found["du"].get_value().value == ttypes.Duration(2, 0, 1)
    [ring] = found["g"].get_value().value.value.coordListList
    assert [(point.x, point.y) for point in ring] == [(0, 0), (1, 0), (1, 1), (0, 0)]


def check_other_values(session: Session) -> None:
    null, items, pairs, members = first_row(session, "YIELD NULL, [1, 2], {k: 3}, toSet([4])")
    assert null.is_null()
    assert (items.cast(), pairs.cast(), members.cast()) == ([1, 2], {"k": 3}, {4})
    edge = first_row(session, 'GO FROM "v1" OVER link REVERSELY YIELD edge AS e')[0].as_relationship()
    assert (edge.start_vertex_id().cast(), edge.end_vertex_id().cast(), edge.ranking()) == ("v0", "v1", 1)
    path = first_row(session, 'MATCH p = (a)-[:link]->(b) WHERE id(a) == "v1" RETURN p')[0].as_path()
    assert [node.get_id().cast() for node in path.nodes()] == ["v1", "v2"]
    echo = session.execute_parameter("YIELD $x AS x", {"x": ttypes.Value(fVal=0.25)})
    assert echo.row_values(0)[0].cast() == 0.25


def scanned(result: Any) -> list[Any]:
    elements: list[Any] = []
    while result.has_next():
        elements.extend(result.next() or [])
    return elements


def check_scans(metad: str, space: str) -> None:
    storage = GraphStorageClient(MetaCache([host_and_port(metad)], 50_000))
    vertices = scanned(storage.scan_vertex(space, "item", ["i"], limit=4))
    found = {vertex.get_id().cast(): vertex.as_node().properties("item")["i"].cast() for vertex in vertices}
    assert found == {f"v{n}": n or -7 for n in range(COUNT)}
    edges = scanned(storage.scan_edge(space, "link", limit=4))
    ends = {(edge.get_src_id().cast(), edge.get_dst_id().cast(), edge.get_ranking()) for edge in edges}
    assert ends == {(f"v{n - 1}", f"v{n}", n) for n in range(1, COUNT)}
    print(f"{len(vertices)} vertices, {len(edges)} edges")


def main(address: str, user: str, password: str, space: str) -> None:
    pool = ConnectionPool()
    pool.init([host_and_port(address)], Config())
    try:
        pool.get_session(user, password + "x")
        raise AssertionError("a wrong password was taken")
    except AuthFailedException:
        pass
    with pool.session_context(user, password) as session:
        assert session.ping_session()
        first_row(session, f"USE {space}")
        vertices = ", ".join(f'"v{n}":({n})' for n in range(COUNT))
        edges = ", ".join(f'"v{n - 1}"->"v{n}"@{n}:({n})' for n in range(1, COUNT))
        first_row(session, f"INSERT VERTEX item(i) VALUES {vertices}; INSERT EDGE link(weight) VALUES {edges}")
        check_properties(session)
        check_other_values(session)
        metad = first_row(session, "SHOW META LEADER")[0].as_string()
    pool.close()
    check_scans(metad, space)


if __name__ == "__main__":
    main(*sys.argv[1:])
