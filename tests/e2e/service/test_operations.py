"""Reloading, draining, the admin endpoint and the service manager."""

import calendar
import os
import pwd
import shutil
import signal
import socket
import ssl
import time
from pathlib import Path

import pytest
from application import held_application
from certificates import as_client
from configuration import config_error
from connections import connect, connect_tls, http1_get
from harness import (
    HELLO,
    ORIGIN,
    Authority,
    Cert,
    free_port,
    in_background,
    is_listening,
    json_lines,
    program,
    run,
    wait_until,
)
from http2 import ACK, GOAWAY, PING, Peer, frame, get
from nesting import inner_layers
from operator_tools import Admin, edit, events, reload, start_draining
from refusals import assert_logged, assert_refused

AUDITED = f'exchanges_total{{route="{ORIGIN}",verdict="audited"}}'


def presented(world, daemon):
    with connect_tls(world, daemon) as connection:
        return connection.getpeercert(binary_form=True)


def der(cert):
    return ssl.PEM_cert_to_DER_cert(cert.pem.read_text())


def install(cert, prefix):
    prefix.parent.mkdir(exist_ok=True)
    copy = Cert(prefix)
    shutil.copy(cert.pem, copy.pem)
    shutil.copy(cert.key, copy.key)
    return copy


# ---- Reloading ----


def test_a_reload_applies_to_new_connections_only(world):
    server = world.server()
    (world.folder / "new").mkdir()
    (world.folder / "new/hello.txt").write_text("new")
    with connect_tls(world, server) as old:
        assert http1_get(old) == (200, HELLO)
        edit(server, sites=[world.site(root="new")], workers=2)
        reload(server)
        assert world.curl(server).out == b"new"
        assert http1_get(old) == (200, HELLO)
    assert events(server, "restart-needed") == ["workers stays at 1 until a restart"]


def test_a_failed_reload_changes_nothing(world):
    admin, other, unused = Admin(), world.server(), free_port()
    server = world.server(top={"admin": admin})
    admin.expect("reload_success", 1)
    edit(server, listen=[unused, other.address])
    assert "Address already in use" in reload(server, "reload-failed")
    assert not is_listening(unused)
    edit(server, listen=server.address, workers="many")
    assert "workers: expected a number" in reload(server, "reload-failed")
    admin.expect("reload_success", 0)
    assert world.curl(server).out == HELLO
    edit(server, workers=1)
    reload(server)
    admin.expect("reload_success", 1)


def test_a_reload_moves_the_listeners(world):
    server, port, admin = world.server(), free_port(), Admin()
    with connect_tls(world, server) as old:
        edit(server, listen=port, admin=admin)
        reload(server)
        assert not is_listening(server.port)
        assert world.curl(f"127.0.0.1:{port}").out == HELLO
        assert admin.get("/healthz")[0] == 200
        assert http1_get(old) == (200, HELLO)


@pytest.mark.parametrize("workers, event", [(1, "reloaded"), ("many", "reload-failed")])
def test_sighup_reopens_the_log_even_if_the_file_is_bad(world, workers, event):
    log = world.folder / "server.log"
    server = world.server(top={"log": log})
    wait_until(lambda: json_lines(log), "the first line")
    log.rename(world.folder / "rotated.log")
    edit(server, workers=workers)
    server.process.send_signal(signal.SIGHUP)
    assert wait_until(lambda: json_lines(log), "a new log")[0]["event"] == event


def test_a_renewal_is_taken_up_once_it_is_whole(world):
    first, second = world.ca.server(), world.ca.server(ORIGIN, "renewed.test")
    live = install(first, world.folder / "live")
    server = world.server(cert=live)
    edit(server, workers="an edit that is not finished")
    shutil.copy(second.pem, live.pem)
    assert "live.key" in wait_until(lambda: events(server, "reload-failed"), "a refusal")[0]
    assert presented(world, server) == der(first)
    shutil.copy(second.key, live.key)
    wait_until(lambda: events(server, "reloaded"), "the renewal")
    assert presented(world, server) == der(second)
    assert len(events(server, "reload-failed")) == 1


def test_a_swapped_link_to_a_ca_is_noticed(world, stranger):
    link, new = world.folder / "ca-link", world.folder / "ca-link.new"
    link.symlink_to(stranger.pem.parent)
    waf = world.middlebox(world.server(), origin_ca=link / "ca.pem")
    assert_refused(world.fetch(waf), "origin-certificate", "Test CA")
    new.symlink_to(world.ca.pem.parent)
    new.rename(link)
    wait_until(lambda: events(waf, "reloaded"), "the swap")
    assert world.fetch(waf).out == HELLO


