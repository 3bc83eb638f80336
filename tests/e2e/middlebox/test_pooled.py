"""next-pool: which channels share a connection, and which never do."""

import random

import pytest
from configuration import route_error
from harness import HELLO, ORIGIN, free_port, run, wait_until
from middleboxes import site_keys, stamping
from operator_tools import Admin, events
from pooled import ALPN, by_protocol, held, load_command, pooling, shared, warm
from renewals import logging, put

BIG = random.Random(1).randbytes(6_000_000)


def suites(result):
    return [segment["cipher"] for segment in result.report["segments"]]


def never_pooled(world, via, *options):
    for _ in range(3):
        result = world.fetch(via, "/hello.txt", *options)
        assert not any(shared(result))
    return result


def test_channels_share_each_segment_and_keep_their_own_audit(world):
    admin = Admin()
    server = world.server(top={"admin": admin}, require=["near.test", "waf.test"])
    far = stamping(world, server, next_pool=True)
    near = pooling(world, far, name="near.test")
    first = world.fetch(near)
    assert shared(first) == [False, False, False]
    second = warm(world, near, False, True, True, options=["--distinct-suites", "--witness"])
    assert suites(second) == suites(first) and len(set(suites(second))) == 3
    assert (second.report["verdict"], second.report["path"]) == ("audited", first.report["path"])
    assert [change["by"] for change in second.report["modifications"]] == ["waf.test"]
    for daemon, expected in [
        (near, [False, True]),
        (far, [True, True]),
        (server, [False, True, True]),
    ]:
        line = wait_until(
            lambda log=daemon.log: [
                each for each in log() if each.get("id") == second.report["id"]
            ],
            "the exchange's line",
        )[0]
        assert [segment.get("shared", False) for segment in line["segments"]] == expected
    assert "shared" in world.fetch(near, "/hello.txt", "-v").err

    accepted = admin.metrics()["accepted_connections_total"]
    options = ["--connections", 4, "--requests", 40, "--per-connection", 1]
    assert run(*load_command(world, near, *options)).returncode == 0
    assert admin.metrics()["accepted_connections_total"] == accepted


def test_a_channel_with_another_trail_gets_another_connection(world):
    waf = pooling(world, world.server())
    front = world.middlebox(waf, name="front.test")
    direct = suites(warm(world, waf, False, True))
    assert shared(world.fetch(front)) == [False, False, False]
    longer = suites(warm(world, front, False, False, True, options=["--distinct-suites"]))
    assert longer[1] == direct[1] != longer[2]
    assert suites(warm(world, waf, False, True)) == direct


def test_large_bodies_cross_a_pooled_segment(world, app):
    (world.www / "big").write_bytes(BIG)
    server = world.server(paths=[{"prefix": "/echo", "backend": app.url}])
    waf = pooling(world, server)
    warm(world, waf, False, True)
    download = world.fetch(waf, "/big")
    upload = world.fetch(waf, "/echo", "--data-binary", f"@{world.www / 'big'}")
    for result in (download, upload):
        assert result.out == BIG and result.report["segments"][1]["shared"]


def test_a_gateway_pools_for_stock_clients(world):
    admin = Admin()
    server = world.server(top={"admin": admin})
    gateway = pooling(world, server, allow=["gateway"], **site_keys(world))

    def last_is_pooled():
        assert world.curl(gateway).out == HELLO
        return any(line["segments"][-1].get("shared") for line in server.reports())

    wait_until(last_is_pooled, "a pooled segment")
    accepted = admin.metrics()["accepted_connections_total"]
    assert [world.curl(gateway).out for _ in range(3)] == [HELLO] * 3
    assert admin.metrics()["accepted_connections_total"] == accepted
    assert {line["verdict"] for line in server.reports()} == {"partial"}


def test_a_gateway_before_a_stock_server_is_pooled_to_and_does_not_pool(world):
    gateway = pooling(world, world.nginx(), name="gateway.test", allow=["gateway"])
    warm(world, pooling(world, gateway), False, True, False, options=["--allow-partial"])
    assert not events(gateway, "pool-failed")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_an_origin_that_is_an_address(world, host):
    names = [host.strip("[]")]
    cert = world.ca.middlebox(origins=names)
    waf = pooling(world, world.server(names=names), cert=cert, names=names)
    wait_until(lambda: shared(world.fetch(waf, origin=host))[1], "a pooled segment")


def test_origins_share_no_connection(world):
    names = [ORIGIN, "other.test"]
    cert = world.ca.middlebox(origins=names)
    waf = pooling(world, world.server(names=names), cert=cert, names=names)
    warm(world, waf, False, True)
    assert shared(world.fetch(waf, origin="other.test")) == [False, False]


def test_each_hop_of_a_list_keeps_its_share(world):
    servers = [world.server(), world.server()]
    waf = pooling(world, None, next=[str(server) for server in servers])
    for _ in servers:
        warm(world, waf, False, True)
    ids = [warm(world, waf, False, True).report["id"] for _ in range(4)]

    def counts():
        return [sum(line.get("id") in ids for line in server.log()) for server in servers]

    wait_until(lambda: sum(counts()) == 4, "their lines")
    assert counts() == [2, 2]


