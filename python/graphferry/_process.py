"""Finds and runs the binary."""

import contextlib
import importlib.metadata
import json
import logging
import os
import signal
import subprocess
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ._results import Error

LOG = logging.getLogger("graphferry")
SECONDS_TO_STOP = 10


def binary() -> str:
    return os.environ.get("GRAPHFERRY_BINARY") or str(_installed_binary())


def _installed_binary() -> Path:
    def places() -> Iterator[Path]:
        packages = Path(__file__).parent.parent
        # `pip install --target` moves it here, and leaves the record as it was.
        yield packages / "bin/graphferry"
        for distribution in importlib.metadata.distributions(name="graphferry"):
            yield from (Path(file.locate()) for file in distribution.files or () if file.name == "graphferry")

    for place in filter(Path.is_file, places()):
        return place
    raise Error("the graphferry binary is missing\nhelp: install the package with pip, or set GRAPHFERRY_BINARY")


class Process:
    """The binary, with its standard error passed on to `logging`. It ends with this object at the latest."""

    def __init__(self, arguments: list[str], **options: Any) -> None:
        command = [binary(), "--log-format=json", *arguments]
        try:
            self.child = subprocess.Popen(command, stderr=subprocess.PIPE, **options)
        except OSError as cause:
            raise Error(f"cannot start {command[0]}: {cause.strerror}") from cause
        self._errors: deque[dict[str, Any]] = deque(maxlen=10)
        self._listener = threading.Thread(target=_listen, args=(self.child.stderr, self._errors), daemon=True)
        self._listener.start()
        self.stop = weakref.finalize(self, _stop, self.child)

    def errors(self) -> list[dict[str, Any]]:
        """Waits for its end, and gives the last errors that it logged."""
        self.child.wait()
        self._listener.join()
        return list(self._errors)

    def death(self) -> Error:
        """The error for an end without an answer."""
        last_words = [error["message"] for error in self.errors()]
        code = self.child.returncode
        how = f"exited with code {code}" if code >= 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
        return Error("\n".join([f"graphferry {how}", *last_words]))


def _listen(stream: IO[bytes], errors: deque[dict[str, Any]]) -> None:
    with stream:
        for line in stream:
            try:
                event = json.loads(line)
                level, message = event["level"], event["message"]
            except (ValueError, KeyError, TypeError):
                # Such as the words of the loader or the allocator.
                level, message = "error", line.decode(errors="replace").rstrip()
                event = {"message": message}
            if level == "error":
                errors.append(event)
            # Errors and rejects reach the caller as exceptions and reports.
            LOG.info("%s", message)


def _stop(child: "subprocess.Popen[bytes]") -> None:
    child.terminate()
    # A worker that is blocked on its output sees no signal, but does see a closed pipe.
    for pipe in filter(None, [child.stdin, child.stdout]):
        with contextlib.suppress(BrokenPipeError):
            pipe.close()
    try:
        child.wait(SECONDS_TO_STOP)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
