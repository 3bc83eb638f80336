"""Runs a worked example from conf/: the commands of its page, and its files with other ports."""

import os
import re

from harness import ROOT, free_port, program, run


def make_certificates(world, example, name="adoption.md"):
    page = (ROOT / "docs" / name).read_text()
    commands = re.search(rf"conf/{example}\).*?```sh\n(.*?)```", page, re.DOTALL)[1]
    environment = {**os.environ, "PATH": f"{program('middlebox').parent}:{os.environ['PATH']}"}
    done = run("sh", "-ec", commands, cwd=world.folder, env=environment)
    assert done.returncode == 0, done.stderr


def start(world, example, name, changes):
    text = (ROOT / "conf" / example / f"{name}.yaml").read_text()
    port = free_port()
    text = re.sub(r"(?m)^listen: .*", f"listen: 127.0.0.1:{port}", text)
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (path := world.folder / f"{name}.yaml").write_text(text)
    return world.start(port, program(name), "-c", path)