def test_channels_keep_the_login_of_their_connection(world):
    users = world.file("users")
    users.write_bytes(run("htpasswd", "-nbB", "-C", 4, "ann", "secret").stdout)
    server = world.server()
    proxy = world.middlebox(
        server, name="proxy.test", top={"connect": {"ports": [443], "users": users}}
    )
    near = pooling(world, f"{ORIGIN}:443", next_proxy=f"http://ann:secret@{proxy}")
    result = warm(world, near, False, True, False)
    lines = wait_until(
        lambda: [line for line in proxy.log() if line.get("id") == result.report["id"]], "its line"
    )
    assert lines[0]["user"] == "ann"

    with logging(proxy, "reloaded"):
        put(users, run("htpasswd", "-nbB", "-C", 4, "bob", "secret").stdout)
    wait_until(lambda: "407" in world.fetch(near).err, "the login to be asked for again")


def test_a_channel_goes_to_the_port_of_its_connections_connect(world):
    cert, server = world.ca.middlebox(origins=["127.0.0.1"]), world.server(names=["127.0.0.1"])
    keys = {"cert": cert, "names": ["127.0.0.1"]}
    top = {"connect": {"ports": [server.port]}}
    proxy = world.middlebox("$sni", top=top, next_allow=["127.0.0.1/32"], **keys)
    near = pooling(world, server, next_proxy=f"http://{proxy}", **keys)
    wait_until(lambda: shared(world.fetch(near, origin="127.0.0.1"))[1], "a pooled segment")


def test_a_full_connection_is_followed_by_another(world):
    admin = Admin()
    waf = pooling(world, world.server(top={"admin": admin}))
    warm(world, waf, False, True)
    accepted = admin.metrics()["accepted_connections_total"]
    with held(world, waf, 256) as totals:
        assert totals["succeeded"] == 256
        warm(world, waf, False, True)
        assert 0 < admin.metrics()["accepted_connections_total"] - accepted < 20


# ---- Never pooled to ----


@pytest.mark.parametrize("old", ["server", "firewall"])
def test_a_released_hop_is_dialled_as_before(world, released, old):
    new, hop = world.build, None
    if old == "firewall":
        hop = world.server()
    world.build = released
    hop = (
        world.middlebox(hop, name="old.test", stock_clients="passthrough")
        if hop
        else world.server()
    )
    world.build = new
    waf = pooling(world, hop)
    result = never_pooled(world, waf)
    assert ("old.test" in [party["name"] for party in result.report["path"]]) == (old == "firewall")
    assert not events(waf, "pool-failed")
    assert all(line["verdict"] == "audited" for line in hop.reports(3))


def test_a_released_firewall_that_takes_a_new_ones_place_is_not_skipped(world, released):
    """The first connection reaches a hop that offers to pool, and the next a released one."""
    server = world.server()
    current = world.middlebox(server, name="firewall.test")
    new, world.build = world.build, released
    old = world.middlebox(server, name="firewall.test", stock_clients="passthrough")
    world.build = new
    waf = pooling(world, by_protocol(world, current, old))
    never_pooled(world, waf, "--require", "firewall.test")
    assert f"{ORIGIN} answered, with another key" in events(waf, "pool-failed")[0]


def test_released_ends_accept_a_pooled_segment_between_them(world, released):
    new, world.build = world.build, released
    server = world.server()
    world.build = new
    near = pooling(world, world.middlebox(server, name="far.test"))
    warm(world, near, False, True, False)
    world.build = released
    result = world.fetch(near, "/hello.txt", "--distinct-suites")
    assert (result.out, result.report["verdict"]) == (HELLO, "audited")


def test_tls_1_2_is_not_pooled(world):
    far = world.middlebox(world.server(), name="far.test", client_tls={"max": "1.2"})
    waf = pooling(world, far)
    never_pooled(world, waf)
    assert not events(waf, "pool-failed")


def test_a_hop_that_is_only_endorsed_is_not_pooled(world, stranger):
    cert = stranger.middlebox("cdn.test")
    server = world.server(endorse=[cert.pem])
    waf = pooling(world, world.middlebox(server, cert=cert))
    assert never_pooled(world, waf).report["path"][1]["trust"] == "endorsed"
    assert not events(waf, "pool-failed")


@pytest.mark.parametrize(
    "options, words",
    [
        ([], f"does not take {ALPN}"),
        (["-alpn", ALPN, "-verify", 1], "may not ask for a certificate"),
    ],
)
def test_a_peer_with_the_right_key_has_to_keep_the_rules(world, options, words):
    cert, port = world.ca.server(), free_port()
    keys = ["-cert", cert.pem, "-key", cert.key, "-accept", f"127.0.0.1:{port}"]
    other = world.start(port, "openssl", "s_server", "-www", *keys, *options)
    waf = pooling(world, by_protocol(world, world.server(cert=cert), other))
    never_pooled(world, waf)
    assert words in wait_until(lambda: events(waf, "pool-failed"), "the event")[0]
    other.kill()


def test_the_right_key_under_an_unknown_authority_is_not_pooled_to(world, stranger):
    cert, request = world.ca.middlebox("far.test"), world.file("far.csr")
    run("openssl", "req", "-new", "-key", cert.key, "-subj", "/CN=far.test", "-out", request)
    forged = stranger.issue("middlebox", "far.test", "--for", ORIGIN, "--csr", request)
    put(forged.key, cert.key)
    server = world.server()
    hops = [world.middlebox(server, cert=each) for each in (cert, forged)]
    waf = pooling(world, by_protocol(world, *hops))
    never_pooled(world, waf)
    assert "not trusted" in wait_until(lambda: events(waf, "pool-failed"), "the event")[0]


def test_keys_that_do_not_go_with_it(world):
    assert "names only one" in route_error(world, next_pool=True, send_proxy_protocol=True)
    assert "needs TLS 1.3" in route_error(world, next_pool=True, next_tls={"max": "1.2"})
    assert "no effect" in route_error(world, next_pool=True, mode="passthrough")
