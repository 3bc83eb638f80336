"""Released middleboxes keep their holes, so they are named, and can be refused."""

import pytest
from harness import BUILD, HELLO, ORIGIN
from origins import gateway


@pytest.fixture
def old(world, released):
    """Calls a function that starts a daemon, with the released programs."""

    def start(function, *arguments, **keys):
        world.build = released
        daemon = function(*arguments, **keys)
        world.build = BUILD
        return daemon

    return start


def currency(report):
    return {party["name"]: party.get("current") for party in report["path"]}


def refusal(result):
    return result.code, result.out, result.error["check"], result.error["suspects"]


def test_a_released_middlebox_is_named(world, old):
    server = world.server()
    new = world.middlebox(old(world.middlebox, server, "old.test"), "new.test")
    result = world.fetch(new, "/hello.txt", "-v")
    assert (result.out, result.report["verdict"]) == (HELLO, "audited")
    for report in (result.report, new.reports()[0], server.reports()[0]):
        assert currency(report).items() >= {("new.test", True), ("old.test", False)}
    assert result.err.count("not current") == 1
    assert result.err.index("old.test") < result.err.index("not current")


def test_the_client_can_require_current_middleboxes(world, old):
    server = old(world.server)
    result = world.fetch(old(world.middlebox, server), "/hello.txt", "--require-current")
    assert refusal(result) == (120, b"", "path", ["waf.test"])
    assert world.fetch(world.middlebox(server), "/hello.txt", "--require-current").out == HELLO
    assert world.fetch(world.nginx(), "/hello.txt", "--require-current").error["check"] == "verdict"

    before = old(gateway, world, world.nginx())
    result = world.fetch(before, "/hello.txt", "--allow-partial", "--require-current")
    assert refusal(result) == (120, b"", "path", ["gateway.test"])


def test_a_policy_can_require_current_middleboxes(world, old):
    policy = world.file("policy.yaml")
    policy.write_text(f"version: 1\norigins:\n  - names: [{ORIGIN}]\n    require-current: true\n")
    server = world.server()
    result = world.fetch(old(world.middlebox, server), "/hello.txt", "--policy", policy)
    assert refusal(result) == (120, b"", "path", ["waf.test"])
    assert f"policy rule require-current at {policy}:4" in result.err
    assert world.fetch(world.middlebox(server), "/hello.txt", "--policy", policy).out == HELLO
    assert world.fetch(world.nginx(), "/hello.txt", "--policy", policy).error["check"] == "verdict"


def test_a_site_can_require_current_middleboxes(world, old, released):
    server = world.server(require_current=True)
    assert refusal(world.fetch(old(world.middlebox, server))) == (120, b"", "path", ["waf.test"])
    assert world.curl(old(gateway, world, server)).out.startswith(b"502")
    assert [line["error"]["check"] for line in server.reports(2)] == ["path", "path"]

    assert world.curl(server).out == world.curl(gateway(world, server)).out == HELLO
    waf = world.middlebox(server)
    world.build = released
    assert world.fetch(waf).out == HELLO


def test_a_released_middlebox_may_answer_without_a_statement(world, old):
    filters = [{"block": {"path": "/*"}}]
    result = world.fetch(old(world.middlebox, world.server(), allow=["respond"], filters=filters))
    assert (result.code, result.report["answered_by"]) == (0, "waf.test")
