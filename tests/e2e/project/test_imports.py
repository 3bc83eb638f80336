"""What tests share is in support/, so nothing imports a test file."""

import ast

import pytest
from harness import ROOT

TESTS = ROOT / "tests" / "e2e"


def imported_tests(source):
    """The test files that it imports, by name or through a package, at any depth."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names += [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
    tests = {path.stem for path in TESTS.rglob("test_*.py")}
    return {part for name in names for part in name.split(".")} & tests


def test_no_file_imports_a_test():
    found = {path: imported_tests(path.read_text()) for path in TESTS.rglob("*.py")}
    assert {path: names for path, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import test_imports",
        "from test_imports import TESTS",
        "from . import test_imports",
        "def late():\n    import tests.e2e.project.test_imports as other",
    ],
)
def test_each_form_of_import_is_found(source):
    assert imported_tests(source) == {"test_imports"}