# ---- Draining ----


def test_turns_unhealthy_and_still_accepts_during_the_delay(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "timeouts": {"drain-delay": "1h"}})
    assert admin.get("/healthz")[0] == 200
    server.process.terminate()
    wait_until(lambda: admin.get("/healthz")[0] == 503, "503")
    assert world.curl(server).out == HELLO
    server.process.terminate()
    assert server.process.wait(30) == 0


@pytest.mark.parametrize("inner", [0, 1])
@pytest.mark.parametrize("leaving", ["server", "middlebox"])
def test_a_request_in_flight_finishes_and_then_the_daemon_leaves(world, leaving, inner):
    """The client would keep its channel, so it too must hear of the drain, through every layer."""
    top = {"timeouts": {"drain": "1h", "idle": "1h"}}
    layers, arguments = inner_layers(world, inner)
    with held_application() as application:
        server = world.server(root=None, backend=application.url, layers=layers, top=top)
        waf = world.middlebox(server, top=top)
        proxy = world.proxy(waf, *arguments)
        answer = in_background(run, "curl", "-sS", "-d", "x", f"http://{proxy}/")
        wait_until(lambda: application.seen, "the request")
        daemon = server if leaving == "server" else waf
        start_draining(daemon)
        application.release.set()
        assert answer.result().stdout == HELLO
        assert daemon.process.wait(20) == 0


def test_http2_drains_in_two_steps(world):
    server = world.server()
    with connect_tls(world, server, "h2") as connection:
        peer = Peer(connection).greet()
        server.process.terminate()
        assert peer.until(GOAWAY)[2] == b"\x7f\xff\xff\xff\0\0\0\0"
        connection.sendall(get(path="/hello.txt") + frame(PING, 0, peer.until(PING)[2], ACK))
        rest = peer.stream.read()
    assert frame(GOAWAY, payload=b"\0\0\0\1\0\0\0\0") in rest and HELLO in rest


def test_idle_connections_do_not_hold_up_a_drain(world):
    server = world.server(top={"timeouts": {"drain": "1h", "handshake": "1h", "idle": "1h"}})
    with connect(server), connect_tls(world, server) as http1, connect_tls(world, server, "h2"):
        assert http1_get(http1) == (200, HELLO)
        server.process.terminate()
        assert server.process.wait(20) == 0


def test_what_outlasts_the_drain_is_cut(world):
    with held_application() as application:
        top = {"timeouts": {"drain": "200ms"}}
        server = world.server(root=None, backend=application.url, top=top)
        answer = in_background(world.fetch, server)
        wait_until(lambda: application.seen, "the request")
        server.process.terminate()
        assert server.process.wait(20) == 0
        assert_refused(answer.result(), "connection")
        assert events(server, "drain-cut")


def test_a_slow_reader_gets_all_that_was_queued(world):
    body = os.urandom(3 << 20)
    (world.www / "big").write_bytes(body)
    server = world.server()
    answer = in_background(world.curl, server, "/big", "--limit-rate", "1500k")
    server.reports()
    server.process.terminate()
    assert answer.result().out == body


# ---- Watching ----


def test_metrics_count_across_workers_and_reloads(world):
    admin, cert = Admin(), world.ca.server(ORIGIN, "second.test")
    top = {"admin": admin, "workers": 2, "access-log": False}
    server = world.server(names=[ORIGIN, "second.test"], top=top)
    assert world.fetch(server).out == HELLO
    reload(server)
    assert world.fetch(server, origin="second.test").out == HELLO
    assert world.curl(server, origin="chosen-by-peer.test").code == 35
    admin.expect(AUDITED, 2)
    admin.expect(f'response_bytes_total{{route="{ORIGIN}"}}', 2 * len(HELLO))
    admin.expect('refusals_total{check="route"}', 1)
    admin.expect("connections", 0)
    with connect(server):
        admin.expect("connections", 1)

    end = run("openssl", "x509", "-noout", "-enddate", "-in", cert.pem).stdout.decode().strip()
    expiry = calendar.timegm(time.strptime(end, "notAfter=%b %d %H:%M:%S %Y GMT"))
    admin.expect(f'cert_expiry_timestamp_seconds{{name="{ORIGIN}",file="{cert.pem}"}}', expiry)
    assert "chosen-by-peer" not in admin.get("/metrics")[1]


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_metrics_pass_promtool(world):
    admin = Admin()
    cert = install(world.ca.middlebox(), world.folder / 'odd "name\\')
    waf = world.middlebox(world.server(), cert=cert, top={"admin": admin})
    assert world.fetch(waf).out == HELLO
    admin.expect(AUDITED, 1)
    done = run("promtool", "check", "metrics", input=admin.get("/metrics")[1].encode())
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_admin_address_answers_whatever_else_holds_it(world):
    admin = Admin()
    world.server(top={"admin": admin})
    assert admin.get("/other")[0] == 404
    idle = [connect(admin) for _ in range(80)]
    assert admin.get("/metrics", "POST")[0] == 405
    assert admin.get("/metrics?x", "HEAD") == (200, "")
    assert admin.get("/healthz", "OPTIONS")[0] == 200
    assert idle[0].recv(1) == b""
    for connection in idle:
        connection.close()


