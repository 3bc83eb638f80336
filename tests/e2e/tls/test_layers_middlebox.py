"""Layers through middleboxes that pass them through, terminate the segment layer, or peel."""

import pytest
from dishonest import CHEAT, cheat
from harness import ORIGIN, free_port, run
from nesting import (
    GNUTLS,
    assert_not_served,
    assert_served,
    fetch_with,
    inside,
    keys_of,
    peeler,
    server_with,
)
from refusals import RECORD_REFUSED, assert_refused
from tap import Tap

DMZ, EDGE = "dmz.test", "edge.test"
INNER = [{}, GNUTLS]
MARKER = b"the-marker-in-the-payload"


def names(objects):
    return [each["name"] for each in objects]


@pytest.mark.parametrize(("mode", "path"), [("passthrough", []), ("terminate", ["waf.test"])])
def test_passing_through_and_terminating(world, mode, path):
    result = fetch_with(world, world.middlebox(server_with(world, INNER), mode=mode), INNER)
    assert_served(result)
    assert names(result.report["path"]) == [*path, ORIGIN]
    assert len(result.report["layers"]) == 2


@pytest.mark.parametrize("layers", [[], [{}], [GNUTLS]])
def test_a_middlebox_that_terminates_sees_only_ciphertext(world, layers):
    (world.www / "secret").write_bytes(MARKER)
    spy = cheat(world, server_with(world, layers), "eavesdrop")
    result = fetch_with(world, spy, layers, "-H", "x-password: hunter2-hunter2", path="/secret")
    assert (result.code, result.out) == (0, MARKER)
    seen = spy.output.read_bytes()
    assert [secret in seen for secret in (MARKER, b"hunter2-hunter2", b"/secret")] == [
        not layers
    ] * 3
    assert (b"hopseal-layers" in seen) == bool(layers)


@pytest.mark.parametrize("trick", ["alter-body", "hide-body-change", "drop", "replay"])
def test_tampering_with_the_tunnel_is_a_refused_record(world, trick):
    (world.www / "big").write_bytes(bytes(500_000))
    tamperer = cheat(world, server_with(world, INNER), trick, allow=["response-body"])
    result = fetch_with(world, tamperer, INNER, path="/big")
    assert (result.code, result.error["suspects"]) == (RECORD_REFUSED, [CHEAT]), result.err
    checks = {"alter-body": "permission", "hide-body-change": "record-digest"}
    assert result.error["check"] == checks.get(trick, "record-tag"), result.err


def test_a_response_from_a_middlebox_is_never_content(world):
    server = server_with(world, INNER)
    blocker = world.middlebox(
        server, allow=["respond"], filters=[{"block": {"status": 403, "method": "CONNECT"}}]
    )
    result = fetch_with(world, blocker, INNER, "-i")
    assert_not_served(
        result, server, "status", "inner layer 1: waf.test refused the tunnel with 403"
    )


# ---- Peeling ----


@pytest.mark.parametrize(("mode", "path"), [("passthrough", []), ("terminate", [DMZ])])
def test_a_peeler_routes_by_the_name_inside(world, mode, path):
    dmz = peeler(world, DMZ, [inside(world, DMZ, server_with(world, INNER), mode=mode)])
    result = fetch_with(world, dmz, [{"name": DMZ}, *INNER])
    assert_served(result)
    assert names(result.report["layers"]) == [DMZ, ORIGIN, ORIGIN]
    assert names(result.report["path"]) == [*path, ORIGIN]


def test_the_origins_name_is_not_on_the_wire_before_a_peeler(world):
    with Tap(world.server()) as after:
        with Tap(peeler(world, DMZ, [inside(world, DMZ, after)])) as before:
            assert_served(fetch_with(world, before, [{"name": DMZ}]))
    assert DMZ.encode() in before.seen[0]
    assert ORIGIN.encode() not in b"".join(before.seen)
    assert ORIGIN.encode() in after.seen[0]


def test_two_peelers(world):
    dmz = peeler(world, DMZ, [inside(world, DMZ, server_with(world, INNER))])
    edge = peeler(world, EDGE, [inside(world, EDGE, dmz, names=[DMZ])])
    result = fetch_with(world, edge, [{"name": EDGE}, {"name": DMZ}, *INNER])
    assert_served(result)
    assert names(result.report["layers"]) == [EDGE, DMZ, ORIGIN, ORIGIN]


