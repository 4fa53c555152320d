"""The Spark application that runs a job: `spark-submit submit.py run JOB`. `graphferry run --engine spark` starts it too.

The binary plans the job and keeps its account. This only runs the tasks that it asks for (docs/worker.md), and needs
nothing but PySpark, on the driver and on the executors.
"""

import contextlib
import functools
import json
import os
import queue
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import IO, Any, cast

from pyspark import SparkConf, SparkContext, SparkFiles, TaskContext

# Another name than that of a binary which came with `--files`.
WORKER = "graphferry-worker"
OUTCOME = -1

Frame = tuple[dict[str, Any], bytes]
Record = tuple[tuple[int, int, int], bytes]
"""What is shuffled, under its bucket, its share or OUTCOME, and its number."""


class WorkerError(Exception):
    """Fails a task with the worker's own words."""


def send(stream: IO[bytes], header: dict[str, Any], payload: bytes = b"") -> None:
    stream.write(json.dumps({**header, "bytes": len(payload)}).encode() + b"\n")
    stream.write(payload)
    stream.flush()


def receive(stream: IO[bytes]) -> Iterator[Frame]:
    """The frames up to the end of a stream, or up to one that is cut short."""
    while (line := stream.readline()).endswith(b"\n"):
        header = json.loads(line)
        payload = stream.read(header.get("bytes", 0))
        if len(payload) < header.get("bytes", 0):
            return
        yield header, payload


def ask_worker(request: Iterable[Frame], variables: dict[str, str], last: str = "done") -> Iterator[Frame]:
    """Gives a new worker's frames, up to one of type `last`."""
    with tempfile.TemporaryFile() as log:
        command, pipe = [SparkFiles.get(WORKER), "--quiet", "worker"], subprocess.PIPE
        try:
            worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env={**os.environ, **variables})
        except OSError as cause:
            raise WorkerError(f"the binary does not run on {socket.gethostname()}: {cause.strerror}") from None
        requests, answers = cast(IO[bytes], worker.stdin), cast(IO[bytes], worker.stdout)
        try:
            # The answer says why a worker has gone.
            with contextlib.suppress(BrokenPipeError):
                for header, payload in request:
                    send(requests, header, payload)
            for header, payload in receive(answers):
                if header["type"] == last:
                    return
                if header["type"] == "error":
                    raise WorkerError(" ".join("; ".join(filter(None, [header["message"], header["help"]])).split()))
                yield header, payload
            code = worker.wait()
            log.seek(0)
            how = f"exited with code {code}" if code >= 0 else f"was ended by signal {-code}"
            words = log.read().decode(errors="replace").split()[-100:]
            raise WorkerError(" ".join([f"graphferry {how} on {socket.gethostname()}", *words]))
        finally:
            # A worker stops at the end of its input, and removes its scratch files.
            for stream in [requests, answers]:
                with contextlib.suppress(BrokenPipeError):
                    stream.close()
            worker.wait()


def task_frame(step: dict[str, Any], assignment: Any, **which: int) -> Frame:
    attempt = TaskContext.get().taskAttemptId()
    return {"type": "task", "job": step["job"], "attempt": attempt, **which}, assignment.value


def read_share(step: dict[str, Any], assignment: Any, share: int) -> Iterator[Record]:
    task = task_frame(step, assignment, share=share)
    for number, (header, payload) in enumerate(ask_worker([task], step["variables"])):
        if header["type"] == "parcel":
            yield (header["bucket"], share, number), payload
        elif header["type"] == "outcome":
            yield (share, OUTCOME, number), payload


def write_bucket(step: dict[str, Any], assignment: Any, bucket: int, records: Iterable[Record]) -> list[bytes]:
    """Gives the outcomes that came with the parcels too, so that those of a share count once."""
    outcomes = []

    def request() -> Iterator[Frame]:
        yield task_frame(step, assignment, bucket=bucket)
        for (_, share, _), payload in records:
            if share == OUTCOME:
                outcomes.append(payload)
            else:
                yield {"type": "parcel"}, payload
        yield {"type": "end"}, b""

    own = [payload for header, payload in ask_worker(request(), step["variables"]) if header["type"] == "outcome"]
    return outcomes + own