def test_a_handshake_error_names_peer_sni_certificate_and_cause(world):
    stranger = Authority(world.folder / "stranger", "Another CA").client("mallory")
    server = world.server(client_ca=world.ca.pem)
    world.curl(server, "/", *as_client(stranger))
    (line,) = assert_logged(
        server, "client-certificate", "the certificate of mallory is not trusted"
    )
    assert line["peer"].startswith("127.0.0.1:")
    assert (line["sni"], line["certificate"]) == (ORIGIN, ORIGIN)


# ---- The service manager ----


def activate(world, listener, config):
    """Starts a server on an inherited socket, as systemd does."""
    script = 'LISTEN_FDS=1 LISTEN_PID=$$ exec "$@" 3<&0 </dev/null'
    command = ["sh", "-c", script, "sh", program("server"), "-c", config]
    return world.spawn(listener.getsockname()[1], *command, config=config, stdin=listener)


def test_an_upgrade_on_an_inherited_socket_refuses_no_connection(world):
    config = world.write_config({"workers": 1, "sites": [world.site()]})
    with socket.create_server(("127.0.0.1", free_port())) as listener:
        old = activate(world, listener, config)
        assert world.curl(old).out == HELLO
        reload(old)
        assert world.curl(old).out == HELLO
        assert old.stop() == 0
        with connect(old) as waiting:
            activate(world, listener, config)
            context = ssl.create_default_context(cafile=world.ca.pem)
            with context.wrap_socket(waiting, server_hostname=ORIGIN) as connection:
                assert http1_get(connection) == (200, HELLO)


def test_an_inherited_socket_must_listen(world):
    with socket.socket() as unbound:
        server = activate(world, unbound, world.write_config({"sites": [world.site()]}))
    assert server.process.wait(30) == 1
    assert "descriptor 3 is not a listening TCP socket" in server.output.read_text()


def test_tells_the_service_manager_its_state(world, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("")
        manager.settimeout(30)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + manager.getsockname()[1:].decode())
        server = world.server()
        assert manager.recv(99) == b"READY=1"
        reload(server)
        assert manager.recv(99).startswith(b"RELOADING=1\nMONOTONIC_USEC=")
        assert manager.recv(99) == b"READY=1"
        server.stop()
        assert manager.recv(99) == b"STOPPING=1"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_every_thread_drops_root(world):
    nobody, log = pwd.getpwnam("nobody"), world.folder / "waf.log"
    waf = world.middlebox(world.server(), top={"user": "nobody", "log": log})
    assert world.fetch(waf).out == HELLO
    for status in Path(f"/proc/{waf.process.pid}/task").glob("*/status"):
        rows = dict(row.split(":", 1) for row in status.read_text().splitlines())
        assert set(rows["Uid"].split()) == {str(nobody.pw_uid)}
        assert set(rows["Gid"].split() + rows["Groups"].split()) == {str(nobody.pw_gid)}
    assert log.stat().st_uid == nobody.pw_uid
    waf.kill()  # the leak checker cannot inspect a process that has changed its user


@pytest.mark.parametrize(
    "top, words",
    [
        ({"user": "no-such-user"}, 'user: cannot find the user "no-such-user"'),
        ({"admin": 1}, "admin: this address is in listen too"),
        ({"timeouts": {"idle": 10}}, "idle: expected a duration such as"),
        ({"timeouts": {"idle": 0}}, "idle: this timeout cannot be turned off"),
        ({"timeouts": {"drian": "1s"}}, 'did you mean "drain"?'),
        ({"limits": {"header-bytes": 1 << 20}}, "expected a number from 1024 to 65536"),
        ({"proxy-protocol": {"from": []}}, "from is empty"),
    ],
)
def test_bad_settings(world, top, words):
    assert words in config_error(world, "server", {"sites": [world.site()], **top})
