"""What each middlebox could not read: in reports, logs, the drawing, pages and summaries."""

import json
import re

import pytest
from any_origin import LocalProxy, run_program
from dishonest import cheat
from harness import HELLO, ORIGIN, URL, program, run
from nesting import fetch_with, server_with
from origins import gateway
from sealed import ALL, LOGIN, PAGE, readable, sealing
from tunnelling import Target, converse, echo, forward

COOKIE, BODY = "request-header:cookie", "response-body"
BOTH = [COOKIE, BODY]
WORDS = f"could not read {COOKIE}, {BODY}"
BLOCKING = {"allow": ["respond"], "filters": [{"block": {"status": 403}, "when": {"path": "/no"}}]}


def summary(reports, *options):
    text = "".join(json.dumps(report) + "\n" for report in reports)
    done = run(program("client"), "summary", *options, "-", input=text, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def unread(*reports):
    """For each party, how often it could not read each list of parts."""
    return {
        party["name"]: {" ".join(row["parts"]): row["count"] for row in party["sealed"]["rows"]}
        for party in json.loads(summary(reports, "--json"))["parties"]["rows"]
    }


def words(text):
    """Without markup, frames and line breaks."""
    return " ".join(re.sub(r"<[^>]*>|[|│]", " ", text).split())


def test_every_party_lists_the_parts(world):
    server = world.server(seal=BOTH)
    waf = world.middlebox(server)
    front = gateway(world, waf)
    assert world.fetch(waf).report["sealed"] == BOTH
    assert world.curl(front).out == HELLO
    lines = [*server.reports(2), *waf.reports(2), *front.reports()]
    assert [line["sealed"] for line in lines] == [BOTH] * 5
    assert unread(*lines) == {"waf.test": {f"{COOKIE} {BODY}": 2}, "gateway.test": {}}
    assert words(summary(front.reports(), "--html", "-")).count(WORDS) == 3


def test_nothing_is_told_from_not_known(world):
    server, stock = world.server(seal=BOTH), world.nginx()
    assert world.fetch(world.server()).report["sealed"] == []
    assert world.fetch(gateway(world, stock), "/", "--allow-partial").report["sealed"] == []
    assert world.fetch(stock).report["sealed"] is None
    unopened = world.middlebox(server, mode="passthrough")
    assert world.fetch(unopened).report["sealed"] == BOTH
    assert unopened.reports()[0]["sealed"] is None

    waf = world.middlebox(server)
    wrong_pin = ["--pinnedpubkey", f"sha256//{'A' * 43}="]
    for options in (["--require", "other.test"], wrong_pin):
        result = world.fetch(waf, "/", "-v", *options)
        assert (result.report["verdict"], result.report["sealed"]) == ("refused", None)
        assert "waf.test" in result.err and "could not read" not in result.err
    assert [line["sealed"] for line in waf.reports(2) + server.reports(3)[1:]] == [None] * 4


def test_only_what_was_sealed_in_an_exchange_is_claimed(world):
    waf = world.middlebox(world.middlebox(world.server(seal=BOTH), "far.test"), **BLOCKING)
    served, blocked = (world.fetch(waf, path, "-v") for path in ("/hello.txt", "/no"))
    bare = world.fetch(world.middlebox(world.server()), "/hello.txt", "-v")
    assert words(served.err).count(f"sealed {WORDS}") == 2
    assert words(blocked.err).count(f"sealed could not read {COOKIE} ") == 1
    assert words(blocked.err).count("could not read") == 1
    assert "sealed" not in bare.err

    old = {key: value for key, value in served.report.items() if key != "sealed"}
    reports = [served.report, blocked.report, bare.report, {**old, "id": None}]
    assert unread(*reports) == {
        "waf.test": {f"{COOKIE} {BODY}": 1, COOKIE: 1},
        "far.test": {f"{COOKIE} {BODY}": 1},
    }
    for options in ([], ["--html", "-"]):
        text = words(summary(reports, *options))
        assert "4 read" in text and f"1 {WORDS}" in text and f"1 could not read {COOKIE} " in text
    # Its log does not show who made the response.
    assert unread(*waf.reports(2))["waf.test"] == {COOKIE: 2}


def test_an_answer_in_another_partys_line_counts(world):
    server = world.server(seal=BOTH)
    waf = world.middlebox(server)
    world.fetch(waf)
    (own,), (far,) = waf.reports(), server.reports()
    assert unread(far, own) == {"waf.test": {f"{COOKIE} {BODY}": 1}}
    replaced = {**own, "answered_by": "waf.test", "filter": "ask", "forwarded": True}
    assert unread(far, replaced) == {"waf.test": {COOKIE: 1}}


def test_nothing_is_claimed_of_a_refused_exchange(world):
    server = world.server(seal=BOTH)
    result = world.fetch(cheat(world, server, "deface"), "/hello.txt", "-v")
    assert (result.report["verdict"], result.report["sealed"]) == ("refused", BOTH)
    assert "could not read" not in result.err + summary(result.reports, "--html", "-")

    served = {**line([COOKIE]), "id": "1"}
    refusal = {**served, "peer": "127.0.0.1:1", "verdict": "refused"}
    assert unread(served, refusal) == {"waf.test": {}}


def test_of_a_tunnel_only_the_bodies_are_claimed(world):
    with Target(echo) as target:
        waf = world.middlebox(world.server(seal=BOTH, tunnels=[str(target)]))
        client = forward(world, waf, target, "-v")
        assert converse(client) == b"ping"
    layered = fetch_with(world, world.middlebox(server_with(world, [{}], seal=BOTH)), [{}], "-v")
    for report, drawn in [
        (client.tunnels()[0], client.output.read_text()),
        (layered.report, layered.err),
    ]:
        assert unread(report) == {"waf.test": {BODY: 1}}
        assert f"sealed could not read {BODY} " in words(drawn)


def test_the_proxys_page_and_the_end_of_run_say_it(world):
    waf = world.middlebox(world.server(seal=BOTH))
    proxy = LocalProxy(world, "--via", waf)
    assert proxy.curl(f"{URL}/hello.txt").stdout == HELLO
    proxy.reports()
    assert words(run("curl", "-sS", proxy.url).stdout.decode()).count(WORDS) == 2
    result = run_program(world, ["--via", waf], "curl", "-s", URL, URL)
    assert f"read by waf.test (2) sealed waf.test {WORDS} (2)" in words(result.err)


def line(sealed, *roles):
    path = [
        {"name": "waf.test", "role": role, "trust": "anchor"} for role in roles or ["middlebox"]
    ]
    known = {"version": 1, "time": "2026-01-02T03:04:05Z", "method": "GET", "url": URL}
    path.append({"name": ORIGIN, "role": "server"})
    return {**known, "verdict": "audited", "status": 200, "path": path, "sealed": sealed}


def test_a_part_from_a_file_is_a_peers_text():
    hostile = line(["request-header:<script>\x1b[2J\u202e" + "x" * 5000, "", None, "newer-part"])
    text, page = summary([hostile]), summary([hostile], "--html", "-")
    assert "request-header:<script>\\x1b[2J" in text
    assert "request-header:&lt;script&gt;" in page and "<script>" not in page
    for shown in (text, page):
        assert not re.search("[\x1b\u202e]|x{200}|newer-part", shown)


@pytest.mark.parametrize("sealed", [COOKIE, [1], {}, [COOKIE] * 33])
def test_a_list_of_another_shape_breaks_its_line(sealed):
    whole = json.loads(summary([line(sealed), line([COOKIE] * 32)], "--json"))
    assert (whole["count"], whole["lines"]["broken"]) == (1, 1)


def test_a_gateways_namesake_is_not_said_to_be_kept_out():
    assert unread(line([COOKIE])) == {"waf.test": {COOKIE: 1}}
    assert unread(line([COOKIE], "gateway", "middlebox")) == {"waf.test": {}}


def test_a_middlebox_logs_no_sealed_value(world, app):
    server = sealing(world, app, [*ALL, "request-header:user-agent", "request-header:referer"])
    bare = world.middlebox(sealing(world, app, []))
    waf = world.middlebox(server)
    for entry in (waf, bare):
        assert world.fetch(entry, "/", *LOGIN, "-A", "s3cret/1", "-e", "s3cret").out == PAGE
    (hidden,), (seen,), (end,) = waf.reports(), bare.reports(), server.reports()
    assert (seen["user_agent"], end["user_agent"]) == ("s3cret/1", "s3cret/1")
    logged = waf.output.read_bytes()
    assert "user_agent" not in hidden and b"s3cret" not in logged and not readable(logged)
    assert seen["bytes"] == end["bytes"] == len(PAGE)
    assert hidden["bytes"] - len(PAGE) in (16, 32)  # the end may come in a record of its own


@pytest.mark.parametrize(
    ("part", "of_request", "of_response", "saw"),
    [
        ("request-body", [], ["waf.test"], "exactly the response that arrived here"),
        (BODY, ["waf.test"], [], None),
        ("response-header:etag", ["waf.test"], ["waf.test"], "all but the sealed fields"),
    ],
)
def test_whoever_saw_a_body_as_ciphertext_is_no_witness(
    world, app, part, of_request, of_response, saw
):
    server = sealing(world, app, [part])
    waf = world.middlebox(server)
    result = world.fetch(waf, "/", "-v", "--witness", *LOGIN)
    assert result.report["witnesses"] == of_response
    assert f" saw {saw}" in words(result.err) if saw else " saw " not in words(result.err)
    assert world.curl(gateway(world, server), "/", *LOGIN).out == PAGE
    assert [line["witnesses"] for line in server.reports(2)] == [of_request, ["gateway.test"]]
