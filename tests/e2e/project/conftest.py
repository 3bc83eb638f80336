"""Follows a guide as a reader does. docs/internals/testing.md says how a page is read."""

import os
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from harness import BUILD, RELEASE_BUILD, ROOT, Listener, free_port, is_listening, run, wait_until
from markdown_it import MarkdownIt

GUIDES = ROOT / "docs" / "guide"
PORT = re.compile(r"(?<![\w.])[1-9]\d{3}\b")
COMMAND = r"((?:.*\\\n)*.+)\n"


def is_as_shown(shown, output):
    lines = [
        r"(?:.*\n)*" if line.strip() == "⋮" else re.escape(line).replace("…", ".*") + r"\n"
        for line in shown.splitlines()
    ]
    return re.fullmatch("".join(lines), output)


class Reader:
    """A shell in the world's folder. `ports` leads from a page's ports to the real ones."""

    def __init__(self, world):
        self.world = world
        self.ports = defaultdict(free_port)
        self.edits = {}  # made in saved blocks, and in copied files, where each has to apply
        self.jobs = []
        self.exports = ""
        self.patient = False
        self.machine = None
        libraries = [str(BUILD / "lib"), os.environ.get("LD_LIBRARY_PATH")]
        self.environment = {
            **os.environ,
            "PATH": f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": str(BUILD / "lib" / "pkgconfig"),
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            "LC_ALL": "C.UTF-8",
        }

    def move_to(self, machine):
        """From now on it is root there, and the page's ports are the real ones."""
        self.machine = machine
        self.environment = {"PATH": "/usr/sbin:/usr/bin", "LC_ALL": "C.UTF-8"}

    def address(self, port):
        return f"127.0.0.1:{self.ports[port]}"

    def daemon(self, name):
        """The one hopseal-NAME that the page started."""
        program = f"hopseal-{name}"
        (found,) = [each for each in self.world.listeners if each.process.args[0] == program]
        return found

    def with_free_ports(self, text):
        def real(number):
            return str(self.ports[int(number[0])]) if int(number[0]) >= 1024 else number[0]

        return text if self.machine else PORT.sub(real, text)

    def follow(self, name):
        page = GUIDES / name
        for token in MarkdownIt().parse(page.read_text()):
            if token.type == "inline" and token.content.startswith(("Start from ", "Copy ")):
                link = next(child for child in token.children if child.type == "link_open")
                target = page.parent / link.attrs["href"]
                if token.content.startswith("Copy "):
                    self.copy(target)
                else:
                    self.follow(target)
            elif token.type == "fence":
                self.block(token.info, self.with_free_ports(token.content))
            assert token.type != "code_block", f"an indented block is not run: {token.content}"

    def copy(self, folder):
        for source in folder.iterdir():
            text = source.read_text()
            if source.suffix in (".yaml", ".conf"):
                text = self.with_free_ports(text)
            if source.suffix == ".yaml":
                for old, new in self.edits.items():
                    assert old in text
                    text = text.replace(old, new)
            (self.world.folder / source.name).write_text(text)

    def block(self, kind, text):
        if self.machine and (name := re.match(r"# (/\S+)\n", text)):
            self.machine.write(name[1], text)
        elif name := re.match(r"# ([\w-]+\.\w+)\n", text):
            for old, new in self.edits.items():
                text = text.replace(old, new)
            (self.world.folder / name[1]).write_text(text)
        elif kind == "sh" or (kind == "sh root" and self.machine):
            for command in re.findall(COMMAND, text):
                self.enter(command)
        elif kind == "console":
            assert text.startswith("$ "), text
            for command, shown in re.findall(rf"(?m)^\$ {COMMAND}((?:(?!\$ ).*\n)*)", text):
                self.enter(command, shown)
        else:
            assert kind in ("sh not-run", "text", "c"), f"a block that nothing tests: {text}"

    def enter(self, command, shown=None):
        if command.endswith(" &"):
            assert not shown
            self.start(command.removesuffix(" &"))
        elif command.startswith("export "):
            self.exports += command.replace("$!", str(self.jobs and self.jobs[-1].pid)) + "\n"
        elif command.startswith("sleep "):
            self.patient = True
        elif command.startswith("wait "):
            pid = int(self.shell(command.replace("wait", "echo")).stdout)
            assert next(job for job in self.jobs if job.pid == pid).wait(60) == 0
        else:
            if self.patient:
                wait_until(lambda: is_as_shown(shown, self.shell(command).stdout), shown)
                self.patient = False
            done = self.shell(command)
            error = re.search(r"(?m)^[\w-]+: \((\d+)\)", shown or "")
            assert done.returncode == (int(error[1]) if error else 0), f"{command}\n{done.stdout}"
            assert shown is None or is_as_shown(shown, done.stdout), f"{command}\n{done.stdout}"

    def shell(self, command):
        script = f"set -o pipefail; exec 2>&1\n{self.exports}{command}"
        bash = [*(self.machine.under if self.machine else []), "bash", "-c", script]
        return run(*bash, cwd=self.world.folder, env=self.environment, text=True)

    def start(self, command):
        # The shell goes by the program's name, which tells the world whose exit status to check.
        name = command.split()[0]
        unused = [port for port in self.ports.values() if not is_listening(port)]
        output = self.world.file(f"{Path(name).name}.log")
        with output.open("wb") as sink:
            job = subprocess.Popen(
                [name, "-c", f"{self.exports}exec {command}"],
                executable="bash",
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                cwd=self.world.folder,
                env=self.environment,
                start_new_session=True,
            )
        self.jobs.append(job)
        self.world.listeners.append(Listener(job, 0, output))

        def listens():
            unix_sockets = run("ss", "-Hlnpx", text=True).stdout
            return any(map(is_listening, unused)) or f"pid={job.pid}," in unix_sockets

        wait_until(lambda: job.poll() is not None or listens(), command)
        assert job.poll() is None, output.read_text()


def need_release_build():
    if not (RELEASE_BUILD / "CPackConfig.cmake").exists():
        pytest.skip("a build with sanitizers is not installed: set HOPSEAL_RELEASE_BUILD")


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    """The release build's .deb."""
    need_release_build()
    folder = tmp_path_factory.mktemp("deb")
    done = run("cpack", "--config", RELEASE_BUILD / "CPackConfig.cmake", "-B", folder, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = folder.glob("hopseal_*.deb")
    return path


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """A folder in which the release build is installed."""
    need_release_build()
    folder = tmp_path_factory.mktemp("prefix")
    done = run("cmake", "--install", RELEASE_BUILD, "--prefix", folder, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return folder


@pytest.fixture
def reader(world):
    return Reader(world)
