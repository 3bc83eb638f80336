"""Fails each of a program's own allocations in turn, during an audited fetch with changes."""

import ctypes
import itertools
import mmap
import os

import pytest
from harness import BUILD, HELLO, RELEASE_BUILD, wait_until
from load import size
from operator_tools import events, reload
from pooled import warm
from sealed import ALL

ALLOW = ["request-header:x-seen", "response-header:x-seen"]
FILTERS = [
    {"set-header": {"in": side, "name": "x-seen", "value": "yes"}}
    for side in ("request", "response")
]


class Starver:
    """The environment for a program, and the countdown to its failing allocation."""

    def __init__(self, path):
        path.write_bytes(bytes(8))
        with path.open("r+b") as file:
            self.countdown = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 0))
        self.environment = {
            "LD_PRELOAD": str(BUILD / "tests" / "libstarve.so"),
            "STARVE_COUNTDOWN": str(path),
            "ASAN_OPTIONS": os.environ["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
        }

    def each(self, attempt, step=1):
        """Yields what `attempt` gives, until it makes too few allocations to meet the failure."""
        for failing in itertools.count(1, step):
            self.countdown.value = failing
            result = attempt()
            reached, self.countdown.value = self.countdown.value <= 0, 0
            if not reached:
                return
            yield result


@pytest.fixture
def starver(world):
    return Starver(world.file("countdown"))


def check(result):
    """The fetch is right in full, or fails without accusing anyone or waiting for a timeout."""
    if result.code == 0:
        assert (result.out, result.report["verdict"]) == (HELLO, "audited")
        assert len(result.report["modifications"]) == len(FILTERS)
        return True
    assert result.code > 0 and result.err
    for report in result.reports:
        assert report["verdict"] != "refused", result.err
        assert not report["error"] or report["error"]["check"] != "timeout", result.err
    return False


class Path:
    """A client, a middlebox and a server, of which one is starved."""

    def __init__(self, world, starver, monkeypatch, starved, seal=None, **route):
        self.world, self.starver, self.monkeypatch = world, starver, monkeypatch
        self.starved = starved
        world.ca.server(), world.ca.middlebox(allow=ALLOW)
        server = self.within("server", lambda: world.server(seal=seal))
        self.waf = self.within(
            "middlebox", lambda: world.middlebox(server, allow=ALLOW, filters=FILTERS, **route)
        )

    def within(self, name, action):
        # The others run without sanitizers, since there are hundreds of fetches.
        self.world.build = BUILD if name == self.starved else RELEASE_BUILD
        with self.monkeypatch.context() as patch:
            for variable, value in self.starver.environment.items() if name == self.starved else ():
                patch.setenv(variable, value)
            return action()

    def fetch(self):
        options = ["/hello.txt", "-f", "-m", 20]
        return self.within("client", lambda: self.world.fetch(self.waf, *options))

    def await_pooling(self):
        self.within("client", lambda: warm(self.world, self.waf, False, True))


@pytest.mark.parametrize("seal", [None, ALL], ids=["open", "sealed"])
@pytest.mark.parametrize("starved", ["client", "middlebox", "server"])
def test_any_allocation_of_a_fetch_may_fail(world, starver, monkeypatch, starved, seal):
    path = Path(world, starver, monkeypatch, starved, seal)
    outcomes = [check(result) for result in starver.each(path.fetch)]
    assert outcomes.count(False) > 10
    assert check(path.fetch())


@pytest.mark.parametrize("starved", ["middlebox", "server"])
def test_any_allocation_of_a_pooled_channel_may_fail(world, starver, monkeypatch, starved):
    path = Path(world, starver, monkeypatch, starved, next_pool=True)
    path.await_pooling()
    outcomes = []
    for result in starver.each(path.fetch):
        outcomes.append(check(result))
        if not outcomes[-1]:
            path.await_pooling()  # the failure may have cost the connection
    assert outcomes.count(False) > 10
    assert check(path.fetch())


@pytest.mark.parametrize("starved", ["middlebox", "server"])
def test_any_allocation_that_opens_a_pooled_connection_may_fail(
    world, starver, monkeypatch, starved
):
    """Each try needs a reload and two fetches, so by default only some allocations are tried."""
    path = Path(world, starver, monkeypatch, starved, next_pool=True)

    def is_over():
        result = path.fetch()
        pooled = check(result) and result.report["segments"][1].get("shared")
        return pooled or starver.countdown.value <= 0

    def attempt():
        wait_until(is_over, "a pooled channel, or the failure")

    step = size("HOPSEAL_ALLOCATION_STEP", 11)
    for _ in starver.each(attempt, step):
        reload(path.waf)
    assert step > 1 or events(path.waf, "pool-failed")
    path.await_pooling()
