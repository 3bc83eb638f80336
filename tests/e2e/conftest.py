import pytest
from harness import Authority, World
from release import build_release


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture(scope="session")
def released():
    """The build folder of the released commit, for `world.build` and `program()`."""
    return build_release()


@pytest.fixture
def world(tmp_path, authority):
    """A folder and the programs started in it. Each daemon must exit cleanly at the end."""
    world = World(tmp_path, authority)
    try:
        yield world
    finally:
        world.close()


@pytest.fixture
def old_world(tmp_path, released):
    """A world whose authority is its own, and issues with the released program."""
    world = World(tmp_path, Authority(tmp_path / "pki", build=released))
    try:
        yield world
    finally:
        world.close()
