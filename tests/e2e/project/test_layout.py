"""The rules of docs/internals/architecture.md that the linker does not hold by itself."""

import re
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter

import pytest
from harness import BUILD, ROOT, run

SRC = ROOT / "src"
SOURCES = sorted(SRC.rglob("*.[ch]"))
PROGRAMS = {"client", "middlebox", "server"}


def includes(source):
    return [SRC / name for name in re.findall(r'^#include "(.+)"', source.read_text(), re.M)]


def symbols(binary, *options):
    lines = run("nm", "--extern-only", "--portability", *options, binary).stdout.decode()
    return {line.split()[0].split("@")[0] for line in lines.splitlines() if line}


@pytest.fixture(scope="module")
def uses():
    """The pairs of files of which the first includes the second, or needs a symbol of it."""
    pairs = {(source, header) for source in SOURCES for header in includes(source)}
    objects = {
        str(built): ROOT / built.relative_to(target).with_suffix("")
        for target in BUILD.glob("CMakeFiles/*.dir")
        if target.name != "hopseal-socket.dir"
        for built in target.glob("src/**/*.o")
    }
    listing = run("nm", "--extern-only", "--portability", "--print-file-name", *objects)
    homes, needs = {}, []
    for built, name, kind in re.findall(r"^(.+): (\w+) (\w)", listing.stdout.decode(), re.M):
        if kind == "U":
            needs.append((objects[built], name))
        elif objects[built] in SOURCES:
            homes[name] = objects[built]
    assert len(homes) > 500
    return pairs | {(user, homes[name]) for user, name in needs if name in homes and user.exists()}


def circle(pairs):
    graph = defaultdict(set)
    for user, used in pairs:
        if user.parent != used.parent:
            graph[user.parent].add(used.parent)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return [str(folder.relative_to(SRC)) for folder in error.args[1]]
    return None


def test_no_circle_spans_folders(uses):
    assert circle(uses) is None
    upward = (SRC / "common/base/buf.c", SRC / "common/net/loop.h")
    assert circle(uses | {upward})


def test_a_program_uses_only_itself_and_common(uses):
    assert {folder.name for folder in SRC.iterdir()} == PROGRAMS | {"common"}
    for user, used in uses:
        top = user.relative_to(SRC).parts[0]
        assert used.relative_to(SRC).parts[0] in (top, "common"), (user, used)


def test_the_socket_library_includes_only_itself_and_the_wire():
    socket = SRC / "client/socket"
    for source in [*socket.glob("library/*"), *socket.glob("wire.*")]:
        assert all(header.parent in (socket, socket / "library") for header in includes(source))


@pytest.mark.parametrize(
    ("folder", "allowed"), [("audit", {"base", "pki"}), ("http", {"base", "net"})]
)
def test_what_a_folder_may_know_of(uses, folder, allowed):
    common = SRC / "common"
    known = {
        used.relative_to(common).parts[0]
        for user, used in uses
        if user.is_relative_to(common / folder)
    }
    assert known == allowed | {folder}


def test_the_audit_reads_no_clock_and_no_system_store():
    needed = symbols(BUILD / "libaudit.a", "-u") | symbols(BUILD / "libpki.a", "-u")
    assert "X509_verify_cert" in needed
    assert not needed & {"time", "clock_gettime", "gettimeofday"}
    linked = symbols(BUILD / "tests/common-audit-alone_test")
    assert "verifier_check" in linked
    assert [name for name in linked if re.match("SSL_|uv_|yaml_|X509_get_default", name)] == []


def test_each_type_tag_is_defined_once():
    homes = defaultdict(list)
    for source in [*SOURCES, *(ROOT / "include").rglob("*.h")]:
        for tag in re.findall(r"\b(?:struct|union|enum) (\w+) \{", source.read_text()):
            homes[tag].append(str(source.relative_to(ROOT)))
    assert len(homes) > 200
    assert {tag: files for tag, files in homes.items() if len(files) > 1} == {}


def test_the_unit_tests_mirror_the_source():
    unit = ROOT / "tests/unit"
    for test in filter(lambda path: path.is_file(), unit.rglob("*")):
        assert test.name.endswith("_test.c")
        assert (SRC / test.parent.relative_to(unit)).is_dir()


def test_the_tour_of_the_code_names_functions_where_they_are():
    stops = re.findall(
        r"`([\w/]+\.c)`, `(\w+)\(\)`", (ROOT / "docs/internals/request.md").read_text()
    )
    assert len(stops) > 20
    for file, function in stops:
        assert re.search(rf"^(\w.*\b)?{function}\(", (SRC / file).read_text(), re.M), function
