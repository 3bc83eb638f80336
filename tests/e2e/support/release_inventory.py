"""What the release offered, read from its own --help, documentation and sources."""

import re
import runpy

from harness import program

PROGRAMS = ["client", "middlebox", "server"]


def text_of(released, path):
    return (released / "source" / path).read_text()


def found(pattern, text):
    """As re.findall(), but an inventory may not be empty."""
    matches = re.findall(pattern, text, re.MULTILINE)
    assert matches, f"nothing matches {pattern}"
    return matches


def commands(released, name):
    """The program and its subcommands, each with its `words` and `options`."""
    reader = runpy.run_path(str(released / "source/packaging/manual/help_text.py"))
    return reader["read_command"](program(name, released)).walk()


def table(released, page, heading):
    """The rows of the page's tables that have this first heading, each a list of cells."""
    bodies = found(
        rf"^\| {re.escape(heading)} \|.*\n\|-.*\n((?:\|.*\n)+)", text_of(released, f"docs/{page}")
    )
    return [row.strip("| ").split(" | ") for body in bodies for row in body.splitlines()]


def first_column(released, page, heading):
    """Every `word` in the first column of those tables."""
    return found(r"`([^`]+)`", " ".join(row[0] for row in table(released, page, heading)))


def words_in_sources(released):
    """Every string in the release that could be a key."""
    sources = "".join(path.read_text() for path in (released / "source/src").rglob("*.c"))
    return set(found(r'"([a-z][a-z0-9.-]*)"', sources))


def report_keys(released):
    """Every key that the release's report writer names."""
    writer = text_of(released, "src/common/audit/report.c")
    return set(found(r'(?:json_\w+|put_optional)\(out, "(\w+)"', writer))


def exit_statuses(released):
    """The client's exit status for each check."""
    return {row[0].strip("`"): int(row[1]) for row in table(released, "report.md", "Check")}


def header_constants(released):
    return found(r"^#define (\w+) +\S", text_of(released, "include/hopseal/socket.h"))


def header_structures(released):
    """Each structure's name and its members."""
    header = text_of(released, "include/hopseal/socket.h")
    structures = found(r"^struct (\w+) \{([^}]*)\}", header)
    return {name: found(r"(\w+)(?:\[\d+\])?;", members) for name, members in structures}
