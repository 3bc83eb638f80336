"""The dissector in tshark, on what the real programs send, decrypted with the daemons' key log."""

import hashlib
import random
from contextlib import closing

import pytest
from captures import capture, dissected, tshark
from field_pki import leaf_of, ocsp_response, saved
from harness import HELLO, ORIGIN, World, wait_until
from middleboxes import site_keys
from tap import Tap

PAGE = random.Random(1).randbytes(40_000).hex().encode() + b" a secret "
WAF = ["request-header:x-waf", "request-header:cookie", "response-header:via", "respond"]
CDN = ["response-body", "response-header:content-type", "request-header:x-cdn"]


def ended(tap):
    """The connections since the last call, once they are over."""
    wait_until(lambda: all({(0, b""), (1, b"")} <= set(each) for each in tap.history), "the end")
    connections, tap.history = tap.history, []
    return connections


def changes(node):
    keys = {"by": "by", "in": "direction", "part": "part", "field": "field", "action": "action"}
    found = [
        {key: next(iter(change.texts(f"change.{name}")), None) for key, name in keys.items()}
        for change in node.each("change")
    ]
    return {tuple(sorted(change.items())) for change in found}


def reported(report):
    known = [each.copy() for each in report["modifications"]]
    return {tuple(sorted(item for item in each.items() if item[0] != "trust")) for each in known}


def records(node, direction, kind):
    return [
        record
        for record in node.each("record")
        if record.texts("direction") == [direction] and record.labels("record.type") == [kind]
    ]


def body(node):
    return b"".join(
        data for each in records(node, "response", "DATA") for data in each.octets("data")
    )


@pytest.fixture(scope="module")
def path(tmp_path_factory, authority):
    """client, waf.test, cdn.test and the server, with a tap on each segment and one key log."""
    with closing(World(tmp_path_factory.mktemp("path"), authority)) as world:
        world.keys = world.file("keys")
        (world.www / "page.txt").write_bytes(PAGE)
        top = {"keylog": world.keys}
        cdn_filters = [
            {"replace-body": {"in": "response", "find": "secret", "with": "[removed]"}},
            {"set-header": {"in": "response", "name": "content-type", "value": "text/x-cdn"}},
            {"add-header": {"in": "request", "name": "x-cdn", "value": "1"}},
        ]
        waf_filters = [
            {"add-header": {"in": "request", "name": "x-waf", "value": "1"}},
            {"remove-header": {"in": "request", "name": "cookie"}},
            {"add-header": {"in": "response", "name": "via", "value": "2 waf.test"}},
        ]
        cdn_filters.append({"block": {"path": "/admin/*", "status": 403}})
        with Tap(world.server()) as third:
            cdn = world.middlebox(
                third,
                "cdn.test",
                [*CDN, "respond"],
                filters=cdn_filters,
                top=top,
                next_tls={"max": "1.2"},
            )
            with Tap(cdn) as second:
                waf = world.middlebox(second, allow=WAF, filters=waf_filters, top=top)
                with Tap(waf) as first:
                    world.taps = [first, second, third]
                    yield world


@pytest.fixture(scope="module")
def fetched(path):
    """The client's result, the capture of all three segments, and their trees."""
    result = path.fetch(path.taps[0], "/page.txt", "-H", "Cookie: id=1", "--witness")
    assert result.code == 0, result.err
    file = capture(path, [each for tap in path.taps for each in ended(tap)])
    return result, file, dissected(path, file, path.keys)


def test_the_hello_and_its_trail(fetched):
    result, _, segments = fetched
    suites = [segment["cipher"] for segment in result.report["segments"]]
    for hops, segment in enumerate(segments):
        assert segment.texts("hello.origin") == [ORIGIN]
        assert segment.octets("hello.nonce") == segments[0].octets("hello.nonce")
        assert segment.numbers("hello.witness") + segment.numbers("hello.read_only") == [1, 0]
        assert segment.numbers("hello.hops") == [hops]
        assert segment.labels("hello.suite") == suites[:hops]
        assert not segment.problems() and not segment.each("_ws.malformed")


def test_the_attestations_and_confirm_are_as_the_client_reports(fetched):
    result, _, (first, _, third) = fetched
    [confirm] = first.each("confirm")
    attestations = first.each("attestation")[2::-1]
    for attestation, party, segment in zip(
        attestations, result.report["path"], result.report["segments"], strict=True
    ):
        assert attestation.texts("party.name") == [party["name"]]
        assert attestation.labels("party.role") == [party["role"]]
        assert attestation.texts("grant.permission") == party.get("permissions", [])
        assert attestation.numbers("abilities.current") == [1]
        assert party["name"] in attestation.texts("x509ce.dNSName")
        view = [attestation.labels(f"segment.{key}")[0] for key in ("version", "group")]
        assert view == [f"TLS {segment['tls']}", segment["group"]]
    assert attestations[0].labels("segment.suite")[0] == result.report["segments"][0]["cipher"]
    assert confirm.labels("party.role") == ["middlebox", "middlebox", "client"]
    assert confirm.octets("segment.binding")[-1] == attestations[0].octets("segment.binding")[0]
    assert confirm.octets("confirm.mac") == third.octets("confirm.mac")


