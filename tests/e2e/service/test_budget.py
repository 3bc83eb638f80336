"""What stalled peers can pin: on one connection, and with `limits.memory` on all together."""

import contextlib
import resource
import threading
import time

import pytest
from application import nginx_backends
from configuration import check_config
from connections import connect, connect_tls
from harness import HELLO, RELEASE_BUILD, in_background, run, wait_until
from http2 import WINDOW, Peer, frame, get, setting, u32
from nesting import inner_layers
from operator_tools import Admin, edit, reload
from origins import gateway
from pooled import held, warm
from refusals import assert_logged
from stalls import MIB, endless_file, fill, never_reading, resident, settled, stalled
from tunnelling import Target, echo, forward

INITIAL_WINDOW = 4


@pytest.fixture(autouse=True)
def without_sanitizers(world):
    world.build = RELEASE_BUILD


@contextlib.contextmanager
def bounded(*hops):
    """Gives a check that each hop has grown by at most 10 MiB. In the end they give that back."""
    before = settled(*hops)

    def check():
        grown = [now - then for now, then in zip(settled(*hops), before, strict=True)]
        print([round(size / MIB, 1) for size in grown])
        assert max(grown) <= 10 * MIB

    yield check
    for hop, then in zip(hops, before, strict=True):
        wait_until(lambda hop=hop, then=then: resident(hop) - then < 2 * MIB, "memory to go back")


def site_for(world, source):
    if source == "files":
        return {}
    return {"root": None, "backend": nginx_backends(world)[source]}


@pytest.mark.parametrize("source", ["files", "http", "h2c"])
def test_stalled_downloads_on_a_channel(world, source):
    server = world.server(**site_for(world, source))
    waf = world.middlebox(server)
    assert world.fetch(waf).out == HELLO
    with bounded(waf, server) as check, stalled(world, waf, "downloads", endless_file(world)):
        check()


def test_stalled_downloads_through_a_filter(world):
    filters = [{"replace-body": {"in": "response", "find": "secret", "with": "******"}}]
    waf = world.middlebox(world.server(), allow=["response-body"], filters=filters)
    assert world.fetch(waf).out == HELLO
    with bounded(waf) as check, stalled(world, waf, "downloads", endless_file(world)):
        check()


def test_stalled_downloads_from_a_released_server(world, released):
    world.build = released
    server = world.server()
    world.build = RELEASE_BUILD
    waf = world.middlebox(server)
    assert world.fetch(waf).out == HELLO
    with bounded(waf) as check, stalled(world, waf, "downloads", endless_file(world)):
        check()


@pytest.mark.parametrize("window", [None, 1 << 30], ids=["no-credit", "socket-not-read"])
@pytest.mark.parametrize("origin", ["hopseal", "nginx-h2", "nginx-h1"])
def test_stalled_downloads_of_a_stock_client(world, origin, window):
    server = world.server() if origin == "hopseal" else world.nginx(http2=origin == "nginx-h2")
    front, path = gateway(world, server), endless_file(world)
    assert world.curl(front).out == HELLO
    hops = [front, server] if origin == "hopseal" else [front]
    with bounded(*hops) as check, connect_tls(world, front, "h2") as connection:
        peer = Peer(connection).greet()
        if window:
            peer.send(setting(INITIAL_WINDOW, window) + frame(WINDOW, 0, u32(window)))
        peer.send(b"".join(get(stream=stream, path=path) for stream in range(1, 256, 2)))
        check()
        peer.stream.close()


@pytest.mark.parametrize("protocol", ["audited", "h2"])
def test_stalled_uploads(world, protocol):
    with contextlib.ExitStack() as stack:
        server = world.server(root=None, backend=f"http://{stack.enter_context(never_reading())}")
        front = world.middlebox(server) if protocol == "audited" else gateway(world, server)
        with bounded(front, server) as check:
            with stalled(world, front, "uploads", "/", protocol):
                check()
            stack.close()


@pytest.mark.parametrize("layers", [0, 1])
def test_tunnels_that_are_stalled_both_ways(world, layers):
    site_layers, arguments = inner_layers(world, layers)
    with Target(echo) as target:
        server = world.server(tunnels=[str(target)], layers=site_layers)
        waf = world.middlebox(server)
        local = forward(world, waf, target, *arguments)
        with bounded(local, waf, server) as check, contextlib.ExitStack() as stack:
            fill([stack.enter_context(connect(local)) for _ in range(128)])
            check()


