"""Pooled segments through reloads, drains, revocation, failures and limits."""

import json
import os
import random
import signal

import pytest
from harness import HELLO, in_background, run, wait_until
from operator_tools import Admin, edit, reload, start_draining
from pooled import held, load_command, pooling, shared, warm
from renewals import crl, live, logging, put


def churn(world, via):
    """A second of new channels, each with one request. Gives the totals."""
    options = ["--connections", 3, "--per-connection", 1, "--seconds", 1]
    done = run(*load_command(world, via, *options))
    return {**json.loads(done.stdout), "errors": done.stderr}


def during_churn(world, via, action):
    totals = in_background(churn, world, via)
    while not totals.done():
        action()
    assert totals.result()["succeeded"] and not totals.result()["failed"], totals.result()


def test_the_next_channel_meets_a_reloaded_next_hop(world):
    server, admin = world.server(), Admin()
    far = world.middlebox(server, name="far.test", top={"admin": admin})
    near = pooling(world, far)
    warm(world, near, False, True, False)
    with held(world, near, 1):
        edit(far, routes=[world.route(None, mode="refuse")])
        reload(far)
        assert world.fetch(near).error["check"] == "route"
        admin.expect("connections", 1)
    admin.expect("connections", 0)


def test_a_reloaded_route_leaves_its_connections(world):
    admin = Admin()
    old, new = world.server(top={"admin": admin}), world.server()
    waf = pooling(world, old)
    warm(world, waf, False, True)
    edit(waf, routes=[world.route(new, next_pool=True)])
    reload(waf)
    result = world.fetch(waf)
    assert new.reports()[0]["id"] == result.report["id"]
    admin.expect("connections", 0)


def test_new_settings_toward_the_same_hop_get_a_new_connection(world):
    server, chacha = world.server(), "TLS_CHACHA20_POLY1305_SHA256"
    waf = pooling(world, server)
    warm(world, waf, False, True)
    with held(world, waf, 1):
        edit(waf, routes=[world.route(server, next_pool=True, next_tls={"ciphers": [chacha]})])
        reload(waf)
        results = world.fetch(waf), warm(world, waf, False, True)
    for result in results:
        assert result.report["segments"][1]["cipher"] == chacha


def test_no_channel_fails_while_both_ends_reload(world):
    server = world.server()
    waf = pooling(world, server)
    warm(world, waf, False, True)

    def reload_each():
        for daemon in (server, waf):
            reload(daemon)
            warm(world, waf, False, True)

    during_churn(world, waf, reload_each)


def test_no_channel_fails_while_the_next_hop_changes_its_key(world):
    cert, other = live(world, world.ca.server()), world.ca.server(key_type="p384")
    server = world.server(cert=cert)
    waf = pooling(world, server)
    before = warm(world, waf, False, True).report["path"][-1]["spki_sha256"]
    live(world, other, cert)
    during_churn(world, waf, lambda: reload(server))
    wait_until(
        lambda: warm(world, waf, False, True).report["path"][-1]["spki_sha256"] != before,
        "the new key",
    )


def test_a_renewal_alone_retires_the_connection(world):
    admin, cert = Admin(), live(world, world.ca.server())
    server = world.server(cert=cert, top={"admin": admin})
    warm(world, pooling(world, server), False, True)
    with logging(server, "reloaded"):
        live(world, world.ca.server(key_type="p384"), cert)
    admin.expect("connections", 0)


@pytest.mark.parametrize("how", ["drained", "killed"])
def test_a_next_hop_that_leaves_is_passed_over(world, how):
    leaving, staying = world.server(), world.server()
    waf = pooling(world, None, next=[str(leaving), str(staying)])
    for _ in range(4):
        warm(world, waf, False, True)
    if how == "killed":
        leaving.kill()
    else:
        totals = in_background(churn, world, waf)
        start_draining(leaving)
        assert leaving.process.wait(20) == 0
        assert not totals.result()["failed"], totals.result()
    assert [world.fetch(waf).out for _ in range(3)] == [HELLO] * 3


def test_a_killed_next_hop_cuts_its_channels_and_a_new_one_is_pooled_to(world, app):
    server = world.server(paths=[{"prefix": "/slow", "backend": app.url}])
    waf = pooling(world, server)
    warm(world, waf, False, True)
    app.answer = lambda handler, _: handler.stall()
    cut = in_background(world.fetch, waf, "/slow")
    wait_until(lambda: app.seen, "the request to arrive")
    server.kill()
    assert cut.result().error["check"] in ("truncated", "connection")
    assert cut.result().report["segments"][1]["shared"]
    assert world.fetch(waf).error["check"] == "connect"
    world.server(port=server.port)
    warm(world, waf, False, True)


