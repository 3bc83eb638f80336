"""Runs hopseal-client on a pseudo-terminal."""

import fcntl
import os
import pty
import struct
import subprocess
import termios
from contextlib import suppress

from harness import URL, program


def on_terminal(world, via, path, *arguments, columns=80, stdout=False, **variables):
    """The exit status, and what appeared on a terminal that is stderr, and stdout if asked."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = subprocess.Popen(
        [program("client"), *world.trust(), "--via", str(via), *arguments, URL + path],
        stdout=theirs if stdout else subprocess.DEVNULL,
        stderr=theirs,
        env={
            **os.environ,
            "LC_ALL": "C.UTF-8",
            "TERM": "xterm",
            "NO_COLOR": "",
            **variables,
        },
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while piece := os.read(ours, 65536):
            shown += piece
    os.close(ours)
    return process.wait(), shown.decode().replace("\r\n", "\n")
