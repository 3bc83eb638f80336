"""Load from bench-load, and the sizes of the long runs."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager

from harness import in_background


def size(variable, default):
    """How large a proof is. A script sets the variable to run the long form."""
    return int(os.environ.get(variable, default))


@contextmanager
def load(world, via, path="/hello.txt", protocol="audited"):
    """Keeps requests going while the block runs, and then fills in the totals that it gave."""
    command = [world.build / "bench" / "bench-load", "--connect", via, "--ca", world.ca.pem]
    command += ["--path", path, "--body", world.www / path[1:], "--protocol", protocol]
    command += ["--connections", 6, "--streams", 1 if protocol == "http/1.1" else 3]
    command += ["--per-connection", 200, "--seconds", 1]
    totals = {"succeeded": 0, "failed": 0, "first failures": ""}
    stop = threading.Event()

    def rounds():
        while not stop.is_set():
            done = subprocess.run(
                list(map(str, command)), capture_output=True, text=True, check=False
            )
            assert done.returncode in (0, 1), done.stderr
            for key in ("succeeded", "failed"):
                totals[key] += json.loads(done.stdout)[key]
            totals["first failures"] += done.stderr

    future = in_background(rounds)
    try:
        yield totals
    finally:
        stop.set()
        future.result()
        print(totals)
