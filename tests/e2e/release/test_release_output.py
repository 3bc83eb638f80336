"""Reports, exit statuses, metrics, log events and a backend's fields are as the release's were."""

import os
import re
import resource
import socket

import pytest
from application import running_application
from harness import HELLO, ORIGIN, free_port, program, run, wait_until
from nesting import inside, keys_of, peeler, server_with
from operator_tools import Admin, edit, events, reload
from origins import Origin, gateway
from release_chains import logged
from release_compare import assert_kept, keys_in, with_each
from release_inventory import exit_statuses, first_column, found, report_keys, table
from release_samples import pin_of

URL = f"https://{ORIGIN}/hello.txt"
VIA = {"add-header": {"in": "response", "name": "via", "value": "waf"}}
BLOCK = {"block": {"path": "/blocked"}}
ALLOW = ["response-header:via", "respond"]


def as_client(cert):
    return ["--cert", cert.pem, "--key", cert.key]


@pytest.fixture
def application():
    with running_application() as application:
        yield application


# ---- Reports ----


def of_a_middlebox(report):
    """A new middlebox also logs what it did itself, so these two need only be there."""
    assert isinstance(report["modifications"], list) and "source" in report
    return report | {"modifications": [], "source": None}


def reports_of_every_kind(world):
    alice, reports = as_client(world.ca.client("alice")), {}
    server = world.server(client_ca=world.ca.pem, client_auth="optional")
    waf = world.middlebox(server, allow=ALLOW, filters=[BLOCK, VIA])

    reports["audited"] = world.fetch(waf, "/hello.txt?1", "--second-path", server, *alice).report
    reports["audited, at the server"] = logged(server, "?1")
    reports["audited, at the middlebox"] = of_a_middlebox(logged(waf, "?1"))
    reports["answered"] = world.fetch(waf, "/blocked").report
    reports["answered, at the middlebox"] = of_a_middlebox(logged(waf, "/blocked"))
    reports["refused"] = world.fetch(waf, "/hello.txt", "--read-only").report
    reports["a hint"] = world.fetch(waf, "/hello.txt", *as_client(world.ca.server())).report

    nginx = world.nginx()
    reports["plain"] = world.fetch(nginx).report
    edge = world.middlebox(nginx, allow=["gateway"])
    reports["partial"] = world.fetch(edge, "/hello.txt", "--allow-partial").report
    world.curl(gateway(world, server, client_ca=world.ca.pem), "/hello.txt?2", *alice)
    reports["partial, at the server"] = logged(server, "?2")

    strict = world.server(client_ca=world.ca.pem)
    world.curl(strict)
    reports["a failed handshake"] = strict.reports()[0]

    layered = server_with(world, [{"client-ca": world.ca.pem}])
    dmz = peeler(world, "dmz.test", [inside(world, "dmz.test", layered)])
    layers = world.write_config({"layers": [{"name": "dmz.test"}, keys_of(world.ca.client("app"))]})
    reports["layers"] = world.fetch(dmz, "/hello.txt?3", "--config", layers).report
    reports["layers, at the server"] = logged(layered, "?3")
    return reports


def test_every_report_field_is_still_written(old_world, released):
    old, new = with_each(old_world, released, lambda: reports_of_every_kind(old_world))
    assert report_keys(released) <= keys_in(old)
    assert_kept(old, new, "reports")


def test_a_backend_is_still_told_the_same(old_world, released, application):
    world, alice = old_world, as_client(old_world.ca.client("alice"))
    told = [name.lower() for name in first_column(released, "backends.md", "Field")]

    def fields():
        clients = {"client_ca": world.ca.pem, "client_auth": "optional"}
        server = world.server(root=None, backend=application.url, **clients)
        edge = gateway(world, world.middlebox(server), **clients)
        application.seen.clear()
        world.fetch(edge, "/", *alice)
        world.curl(edge, "/", *alice)
        world.curl(server, "/")
        return [{name: seen.values(name) for name in told} for seen in application.seen]

    old, new = with_each(world, released, fields)
    assert all(any(request[name] for request in old) for name in told)
    assert new == old


# ---- Exit statuses ----


def misbehave(handler, seen):
    if seen.path == "/again":
        handler.reply(307, fields=[("location", "/again")])
    elif seen.path == "/silence":
        handler.stall()
    else:
        handler.reply(200, HELLO)


def short_of_descriptors():
    """Enough to load a program, but neither for its event loop nor for a leak check."""
    return {
        "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (6, 6)),
        "env": os.environ | {"LSAN_OPTIONS": "detect_leaks=0"},
    }


