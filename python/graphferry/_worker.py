"""The client of `graphferry worker`, whose contract is docs/worker.md."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from typing import IO, Any, TypeAlias, cast, final

import pyarrow as pa

from ._process import Process
from ._results import Error, failure

VERSION = 1

Endpoint: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
"""A URL or path, or `url` with options beside it."""

Frame: TypeAlias = dict[str, Any]
"""A frame's JSON. Its Arrow stream, if any, is under `arrow`."""


@final
class Worker:
    """A worker process. It exits after an error."""

    def __init__(self, folder: str | None = None) -> None:
        self._process = Process(["worker"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder)
        self._input = cast(IO[bytes], self._process.child.stdin)
        self._output = cast(IO[bytes], self._process.child.stdout)
        version = self._receive()["version"]
        if version != VERSION:
            raise Error(f"the binary has version {version} of the worker interface, and this package needs {VERSION}")

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.stop()

    def send(self, header: Mapping[str, Any], arrow: pa.Buffer | None = None) -> bool:
        """Gives `False` if the worker has gone. Its answer then says why."""
        sized = header if arrow is None else {**header, "bytes": len(arrow)}
        try:
            self._input.write(json.dumps(sized, default=_plain).encode() + b"\n")
            self._input.write(b"" if arrow is None else arrow)
            self._input.flush()
        except BrokenPipeError:
            return False
        return True

    def interrupt(self) -> None:
        """Makes it give up its request, while its answer can still be read."""
        self._process.child.terminate()
        with contextlib.suppress(BrokenPipeError):
            self._input.close()

    def ask(self, request: Mapping[str, Any]) -> Iterator[Frame]:
        self.send(request)
        return self.answer()

    def answer(self) -> Iterator[Frame]:
        """The frames up to and with `done`."""
        while True:
            frame = self._receive()
            if frame["type"] == "error":
                raise failure(frame["kind"] == "usage", frame["message"], frame.get("help"), None)
            yield frame
            if frame["type"] == "done":
                return

    def _receive(self) -> Frame:
        line = self._output.readline()
        if not line.endswith(b"\n"):
            raise self._process.death()
        frame: Frame = json.loads(line)
        if "bytes" in frame:
            payload = self._output.read(frame["bytes"])
            if len(payload) < frame["bytes"]:
                raise self._process.death()
            frame["arrow"] = pa.ipc.open_stream(payload)
        return frame


def reject_of(frame: Frame) -> dict[str, Any]:
    return {name: value for name, value in frame.items() if name != "type"}


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a job or endpoint cannot hold a {type(value).__name__}")
