"""What else a channel can do, on a pooled segment, and what a stock next hop is offered."""

import random

import pytest
from harness import HELLO, ORIGIN
from middleboxes import site_keys
from nesting import GNUTLS, server_with
from operator_tools import Admin, events
from pooled import ALPN, pooling, warm
from refusals import assert_refused
from tap import Tap


def test_inner_layers_cross_a_pooled_segment(world):
    (world.www / "big").write_bytes(big := random.Random(1).randbytes(1_000_000))
    waf = pooling(world, server_with(world, [{}, GNUTLS]))
    options = ["--config", world.write_config({"layers": [GNUTLS, {}]})]
    warm(world, waf, False, True, options=options)
    result = world.fetch(waf, "/big", *options)
    assert (result.out, result.report["verdict"]) == (big, "audited")
    assert result.report["segments"][1]["shared"] and len(result.report["layers"]) == 2
    assert {line["method"] for line in waf.reports(2)} == {"CONNECT"}


def test_a_second_path_confirms_on_pooled_segments(world):
    admin = Admin()
    server = world.server(top={"admin": admin})
    first, second = pooling(world, server), pooling(world, server, name="other.test")
    elsewhere = pooling(world, world.server(), name="other.test")
    for via in (first, second, elsewhere):
        warm(world, via, False, True)
    accepted = admin.metrics()["accepted_connections_total"]
    for via in (second, first):  # the latter puts both channels on one connection
        result = world.fetch(first, "/hello.txt", "--second-path", via)
        assert (result.out, result.report["second_path"]) == (HELLO, "confirmed"), result.err
        assert result.report["segments"][1]["shared"]
    assert_refused(world.fetch(first, "/hello.txt", "--second-path", elsewhere), "second-path")
    assert admin.metrics()["accepted_connections_total"] == accepted


@pytest.mark.parametrize("hop", ["nginx", "hopseal-server"])
def test_only_a_hop_that_announces_it_is_offered_the_protocol(world, hop):
    """A ClientHello is in the clear, so the tap would see the name."""
    with Tap(world.nginx() if hop == "nginx" else world.server()) as tap:
        gateway = pooling(world, tap, allow=["gateway"], **site_keys(world))
        for _ in range(3):
            assert world.fetch(gateway, "/hello.txt", "--allow-partial").out == HELLO
            assert world.curl(gateway).out == HELLO
        gateway.stop()
        assert ORIGIN.encode() in tap.seen[0] and not events(gateway, "pool-failed")
        assert (ALPN.encode() in tap.seen[0]) == (hop == "hopseal-server")