def failures(world, application):
    """The client's result for each of these checks."""
    application.answer = misbehave
    server, app = world.server(), world.server(root=None, backend=application.url)
    far = world.middlebox(server, "far.test", next_tls={"max": "1.2"})
    waf = world.middlebox(far, allow=ALLOW, filters=[BLOCK, VIA])
    closed, alice = f"127.0.0.1:{free_port()}", world.ca.client("alice")
    known = world.file("known")
    world.fetch(server, "/hello.txt", "--known-origins", known)

    def fetch(via, *arguments, **options):
        return world.fetch(via, "/hello.txt", *arguments, **options)

    with Origin(world.ca.server()) as stock:
        stock.script = {
            "/cut": b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut",
            "/garbage": b"not HTTP\r\n\r\n",
        }
        return {
            "config": fetch(server, "--cacert", "absent.pem"),
            "url": world.client("ftp://origin.test/"),
            "connect": fetch(closed),
            "truncated": world.fetch(stock, "/cut"),
            "status": world.fetch(server, "/absent", "--fail"),
            "output": fetch(server, "-o", world.www),
            "input": fetch(server, "--data-binary", "@absent"),
            "internal": world.client("--via", server, URL, **short_of_descriptors()),
            "timeout": world.fetch(app, "/silence", "--max-time", "0.2"),
            "resume": fetch(app, "--continue-at", 6),
            "tls": fetch(world.server(tls={"min": "1.3"}), "--tls-max", "1.2"),
            "redirects": world.fetch(app, "/again", "-L", "--max-redirs", 1),
            "rewind": world.fetch(app, "/again", "-L", "--data-binary", "@-", input=bytes(2 << 20)),
            "protocol": world.fetch(stock, "/garbage"),
            "origin-certificate": fetch(server, "--cacert", alice.pem),
            "client-certificate": fetch(world.server(client_ca=world.ca.pem)),
            "middlebox-certificate": world.client("--cacert", world.ca.pem, "--via", waf, URL),
            "path": fetch(server, "--require", "waf.test"),
            "verdict": fetch(stock, "--require-audit"),
            "segment-policy": fetch(waf, "--tlsv1.3"),
            "layers": fetch(server, "--config", world.write_config({"layers": [{}]})),
            "pin": fetch(server, "--pinnedpubkey", pin_of(alice)),
            "known-origin": fetch(waf, "--known-origins", known),
            "second-path": fetch(server, "--second-path", closed),
            "record-source": world.fetch(waf, "/blocked", "--require", "far.test"),
            "read-only": fetch(waf, "--read-only"),
        }


def test_every_exit_status_of_the_client_is_still_given(old_world, released, application):
    statuses = exit_statuses(released)
    for results in with_each(old_world, released, lambda: failures(old_world, application)):
        for check, result in results.items():
            assert result.code == statuses[check], (check, result.err)
            assert not result.reports or result.error["check"] == check
    covered = {statuses[check] for check in [*results, "resolve"]}
    assert covered == set(statuses.values())


def test_the_status_for_a_name_without_an_address(released):
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    if run(*isolated, "true").returncode:
        pytest.skip("needs a network namespace, so that no query leaves the machine")
    assert run(*isolated, program("client"), URL).returncode == exit_statuses(released)["resolve"]


def daemon_config(world, name, **top):
    if name == "server":
        return {"sites": [world.site()], **top}
    return {**keys_of(world.ca.middlebox()), "routes": [world.route("127.0.0.1:1")], **top}


@pytest.mark.parametrize("name", ["middlebox", "server"])
def test_every_exit_status_of_a_daemon_is_still_given(old_world, released, name):
    world = old_world
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = world.write_config(daemon_config(world, name, listen=taken.getsockname()[1]))

        def statuses():
            ways = [["-c", config, "--check"], ["-c", config], ["-c", world.folder / "absent"]]
            return [run(program(name, world.build), *words).returncode for words in ways]

        old, new = with_each(world, released, statuses)
    assert new == old == [int(row[0]) for row in table(released, "configuration.md", "Exit status")]


# ---- Metrics and events ----


def metrics_after_traffic(world, name):
    """Each metric's type, and each series with its value."""
    admin = Admin()
    top = {"admin": admin}
    daemon = world.server(top=top) if name == "server" else world.middlebox(world.server(), top=top)
    assert world.fetch(daemon).out == HELLO
    assert world.fetch(daemon, origin="other.test").code != 0
    daemon.reports(2)
    admin.expect("connections", 0)
    assert admin.get("/healthz")[0] == 200
    text = admin.get("/metrics")[1]
    series = {}
    for metric, labels, value in found(r"^(\w+)(?:\{(.*)\})? (\S+)$", text):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', labels))
        if "version" in labels:
            labels["version"] = "any"
        clock = metric.endswith("_timestamp_seconds") and "expiry" not in metric
        series[f"{metric}{sorted(labels.items())}"] = float(value) > 0 if clock else float(value)
    return {"types": dict(found(r"^# TYPE (\w+) (\w+)$", text)), "series": series}


@pytest.mark.parametrize("name", ["middlebox", "server"])
def test_every_metric_is_still_served(old_world, released, name):
    old, new = with_each(old_world, released, lambda: metrics_after_traffic(old_world, name))
    documented = first_column(released, "operations.md", "`hopseal_`")
    assert {"hopseal_" + metric.partition("{")[0] for metric in documented} == set(old["types"])
    assert_kept(old, new, "metrics")


@pytest.mark.parametrize("name", ["middlebox", "server"])
def test_a_daemons_life_is_logged_as_it_was(old_world, released, name):
    world = old_world

    def life():
        daemon = world.daemon(name, daemon_config(world, name, admin=Admin()))
        wait_until(lambda: events(daemon, "admin-listening"), "the admin address")
        edit(daemon, workers=2)
        reload(daemon)
        edit(daemon, workers="all")
        reload(daemon, "reload-failed")
        assert daemon.stop() == 0
        return {line["event"]: line for line in daemon.log()}

    old, new = with_each(world, released, life)
    assert {"listening", "reloaded", "restart-needed", "stopping"} <= set(old)
    assert_kept(old, new, "log")