def run_step(context: SparkContext, step: dict[str, Any], payload: bytes) -> list[bytes]:
    # The job stays out of the broadcast, which Spark puts on disk.
    assignment = context.broadcast(payload)
    context.setJobDescription(step["name"])
    shares = context.parallelize(range(step["shares"]), step["shares"])
    records = shares.flatMap(functools.partial(read_share, step, assignment))
    if step["buckets"]:
        buckets = records.repartitionAndSortWithinPartitions(step["buckets"], lambda key: key[0])
        return list(buckets.mapPartitionsWithIndex(functools.partial(write_bucket, step, assignment)).collect())
    return list(records.values().collect())


def start_executors(context: SparkContext, binary: str, folder: str) -> None:
    """Ships the binary, and makes sure that it runs before anything is written."""
    context.addFile(shutil.copy(binary, os.path.join(folder, WORKER)))
    context.setJobDescription("start")
    context.parallelize(range(context.defaultParallelism)).foreach(lambda _: list(ask_worker([], {}, last="hello")))


def ready(context: SparkContext) -> dict[str, Any]:
    """Tasks get their leases from the run, which listens where Spark's driver does."""
    settings = context.getConf()
    host, port = settings.get("spark.driver.host"), settings.get("spark.graphferry.port", "0")
    if not port.isdecimal() or int(port) > 65535:
        raise WorkerError(f"spark.graphferry.port is `{port}`, which is no port")
    bind = settings.get("spark.driver.bindAddress", host)
    address = {"host": host.strip("[]"), "bind": bind.strip("[]"), "port": int(port)}
    return {"type": "ready", "tasks": context.defaultParallelism, **address}


def message_of(error: Exception) -> str:
    """The cause, out of Spark's traces."""
    text = str(error)
    found = re.search(r"WorkerError: (.*)", text) or re.search(r"Exception: (.*)", text)
    return f"on Spark: {found[1] if found else text}"


def serve(connection: socket.socket, binary: str) -> None:
    """Runs the steps that the binary asks for, until it hangs up."""
    requests, answers = connection.makefile("rb"), connection.makefile("wb")
    steps: queue.SimpleQueue[Frame | None] = queue.SimpleQueue()

    def listen(context: SparkContext) -> None:
        with contextlib.suppress(OSError):
            for frame in receive(requests):
                steps.put(frame)
        steps.put(None)
        # The context has stopped already, unless the run was cut short.
        with contextlib.suppress(Exception):
            context.cancelAllJobs()

    try:
        # A later try of a task takes the lease of the one before, which is no way to finish sooner.
        settings = SparkConf().set("spark.speculation", "false").set("spark.ui.showConsoleProgress", "false")
        with tempfile.TemporaryDirectory() as folder, SparkContext(appName="graphferry", conf=settings) as context:
            threading.Thread(target=listen, args=(context,), daemon=True).start()
            start_executors(context, binary, folder)
            send(answers, ready(context))
            while step := steps.get():
                for outcome in run_step(context, *step):
                    send(answers, {"type": "outcome"}, outcome)
                send(answers, {"type": "done"})
    except Exception as error:  # noqa: BLE001
        with contextlib.suppress(OSError):
            send(answers, {"type": "error", "message": message_of(error)})


def main(arguments: list[str]) -> int:
    binary = os.environ.get("GRAPHFERRY_BINARY") or shutil.which("./graphferry") or shutil.which("graphferry")
    if not binary:
        print("error: there is no graphferry here or on the PATH\nhelp: set GRAPHFERRY_BINARY", file=sys.stderr)
        return 2
    if address := os.environ.get("GRAPHFERRY_SPARK_SOCKET"):
        ours = socket.socket(socket.AF_UNIX)
        ours.connect(address)
        serve(ours, binary)
        return 0
    if arguments[:1] not in (["run"], ["resume"]):
        print("usage: spark-submit submit.py run JOB [FLAGS], or resume [RUN] [FLAGS]", file=sys.stderr)
        return 2
    ours, theirs = socket.socketpair()
    with theirs:
        run = subprocess.Popen([binary, arguments[0], "--engine=spark-driver", *arguments[1:]], stdin=theirs.fileno())
    serve(ours, binary)
    code = run.wait()
    return code if code >= 0 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