def test_the_records_show_the_changes_that_the_client_reports(fetched):
    result, _, (first, second, third) = fetched
    assert len(reported(result.report)) >= 6 and changes(first) == reported(result.report)
    assert body(first) == result.out != PAGE and body(third) == PAGE
    assert first.each("fragment") and set(first.numbers("exchange")) == {1}

    [head] = records(first, "response", "HEAD")
    assert head.texts("entry.owner") == [ORIGIN, "cdn.test", "waf.test"]
    assert head.labels("entry.type") == ["SOURCE", "WRITE", "WRITE"]
    assert {":status: 200", "via: 2 waf.test"} <= set(head.texts("field"))

    [head] = records(third, "request", "HEAD")
    assert head.texts("entry.owner") == ["client", "waf.test", "cdn.test"]
    assert head.octets("undo.value_hash") == [hashlib.sha256(b"id=1").digest()]
    assert changes(head) == {each for each in reported(result.report) if ("in", "request") in each}
    assert changes(head) > changes(records(second, "request", "HEAD")[0])
    for record in records(third, "response", "DATA"):
        data = b"".join(record.octets("data"))
        assert record.octets("entry.digest") == [hashlib.sha256(data).digest()]


def test_a_second_pass_shows_the_same_and_filters_find_it(path, fetched):
    result, file, once = fetched
    for before, again in zip(once, dissected(path, file, path.keys, "-2"), strict=True):
        for name in ("change", "field", "entry.owner", "exchange", "hello.origin", "data"):
            assert again.texts(name) == before.texts(name)
        assert len(again.each("reassembled_in")) == len(again.each("fragment"))
        assert not again.problems()
    wanted = 'hopseal.change == "waf.test: add response header via" && hopseal.exchange == 1'
    [line] = tshark(path, file, path.keys, "-Y", wanted).splitlines()
    assert " HOPSEAL " in line and "response HEAD 200" in line
    assert "nothing is verified" in once[0].each("hopseal")[0].elements[0].get("showname")


def test_an_answer_and_refusals(path):
    first = path.taps[0]
    blocked = path.fetch(first, "/admin/users")
    no_route = path.fetch(first, origin="other.test")
    read_only = path.fetch(first, "/hello.txt", "--read-only")
    answer, in_clear, refused = dissected(path, capture(path, ended(first)), path.keys)

    assert blocked.report["answered_by"] == "cdn.test" and answer.each("answer.digest")
    assert changes(answer) == reported(blocked.report)
    assert "answer" in answer.texts("change.evidence")
    for result, node in ((no_route, in_clear), (read_only, refused)):
        assert node.labels("notice.check")[:1] == [result.error["check"]]
        assert node.texts("notice.reporter")[0] == result.error["reported_by"]
        assert node.texts("notice.text")[0] in result.error["message"]
        assert node.each("refusal") and not node.each("malformed")


def test_the_key_log_does_not_open_seals(world):
    keys, seal = world.file("keys"), ["request-header:cookie", "response-body"]
    with Tap(world.server(seal=seal, top={"keylog": keys})) as tap:
        assert world.fetch(world.middlebox(tap), "/hello.txt", "-H", "cookie: id=1").out == HELLO
        [segment] = dissected(world, capture(world, ended(tap)), keys)

    assert segment.texts("sealed") == seal and not segment.problems()
    assert sorted(segment.numbers("abilities.seals")) == [0, 0, 1]
    names = segment.texts("field.name")
    assert ("cookie" in names, names.count("hopseal-sealed")) == (False, 2)


def test_endorsements_a_staple_and_a_gateway(world):
    top, cdn = {"keylog": (keys := world.file("keys"))}, world.ca.middlebox("cdn.test", CDN)
    staple = saved(world, ocsp_response(world, world.ca.server()))
    server = world.server(endorse=[cdn.pem], ocsp=staple, top=top)
    strip = [{"remove-header": {"in": "request", "name": "cookie"}}]
    with Tap(server) as tap:
        gateway = world.middlebox(tap, allow=[*WAF, "gateway"], filters=strip, **site_keys(world))
        assert world.curl(gateway, "/hello.txt", "-H", "Cookie: id=1").out == HELLO
        [report] = server.reports()
        gateway.stop()
        [segment] = dissected(world, capture(world, ended(tap)), keys)

    assert segment.texts("endorsement.name") == ["cdn.test"]
    assert sorted(segment.texts("endorsement.permission")) == sorted(CDN)
    assert f"{leaf_of(cdn).not_valid_after} UTC" in segment.each("endorsement.until")[0].elements[
        0
    ].get("showname")
    assert segment.each("attestation")[0].numbers("ocsp.responseStatus") == [0]
    assert segment.each("hearsay")[0].labels("segment.suite") == [report["segments"][0]["cipher"]]
    assert changes(segment) == reported(report) != set()
    assert segment.texts("change.evidence") == ["declaration"] and not segment.problems()
