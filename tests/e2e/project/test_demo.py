"""scripts/demo prints what the README shows, and fails when a scene does not turn out so."""

import os
import re
import socket
from contextlib import ExitStack, suppress

import pytest
from harness import BUILD, ROOT, run

DISHONEST = "tests/dishonest-middlebox"
PROGRAMS = [DISHONEST, "bin/hopseal-client", "bin/hopseal-middlebox", "bin/hopseal-server"]


def demo(build=BUILD):
    environment = {**os.environ, "HOPSEAL_BUILD": str(build), "LC_ALL": "C.UTF-8"}
    return run(ROOT / "scripts/demo", env=environment, text=True)


def wrapped(folder, programs, preludes):
    """A build folder whose programs first run a line of shell, which may change their arguments."""
    for name in programs:
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/bash\n{preludes.get(name, "")}\nexec "{BUILD / name}" "$@"\n')
        path.chmod(0o755)
    return folder


def steady(text):
    """Ports move when they are taken, and the default group depends on OpenSSL."""
    return re.sub(r"127\.0\.0\.1:\d+|MLKEM768", "", text).strip()


def test_the_readme_shows_what_the_demo_prints():
    done = demo()
    assert done.returncode == 0, done.stderr
    transcript = re.search(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    pieces = map(re.escape, steady(transcript).split("\n  ⋮\n"))
    assert re.fullmatch(r"\n(?:.*\n)+?".join(pieces), steady(done.stdout)), done.stdout


@pytest.mark.parametrize(
    ("program", "prelude", "complaint"),
    [
        (
            "bin/hopseal-middlebox",
            "sed -i '/filters:/,$d' headers.yaml",
            "did not report: added",
        ),
        (DISHONEST, 'set -- "${@/eavesdrop/none}"', "the recorder saw nothing"),
        (DISHONEST, "cat www/index.html", "saw the page 2 times, and not 1"),
        (
            DISHONEST,
            "[ -e ran ] && cat www/index.html; touch ran",
            "saw the page 1 times, and not 0",
        ),
        (
            "bin/hopseal-server",
            "sed -i '/layers:/,$d' server.yaml layers.yaml",
            "did not report: layer end to end",
        ),
        (DISHONEST, 'set -- "${@/deface/none}"', "exited with 0, and not 122"),
        (DISHONEST, 'set -- "${@/deface/alter-field}"', "did not report: refused"),
    ],
)
def test_it_fails_if_a_scene_turns_out_otherwise(tmp_path, program, prelude, complaint):
    done = demo(wrapped(tmp_path, PROGRAMS, {program: prelude}))
    assert done.returncode == 1
    assert complaint in done.stderr


def test_it_moves_away_from_ports_that_are_taken():
    with ExitStack() as stack:
        for port in 8443, 8444, 9443:
            with suppress(OSError):  # Another program has it, which does as well.
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
        done = demo()
    assert done.returncode == 0, done.stderr
    assert "suspects: cheat.test" in done.stdout


def test_without_the_test_middlebox_it_says_what_it_leaves_out(tmp_path):
    done = demo(wrapped(tmp_path, PROGRAMS[1:], {}))
    assert done.returncode == 0, done.stderr
    assert "1 permitted change" in done.stdout
    assert "Scenes 2 and 3 are left out" in done.stdout
