"""Fails each of a program's own allocations in turn, during an audited fetch with changes."""

import ctypes
import itertools
import mmap
import os

import pytest
from harness import BUILD, HELLO, RELEASE_BUILD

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

    def each(self, attempt):
        """Yields what `attempt` gives, until it makes too few allocations to meet the failure."""
        for failing in itertools.count(1):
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


@pytest.mark.parametrize("starved", ["client", "middlebox", "server"])
def test_any_allocation_of_a_fetch_may_fail(world, starver, monkeypatch, starved):
    def within(name, action):
        # The others run without sanitizers, since there are hundreds of fetches.
        world.build = BUILD if name == starved else RELEASE_BUILD
        with monkeypatch.context() as patch:
            for variable, value in starver.environment.items() if name == starved else ():
                patch.setenv(variable, value)
            return action()

    def fetch():
        return within("client", lambda: world.fetch(waf, "/hello.txt", "-f", "-m", 20))

    world.ca.server(), world.ca.middlebox(allow=ALLOW)
    server = within("server", world.server)
    waf = within("middlebox", lambda: world.middlebox(server, allow=ALLOW, filters=FILTERS))
    outcomes = [check(result) for result in starver.each(fetch)]
    assert outcomes.count(False) > 10
    assert check(fetch())
