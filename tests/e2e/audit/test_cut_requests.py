"""A middlebox that ends a request's stream early and in good order, as if the upload were whole."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from harness import BUILD, free_port, wait_until
from origins import fronted
from wire import Tap

CHEAT = "cheat.test"
FIRST, SECOND = b"the first half of an upload, ", b"and the second"


class Backend:
    """nginx, which stores a PUT once it has all of it, and a tap before it."""

    def __init__(self, world, scheme):
        self.port = free_port()
        protocol = "http2" if scheme == "h2c" else ""
        self.nginx = world.nginx(f"listen 127.0.0.1:{self.port} {protocol}; dav_methods PUT;")
        self.file = world.www / "upload"
        self.tap = Tap(self)
        self.url = f"{scheme}://{self.tap}"

    def status(self):
        """What nginx logs for the upload, once it is done with it."""
        entry = re.compile(r'"PUT /upload \S+" (\d+)')
        found = wait_until(lambda: entry.search(self.nginx.output.read_text()), "nginx's log")
        return int(found[1])


@pytest.fixture(params=["http", "h2c"])
def backend(request, world):
    backend = Backend(world, request.param)
    with backend.tap:
        yield backend


@pytest.fixture
def server(world, backend):
    return world.server(root=None, backend=backend.url)


@pytest.fixture(params=[False, True], ids=["streamed", "content-length"])
def measured(request):
    return request.param


def cheat(world, next_hop, trick):
    port, cert = free_port(), world.ca.middlebox(CHEAT)
    command = [BUILD / "tests" / "dishonest-middlebox", trick, "request", port, next_hop]
    return world.start(port, *command, cert.pem, cert.key, world.ca.pem)


@contextmanager
def uploading(proxy, backend, measured):
    """Sends two DATA records, and gives the connection on which the answer will come. The second
    record, at which the trick cuts, waits until the backend has the first."""

    def body():
        yield FIRST
        wait_until(lambda: FIRST in backend.tap.seen[0], "the start of the upload")
        yield SECOND

    fields = {"content-length": len(FIRST + SECOND)} if measured else {}
    with closing(HTTPConnection("127.0.0.1", proxy.port, timeout=60)) as connection:
        connection.request("PUT", "/upload", body(), fields)
        if backend.url.startswith("http:"):
            assert (b"content-length" in backend.tap.seen[0].lower()) == measured
        yield connection


def assert_truncated_by_the_cheat(server):
    error = server.reports()[0]["error"]
    assert error and (error["check"], CHEAT in error["suspects"]) == ("truncated", True)
    assert "the request was cut off before its end" in error["message"]


def test_without_the_trick_the_backend_stores_the_upload(world, backend, server, measured):
    with uploading(world.proxy(cheat(world, server, "none")), backend, measured) as connection:
        assert (connection.getresponse().status, backend.status()) == (201, 201)
    assert backend.file.read_bytes() == FIRST + SECOND


def test_a_backend_never_gets_a_cut_upload_as_a_whole_one(world, backend, server, measured):
    first = cheat(world, server, "truncate")
    with uploading(world.proxy(first), backend, measured) as connection:
        assert backend.status() >= 400 and not backend.file.exists()
        assert_truncated_by_the_cheat(server)
        first.kill()  # it keeps the server's reset to itself, so the client waits until it leaves
        assert connection.getresponse().status == 502


def test_the_client_of_a_cut_upload_fails(world):
    (world.folder / "upload").write_bytes(bytes(200_000))
    with fronted(world, "server") as (server, origin), ThreadPoolExecutor() as pool:
        first = cheat(world, server, "truncate")
        client = pool.submit(world.fetch, first, "/", "--data-binary", "@upload")
        try:
            assert_truncated_by_the_cheat(server)
        finally:
            first.kill()
        result = client.result()
    # The cheat's socket ends with a reset if it had bytes left to read.
    assert (result.code, result.error["check"]) in [(18, "truncated"), (56, "connection")]
    assert (result.out, origin.bodies) == (b"", [])