def test_a_silent_connection_fails_one_channel_and_is_given_no_other(world):
    server = world.server()
    waf = pooling(world, server, top={"timeouts": {"connect": "500ms"}})
    warm(world, waf, False, True)
    os.kill(server.process.pid, signal.SIGSTOP)
    try:
        result = world.fetch(waf)
    finally:
        os.kill(server.process.pid, signal.SIGCONT)
    assert (
        result.error["check"] == "timeout" and "on a pooled connection" in result.error["message"]
    )
    assert shared(world.fetch(waf)) == [False, False]


def test_a_silent_hop_of_a_list_is_passed_over(world):
    silent, other = world.server(), world.server()
    waf = pooling(world, None, next=[str(silent), str(other)], top={"timeouts": {"connect": "1s"}})
    wait_until(lambda: all([shared(world.fetch(waf))[1] for _ in range(2)]), "both to be pooled")
    os.kill(silent.process.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: world.fetch(waf).code, "a channel to meet it")
        assert [shared(world.fetch(waf)) for _ in range(2)] == [[False, True]] * 2
    finally:
        os.kill(silent.process.pid, signal.SIGCONT)


def test_a_revoked_next_hop_gets_no_more_channels(world):
    cert, admin = world.ca.middlebox("far.test"), Admin()
    far = world.middlebox(world.server(), cert=cert, top={"admin": admin})
    revoked = put(world.file("ca.crl"), crl(world.ca))
    near = pooling(world, far, crl=revoked)
    warm(world, near, False, True, False)
    with held(world, near, 2):
        with logging(near, "reloaded"):
            put(revoked, crl(world.ca, cert))
        result = world.fetch(near)
        assert result.error["check"] == "middlebox-certificate" and "revoked" in result.err
        admin.expect("connections", 0)


@pytest.mark.parametrize("end", ["dialling", "accepting"])
def test_max_age_replaces_a_connection_and_fails_no_channel(world, end):
    admin, age = Admin(), {"timeouts": {"max-age": "1s"}}
    server = world.server(top={"admin": admin, **(age if end == "accepting" else {})})
    waf = pooling(world, server, top=age if end == "dialling" else {})
    warm(world, waf, False, True)
    accepted = admin.metrics()["accepted_connections_total"]

    def replaced():
        assert not churn(world, waf)["failed"]
        return admin.metrics()["accepted_connections_total"] > accepted

    wait_until(replaced, "another connection")


@pytest.mark.parametrize("limit", ["connections", "per-ip"])
def test_each_channel_counts_as_a_connection(world, limit):
    admin = Admin()
    server = world.server(top={"admin": admin, "limits": {limit: 3}})
    waf = pooling(world, server)
    warm(world, waf, False, True)
    for _ in range(2):
        admin.expect("connections", 1)
        with held(world, waf, 3) as totals:
            assert totals["succeeded"] == 3
            result = world.fetch(waf)
            assert result.error["check"] == "limit" and f"limits: {limit}" in result.err
    admin.expect("connections", 1)
    assert shared(world.fetch(waf)) == [False, True]


def test_from_is_held_against_the_hop_that_dials(world):
    far = world.middlebox(world.server(), name="far.test", **{"from": ["127.0.0.1/32"]})
    near = pooling(world, far)
    warm(world, near, False, True, False)
    edit(far, routes=[world.route("127.0.0.1:1", **{"from": ["192.0.2.0/24"]})])
    reload(far)
    assert "not open to this address" in world.fetch(near).err


@pytest.mark.parametrize("kind", ["downloads", "uploads"])
def test_stalled_channels_hold_up_no_other(world, app, kind):
    big = random.Random(2).randbytes(8_000_000)
    (world.www / "big").write_bytes(big)
    (world.www / "stall").write_bytes(big)
    paths = [{"prefix": "/echo", "backend": app.url}]
    waf = pooling(world, world.server(paths=paths))
    warm(world, waf, False, True)
    with held(world, waf, 4, "--streams", 32, "--stall", kind, path="/stall"):
        download = world.fetch(waf, "/big")
        upload = world.fetch(waf, "/echo", "--data-binary", f"@{world.www / 'big'}")
    for result in (download, upload):
        assert result.out == big and result.report["segments"][1]["shared"]
