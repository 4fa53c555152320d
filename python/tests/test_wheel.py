import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pyarrow
from conftest import REPOSITORY

SCRIPT = """
import graphferry, json, pathlib
report = graphferry.run("shop/job.yaml")
stores = graphferry.read("shop/shop.graph", "store").to_arrow()
print(json.dumps([graphferry.__file__, report.status, report.written, len(stores)]))
assert pathlib.Path(graphferry.__file__).with_name("py.typed").exists()
"""


def test_the_wheel_runs_the_readmes_job_in_a_fresh_environment(here: Path) -> None:
    # Symbols are most of a debug build, and would take long to compress.
    subprocess.check_call(["strip", "-o", here / "stripped", os.environ["GRAPHFERRY_BINARY"]])
    pip = [sys.executable, "-m", "pip", "--quiet"]
    build = ["wheel", "--no-index", "--no-deps", "--no-build-isolation", str(REPOSITORY)]
    subprocess.check_call([*pip, *build], env={**os.environ, "GRAPHFERRY_BINARY": str(here / "stripped")})
    (here / "stripped").unlink()
    [wheel] = here.glob("graphferry-*-py3-none-*.whl")
    assert not wheel.name.endswith("-any.whl")

    environment, bare = here / "environment", {"PATH": os.defpath}
    venv.create(environment, symlinks=True)
    [packages] = environment.glob("lib/*/site-packages")
    for dependency in Path(pyarrow.__file__).parent.parent.glob("pyarrow*"):
        (packages / dependency.name).symlink_to(dependency)
    python = str(environment / "bin/python")
    without_path = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.check_call([*pip, "--python", python, "install", "--no-index", str(wheel)], env=without_path)

    location, status, written, stores = json.loads(subprocess.check_output([python, "-c", SCRIPT], env=bare))
    assert Path(location).is_relative_to(packages)
    assert (status, written, stores) == ("succeeded", 15, 3)
    command = [str(environment / "bin/graphferry"), "run", "shop/job.yaml", "--report", "-"]
    assert json.loads(subprocess.check_output(command, env=bare))["written"] == written
