"""Runs `hopseal-client daemon`, and programs that use it."""

import inspect
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest
import socket_program
from harness import BUILD, Listener, program, run, wait_until

NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


def last_privileged_port():
    """0 if there is none."""
    return max(int(Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").read_text()) - 1, 0)


class Daemon:
    def __init__(self, world, *arguments, client=None, **options):
        # Short enough for a socket's path, and open to other users.
        self.folder = Path(tempfile.mkdtemp(prefix="hopseal"))
        self.folder.chmod(0o755)
        self.path = self.folder / "socket"
        library = shutil.copy(BUILD / "lib" / "libhopseal-socket.so", self.folder)
        self.linked = {**os.environ, "HOPSEAL_SOCKET": str(self.path)}
        self.preloaded = {**self.linked, "LD_PRELOAD": library}
        output = world.file("daemon.log")
        command = [client or program("client"), "daemon", "--socket", self.path, "-v"]
        with output.open("wb") as sink:
            words = [str(word) for word in (*command, *world.trust(), *arguments)]
            process = subprocess.Popen(words, stderr=sink, start_new_session=True, **options)
        self.listener = Listener(process, 0, output)
        world.listeners.append(self.listener)
        wait_until(lambda: process.poll() is not None or self.listener.log(), "the daemon")
        assert process.poll() is None, output.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        shutil.rmtree(self.folder)

    def command(self, function, *arguments):
        """For an unchanged interpreter that calls `function`, and prints its result as JSON."""
        source = (
            f"{inspect.getsource(socket_program)}{textwrap.dedent(inspect.getsource(function))}"
        )
        values = json.loads(json.dumps(arguments, default=str))
        call = f"import json; print(json.dumps({function.__name__}(*{values!r})))"
        return [sys.executable, "-I", "-c", source + call]

    def run(self, function, *arguments, **options):
        done = run(*self.command(function, *arguments), env=self.preloaded, cwd="/", **options)
        assert done.returncode == 0, done.stderr.decode() + self.listener.output.read_text()
        return json.loads(done.stdout)

    def logs(self, words):
        wait_until(lambda: words in self.listener.output.read_text(), f"the log to say {words}")
