"""Reloads, restarts and a kill, under load. HOPSEAL_RELOADS and HOPSEAL_RESTARTS size them."""

import os

import pytest
from application import held_application
from harness import in_background, wait_until
from load import load, size
from operator_tools import Admin, reload
from stock_proxies import haproxy

QUIET = {"access-log": False}


def await_traffic(admin):
    def served():
        metrics = admin.metrics()
        return sum(metrics[name] for name in metrics if name.startswith("exchanges_total"))

    before = served()
    wait_until(lambda: served() > before, "traffic")


def replicas(world, server, delay):
    """Three middleboxes behind HAProxy, and a function that starts one of them again."""
    admins, site = [Admin() for _ in range(3)], world.ca.server()

    def start(i, port=None):
        top = {"admin": admins[i], "proxy-protocol": {"from": ["127.0.0.1"]}, **QUIET}
        top["timeouts"] = {"drain-delay": delay}
        stock = {"site_cert": site.pem, "site_key": site.key}
        return world.middlebox(server, allow=["gateway"], port=port, top=top, **stock)

    boxes = [start(i) for i in range(3)]
    check = "check inter 50ms fall 1 rise 1"
    rows = [f"{box} send-proxy-v2 {check} port {admins[i].port}" for i, box in enumerate(boxes)]
    return haproxy(world, rows, backend="option httpchk GET /healthz"), boxes, admins, start


def test_reloads_fail_no_request(world):
    admin = Admin()
    server = world.server(top={"workers": 2, **QUIET})
    waf = world.middlebox(server, top={"workers": 2, "admin": admin, **QUIET})
    with load(world, waf) as totals:
        for _ in range(size("HOPSEAL_RELOADS", 10)):
            await_traffic(admin)
            reload(waf)
            reload(server)
    assert totals["succeeded"] and not totals["failed"], totals


@pytest.mark.parametrize("protocol", ["audited", "h2"])
def test_a_rolling_restart_of_middleboxes_fails_no_request(world, protocol):
    front, boxes, admins, start = replicas(world, world.server(top=QUIET), "500ms")
    with load(world, front, protocol=protocol) as totals:
        for turn in range(size("HOPSEAL_RESTARTS", 3)):
            i = turn % 3
            await_traffic(admins[i])
            boxes[i].process.terminate()
            assert boxes[i].process.wait(30) == 0
            boxes[i] = start(i, boxes[i].port)
    assert totals["succeeded"] and not totals["failed"], totals


def test_a_rolling_restart_of_servers_fails_no_relayed_request(world):
    admins = [Admin(), Admin()]
    servers = [world.server(top={"admin": admin, **QUIET}) for admin in admins]
    waf = world.middlebox(None, next=[str(server) for server in servers], top=QUIET)
    with load(world, waf) as totals:
        for i, admin in enumerate(admins):
            await_traffic(admin)
            servers[i].process.terminate()
            assert servers[i].process.wait(30) == 0
            world.server(servers[i].port, {"admin": admin, **QUIET})
    assert totals["succeeded"] and not totals["failed"], totals


def test_a_replica_killed_under_load_corrupts_no_response(world):
    """The load generator compares each body that it is given as whole with the file."""
    (world.www / "big").write_bytes(os.urandom(1 << 20))
    front, boxes, admins, _ = replicas(world, world.server(top=QUIET), "0")
    with load(world, front, "/big") as totals:
        await_traffic(admins[0])
        boxes[0].kill()
        await_traffic(admins[1])
    assert totals["succeeded"] and "the body" not in totals["first failures"], totals


@pytest.mark.parametrize("client", ["fetch", "curl"])
def test_a_response_cut_by_a_killed_replica_is_not_taken_for_whole(world, client):
    """The body has no length, so only its end tells a whole one from a cut one."""
    with held_application() as application:

        def answer(handler, _):
            handler.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nfirst half, ")
            application.release.wait(60)
            handler.wfile.write(b"second half")
            handler.hang_up()

        application.answer = answer
        server = world.server(root=None, backend=application.url)
        front, boxes, admins, _ = replicas(world, server, "0")
        futures = []
        while not admins[0].metrics()["connections"] or len(futures) < 3:
            futures.append(in_background(getattr(world, client), front))
            wait_until(lambda: len(application.seen) == len(futures), "the request")
        boxes[0].kill()
        application.release.set()
        results = [future.result() for future in futures]
    assert {result.out for result in results if result.code == 0} == {b"first half, second half"}
    assert any(result.code for result in results)
    if client == "fetch":
        checks = {result.error["check"] for result in results if result.code}
        assert checks <= {"truncated", "connection"}