def test_a_route_inside_takes_only_peeled_traffic(world):
    server = world.server()
    result = fetch_with(world, peeler(world, DMZ, [inside(world, DMZ, server)]), [])
    assert_not_served(result, server, "layers", "only inside an outer layer")


def test_peeled_traffic_takes_only_a_route_inside(world):
    server = world.server()
    dmz = peeler(world, DMZ, [world.route(server, mode="passthrough")])
    assert_not_served(fetch_with(world, dmz, [{"name": DMZ}]), server, "route", ORIGIN)
    assert f"inside the layer for {DMZ}" in dmz.reports()[0]["error"]["message"]


def test_a_peeler_does_not_count_for_require(world):
    server = world.server()
    dmz = peeler(world, DMZ, [inside(world, DMZ, server)])
    result = fetch_with(world, dmz, [{"name": DMZ}], "--require", DMZ)
    assert_not_served(result, server, "path", DMZ)


def test_one_peelers_key_cannot_stand_for_two_layers(world):
    server = world.server()
    again = {"names": [DMZ], "inside": DMZ, "mode": "peel"}
    dmz = peeler(world, DMZ, [again, inside(world, DMZ, server)])
    result = fetch_with(world, dmz, [{"name": DMZ}] * 2)
    assert_not_served(result, server, "layers", f"outer layer 2 ({DMZ})", "same key")


@pytest.mark.parametrize("kind", ["server", "nginx"])
def test_a_peeler_cannot_have_the_origins_key(world, kind):
    server, key, request = getattr(world, kind)(), world.ca.server().key, world.file("request.csr")
    run("openssl", "req", "-new", "-key", key, "-subj", "/CN=unused", "-out", request)
    cert = world.ca.issue("middlebox", DMZ, "--for", ORIGIN, "--csr", request)
    routes = [{"names": [DMZ], "mode": "peel"}, inside(world, DMZ, server)]
    dmz = world.daemon("middlebox", {"cert": cert.pem, "key": key, "routes": routes})
    result = fetch_with(world, dmz, [{"name": DMZ}])
    assert_not_served(result, server, "layers", f"outer layer 1 ({DMZ})", "same key")


def test_a_peelers_name_is_no_origin(world):
    result = world.fetch(peeler(world, DMZ, []), origin=DMZ)
    assert (result.out, result.error["check"]) == (b"", "layers")
    assert "names an outer layer" in result.err


def test_the_depth_of_peeling_is_limited(world):
    again = {"names": [DMZ], "inside": DMZ, "mode": "peel"}
    via = dmz = peeler(world, DMZ, [again])
    for _ in range(8):
        port = free_port()
        via = world.start(
            port,
            "socat",
            f"TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr",
            f"OPENSSL:{via},verify=0,snihost={DMZ}",
        )
    world.curl(via)
    assert dmz.reports()[0]["error"]["check"] == "limit"


def test_mutual_authentication_on_an_outer_layer(world, stranger):
    server = world.server()
    dmz = peeler(world, DMZ, [inside(world, DMZ, server)], client_ca=world.ca.pem)
    for keys in ({}, keys_of(stranger.client("alice"))):
        result = fetch_with(world, dmz, [{"name": DMZ, **keys}])
        assert_refused(
            result, "client-certificate", f"outer layer 1 ({DMZ}): ", "client certificate"
        )
    assert_served(fetch_with(world, dmz, [{"name": DMZ, **keys_of(world.ca.client("alice"))}]))


def test_a_peeler_has_to_be_a_middlebox_for_the_origin(world):
    server = world.server()
    routes = [{"names": [DMZ], "mode": "peel"}, inside(world, DMZ, server)]
    narrow = keys_of(world.ca.middlebox(DMZ, origins=("other.test",)))
    for via in (world.daemon("middlebox", {**narrow, "routes": routes}), world.server(names=[DMZ])):
        result = fetch_with(world, via, [{"name": DMZ}])
        assert_not_served(result, server, "middlebox-certificate", f"outer layer 1 ({DMZ}): ")