def test_a_stream_beside_stalled_ones_is_served(world):
    (world.www / "large").write_bytes(large := bytes(range(256)) * 20_000)
    proxy, path = world.proxy(world.middlebox(world.server())), endless_file(world)
    with contextlib.ExitStack() as stack:
        for _ in range(127):
            peer = stack.enter_context(connect(proxy))
            peer.sendall(f"GET {path} HTTP/1.1\r\nHost: {proxy}\r\n\r\n".encode())
        settled(proxy)
        assert run("curl", "-sS", f"http://{proxy}/large").stdout == large


@pytest.mark.parametrize("kind", ["downloads", "uploads"])
def test_a_thousand_such_connections_stay_within_the_budget(world, kind):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 16384:
        pytest.skip("needs 16,384 descriptors")
    admins = Admin(), Admin()
    tops = [{"admin": admin, "limits": {"memory": "256M"}, "workers": 2} for admin in admins]
    with never_reading() as deaf:
        sites = [world.site(names=["healthy.test"])]
        sites += [
            world.site(root=None, backend=f"http://{deaf}") if kind == "uploads" else world.site()
        ]
        server = world.daemon("server", {"sites": sites, **tops[0]})
        cert = world.ca.middlebox(origins=["origin.test", "healthy.test"])
        waf = world.middlebox(server, cert=cert, names=["*"], top=tops[1])
        with stalled(world, waf, kind, endless_file(world), connections=1000):
            sizes = settled(server, waf)
            print([size // MIB for size in sizes], [a.metrics()["memory_bytes"] for a in admins])
            assert max(sizes) <= 256 * MIB
            assert 32 * MIB < admins[1].metrics()["memory_bytes"] < 256 * MIB
            assert world.fetch(waf, origin="healthy.test").out == HELLO
    assert_logged(waf, "limit", "limits: memory")
    for admin in admins:
        wait_until(lambda admin=admin: admin.metrics()["memory_bytes"] < MIB, "an empty budget")
    wait_until(lambda: resident(waf) < 32 * MIB, "memory to go back")


@pytest.mark.parametrize(("pools", "kib"), [(True, 56), (False, 72)])
def test_idle_clients_give_back_their_frame_buffers(world, pools, kib):
    waf = world.middlebox(world.server(), next_pool=pools, top={"workers": 1})
    warm(world, waf, False, pools)
    (before,) = settled(waf)
    with held(world, waf, 200) as counts:
        assert counts["succeeded"] == 200
        wait_until(lambda: resident(waf) - before < 200 * kib * 1024, "idle clients to be small")


def test_a_spent_budget_refuses_new_connections_and_serves_the_old(world):
    admin, path = Admin(), endless_file(world)
    waf = world.middlebox(world.server(), top={"admin": admin})
    proxy = world.proxy(waf)
    hello = ("curl", "-sS", f"http://{proxy}/hello.txt")
    assert run(*hello).stdout == HELLO
    with stalled(world, waf, "downloads", path, connections=4):
        edit(waf, limits={"memory": "4M"})
        reload(waf)
        assert admin.metrics()["memory_limit_bytes"] == 4 * MIB
        assert world.fetch(waf).code != 0
        assert_logged(waf, "limit", "for a new connection (limits: memory)")
        assert run(*hello).stdout == HELLO
    wait_until(lambda: world.fetch(waf).out == HELLO, "a new connection to be served")


def test_under_a_tight_budget_a_quiet_stream_does_not_hold_up_its_channel(world, app):
    """The middlebox still allows many streams, so its client has no cause to open another."""
    release, admin = threading.Event(), Admin()
    app.answer = lambda handler, seen: (seen.values("x-held") and release.wait(60), handler.reply())
    sites = [world.site(), world.site(names=["app.test"], root=None, backend=app.url)]
    server = world.daemon("server", {"sites": sites, "admin": admin})
    cert = world.ca.middlebox(origins=["origin.test", "app.test"])
    waf = world.middlebox(server, cert=cert, names=["*"])
    with stalled(world, server, "downloads", endless_file(world), connections=4):
        time.sleep(2)  # Until the reserve for new exchanges has gone.
        limit = int(admin.metrics()["memory_bytes"] / 0.33)  # One stream, and it may earn more.
        edit(server, limits={"memory": limit})
        reload(server)
        url = f"http://{world.proxy(waf, origin='app.test')}/"
        held = in_background(run, "curl", "-sSf", "-H", "x-held: 1", url)
        try:
            wait_until(lambda: app.seen, "the first request")
            assert run("curl", "-sSf", "-m", 20, "-d", "x", url).returncode == 0
        finally:
            release.set()
        assert held.result().returncode == 0


@pytest.mark.parametrize("size", ["256M", "256m", "256MB", "256 MiB", "256Mi", "1G", 268435456])
def test_sizes_as_people_write_them(world, size):
    config = {"sites": [world.site()], "limits": {"memory": size}}
    assert check_config(world, "server", config).returncode == 0
