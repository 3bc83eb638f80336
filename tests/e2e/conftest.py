from contextlib import closing

import pytest
from application import running_application
from harness import Authority, World
from release import build_release
from socket_daemon import Daemon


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
    with closing(World(tmp_path, authority)) as world:
        yield world


@pytest.fixture
def old_world(tmp_path, released):
    """A world whose authority is its own, and issues with the released program."""
    with closing(World(tmp_path, Authority(tmp_path / "pki", build=released))) as world:
        yield world


@pytest.fixture
def stranger(world):
    """An authority that nobody has as an anchor."""
    return Authority(world.folder / "stranger", "Stranger CA")


@pytest.fixture
def app():
    with running_application() as application:
        yield application


@pytest.fixture
def daemon(world):
    """The daemon of the socket library."""
    with Daemon(world) as daemon:
        yield daemon
