"""The socket library: descriptors that behave, against stock peers."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
import time

import pytest
from connections import reset, server_context
from harness import BUILD, HELLO, ORIGIN, ROOT, free_port, program, run
from refusals import assert_logged
from socket_daemon import Daemon
from socket_program import (
    CHAIN,
    IDENTITY,
    IPPROTO_TLS,
    KEY,
    REMOTE_HOSTNAME,
    TCP_UPGRADE_TLS,
    dial,
    drain,
    failure,
    fetch,
    get,
    put,
    serve,
    tls,
)
from tunnelling import Target

LIBRARY = BUILD / "lib" / "libhopseal-socket.so"


def tls_target(world, serve):
    """A stock server that calls `serve` with each TLS connection."""
    context = server_context(world.ca.server())
    return Target(lambda peer: serve(context.wrap_socket(peer, server_side=True)))


@pytest.mark.parametrize("name", [ORIGIN, "localhost"])
def test_the_example_client_fetches_from_nginx(world, name):
    body = os.urandom(3 << 20)
    (world.www / "big").write_bytes(body)
    nginx = world.nginx(cert=world.ca.server(name))
    with Daemon(world, "--resolve", f"{ORIGIN}:{nginx.port}:127.0.0.2,127.0.0.1") as daemon:
        done = run(BUILD / "examples/example-client", name, nginx.port, "/big", env=daemon.linked)
        assert done.returncode == 0, done.stderr
        assert done.stdout.partition(b"\r\n\r\n")[2] == body
        report = daemon.listener.reports()[0]
        assert report["verdict"] == "plain"
        assert report["peer"].endswith("/example-client")


def test_the_example_server_serves_curl_past_a_silent_client(world, daemon):
    port, cert = free_port(), world.ca.server()
    command = [BUILD / "examples/example-server", port, cert.pem, cert.key]
    server = world.start(port, *command, env=daemon.linked)
    with socket.create_connection(("127.0.0.1", port)):
        for version in "1.2", "1.3":
            result = world.curl(server, "/", "--tls-max", version)
            assert (result.code, result.out) == (0, b"hello from origin.test\n")


def test_python_fetches_from_nginx_and_is_told_the_truth(world, daemon):
    def client(port):
        sock = dial(port)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 77)
        twin = socket.socket(fileno=sock.dup().detach())
        kind = twin.family, twin.type, twin.proto
        assert kind == (socket.AF_INET, socket.SOCK_STREAM, IPPROTO_TLS)
        assert twin.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 77
        assert failure(sock.connect, ("127.0.0.1", port)) == "EISCONN"
        assert failure(sock.accept) == "EINVAL"
        sock.close()
        return fetch(twin, "/who"), twin.getsockname(), twin.getpeername()

    nginx = world.nginx("location /who { return 200 $remote_addr:$remote_port; }")
    seen, local, peer = daemon.run(client, nginx.port)
    assert seen == f"{local[0]}:{local[1]}"
    assert peer == ["127.0.0.1", nginx.port]


def test_pythons_own_http_server_serves_curl(world, daemon):
    def server(port, cert, key):
        import http.server

        web = http.server.ThreadingHTTPServer(None, http.server.SimpleHTTPRequestHandler, False)
        web.socket, web.server_address = tls(CHAIN, cert, KEY, key), ("127.0.0.1", port)
        web.server_bind()
        web.server_activate()
        web.serve_forever()

    body = os.urandom(3 << 20)
    (world.www / "big").write_bytes(body)
    port, cert = free_port(), world.ca.server()
    web = world.start(port, *daemon.command(server, port, cert.pem, cert.key), env=daemon.preloaded)
    assert world.curl(web, "/www/big").out == body


def test_connecting_without_blocking(world, daemon):
    def client(closed_port, cert, key):
        import errno
        import select

        def begin(port):
            sock, waiter = tls(REMOTE_HOSTNAME, "origin.test"), select.epoll()
            sock.setblocking(False)
            waiter.register(sock, select.EPOLLOUT | select.EPOLLET)
            assert failure(sock.connect, ("127.0.0.1", port)) == "EINPROGRESS"
            return sock, waiter

        sock, waiter = begin(closed_port)
        assert waiter.poll(30)
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == errno.ECONNREFUSED
        assert failure(sock.getpeername) == "ENOTCONN"

        plain = socket.create_server(("127.0.0.1", 0))
        sock, waiter = begin(plain.getsockname()[1])
        peer = plain.accept()[0]
        assert peer.recv(1, socket.MSG_PEEK) == b"\x16"
        assert not waiter.poll(0)
        assert failure(sock.connect, plain.getsockname()) == "EALREADY"
        peer.setsockopt(socket.IPPROTO_TCP, TCP_UPGRADE_TLS, b"")
        put(peer, CHAIN, cert)
        put(peer, KEY, key)
        assert waiter.poll(30) == [(sock.fileno(), select.EPOLLOUT)]
        assert sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0
        sock.send(b"first")
        assert peer.recv(100) == b"first"

    daemon.run(client, free_port(), world.ca.server().pem, world.ca.server().key)
    assert_logged(daemon.listener, "connect", "Connection refused")


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_asyncio_echoes_on_many_connections_with_half_close(world, daemon, host):
    def both(host, cert, key):
        import asyncio
        import os

        family = socket.AF_INET6 if ":" in host else socket.AF_INET

        async def echo(reader, writer):
            writer.write(await reader.read())
            writer.close()

        async def talk(address):
            sock, data = tls(REMOTE_HOSTNAME, "origin.test", family=family), os.urandom(700_000)
            sock.setblocking(False)
            await asyncio.get_running_loop().sock_connect(sock, address)
            reader, writer = await asyncio.open_connection(sock=sock)
            writer.write(data)
            writer.write_eof()
            return await reader.read() == data

        async def main():
            listener = tls(CHAIN, cert, KEY, key, family=family)
            listener.bind((host, 0))
            await asyncio.start_server(echo, sock=listener)
            return await asyncio.gather(*(talk(listener.getsockname()) for _ in range(20)))

        return asyncio.run(main())

    with socket.socket(socket.AF_INET6) as probe:
        if ":" in host and failure(probe.bind, (host, 0)):
            pytest.skip("this machine has no IPv6 loopback")
    assert daemon.run(both, host, world.ca.server().pem, world.ca.server().key) == [True] * 20


def test_forked_children_share_a_listener_and_closing_frees_its_port(world, daemon):
    def both(cert, key):
        import os
        import time

        listener, port = serve(CHAIN, cert, KEY, key)
        listener.setblocking(False)
        assert failure(listener.accept) == "EAGAIN"
        listener.setblocking(True)
        for _ in range(3):
            if os.fork() == 0:
                peer, address = listener.accept()
                peer.sendall(str(address[1]).encode())
                os._exit(0)
        listener.close()
        for _ in range(3):
            sock = dial(port)
            assert int(drain(sock)) == sock.getsockname()[1]
        while failure(dial, port) != "ECONNREFUSED":
            time.sleep(0.01)

    daemon.run(both, world.ca.server().pem, world.ca.server().key)


def test_threads_look_up_and_connect_at_once(world, daemon):
    def client(port):
        from concurrent.futures import ThreadPoolExecutor

        def one(_):
            *kind, _, address = socket.getaddrinfo("127.0.0.1", port, proto=IPPROTO_TLS)[0]
            sock = socket.socket(*kind)
            put(sock, REMOTE_HOSTNAME, "origin.test")
            sock.connect(address)
            return fetch(sock)

        return list(ThreadPoolExecutor(8).map(one, range(32)))

    assert daemon.run(client, world.nginx().port) == [HELLO.decode()] * 32


def test_a_program_without_the_library_reads_a_socket_that_it_inherits(world, daemon):
    def client(port):
        import subprocess

        sock = dial(port)
        sock.sendall(b"GET /hello.txt HTTP/1.0\r\n\r\n")
        return subprocess.check_output(["/bin/cat"], stdin=sock, env={}, text=True)

    assert daemon.run(client, world.nginx().port).endswith(HELLO.decode())


def test_what_is_written_just_before_exit_arrives(world, daemon):
    def client(port):
        import os

        dial(port).sendall(bytes(range(256)) * 20_000)
        print("null", flush=True)
        os._exit(0)

    def digest(peer):
        peer.suppress_ragged_eofs = False
        return hashlib.sha256(drain(peer)).digest()

    with tls_target(world, digest) as target:
        daemon.run(client, target.port)
        assert target.outcome() == hashlib.sha256(bytes(range(256)) * 20_000).digest()


@pytest.mark.parametrize("half_closed", [False, True])
def test_a_cut_stream_is_an_error_after_its_bytes(world, daemon, half_closed):
    def client(port, half_closed):
        sock = dial(port)
        sock.sendall(b"x")
        if half_closed:
            sock.shutdown(socket.SHUT_WR)
        return len(sock.recv(900_000, socket.MSG_WAITALL)), failure(sock.recv, 1)

    def cut(peer):
        peer.recv(1)
        peer.sendall(bytes(900_000))
        peer.shutdown(socket.SHUT_WR)  # of TCP, with no close_notify
        drain(peer)

    with tls_target(world, cut) as target:
        assert daemon.run(client, target.port, half_closed) == [900_000, "ECONNRESET"]
    assert_logged(daemon.listener, "truncated", "without a TLS close_notify")


@pytest.mark.parametrize("unread", [0, 300_000])
def test_a_cut_wakes_a_blocked_writer_and_is_still_an_error_to_the_reader(world, daemon, unread):
    def client(port):
        sock = dial(port)
        return failure(sock.sendall, bytes(64 << 20)), failure(drain, sock)

    def cut(peer):
        peer.sendall(bytes(unread))
        time.sleep(0.5)  # for the writer to fill every buffer
        reset(peer)

    with tls_target(world, cut) as target:
        assert daemon.run(client, target.port, timeout=30) == ["EPIPE", "ECONNRESET"]
    assert_logged(daemon.listener, "connection")


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_daemon_that_ends_cuts_its_streams(world, daemon, ending):
    def client(port):
        sock = dial(port)
        input("\n")
        return failure(sock.recv, 1), failure(tls)

    command = daemon.command(client, world.nginx().port)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=daemon.preloaded, **pipes) as process:
        process.stdout.readline()
        getattr(daemon.listener, ending)()
        assert process.communicate(b"\n")[0] == b'["ECONNRESET", "ENETDOWN"]\n'


def test_validation_is_automatic(world, daemon):
    def client(port, plain_port):
        sock = tls()
        nameless = failure(sock.connect, ("127.0.0.1", port))
        put(sock, REMOTE_HOSTNAME, "origin.test")
        sock.connect(("127.0.0.1", port))
        return nameless, failure(dial, port, name="other.test"), failure(dial, plain_port)

    with Target(lambda peer: (peer.sendall(b"220 plain text\r\n"), drain(peer))) as plain:
        errors = daemon.run(client, world.nginx().port, plain.port)
    assert errors == ["EDESTADDRREQ", "EACCES", "EPROTO"]
    assert_logged(daemon.listener, "origin-certificate", "there is no name to check")
    assert_logged(daemon.listener, "origin-certificate", "the certificate is not for other.test")
    assert_logged(daemon.listener, "tls")


def test_starttls_with_a_mail_server(world, daemon):
    def client(port, name):
        import smtplib

        smtp = smtplib.SMTP("127.0.0.1", port, "client.test")
        smtp.ehlo()
        assert smtp.docmd("MAIL FROM:<a@client.test>")[0] == 530
        assert smtp.docmd("STARTTLS")[0] == 220
        if error := failure(
            smtp.sock.setsockopt, socket.IPPROTO_TCP, TCP_UPGRADE_TLS, name.encode()
        ):
            return error
        smtp.ehlo()
        smtp.sendmail("a@client.test", "b@origin.test", "Subject: sealed\r\n\r\n")
        return get(smtp.sock, IDENTITY)

    port, cert = free_port(), world.ca.server()
    keys = ["--tlscert", cert.pem, "--tlskey", cert.key]
    mail = world.start(port, sys.executable, "-um", "aiosmtpd", "-nl", f"127.0.0.1:{port}", *keys)
    assert daemon.run(client, port, "other.test") == "EACCES"
    assert_logged(daemon.listener, "origin-certificate", "not for other.test")
    assert daemon.run(client, port, ORIGIN) == ORIGIN
    assert "Subject: sealed" in mail.output.read_text()


def test_a_leftover_duplicate_that_blocks_does_not_stall_the_daemon(world, daemon):
    def client(port):
        sock = socket.create_connection(("127.0.0.1", port))
        leftover = sock.dup()
        sock.setsockopt(socket.IPPROTO_TCP, TCP_UPGRADE_TLS, b"origin.test")
        leftover.setblocking(True)
        sock.settimeout(1)
        stopped = None
        try:
            sock.sendall(bytes(64 << 20))
        except TimeoutError:
            stopped = "the peer reads nothing"
        return stopped, get(sock, IDENTITY)

    done = threading.Event()
    with tls_target(world, lambda peer: done.wait(60)) as target:
        assert daemon.run(client, target.port, timeout=30) == ["the peer reads nothing", ORIGIN]
        done.set()


def test_other_sockets_need_no_daemon(world):
    def others():
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, 33, bytes(16))  # TCP_FASTOPEN_KEY
        client = socket.create_connection(listener.getsockname())
        assert listener.accept()[1] == client.getsockname()
        assert socket.socketpair()[0].getpeername() == ""
        return failure(client.listen), failure(socket.socket, type=socket.SOCK_DGRAM, proto=205)

    with Daemon(world) as daemon:
        daemon.listener.stop()
        assert daemon.run(others) == ["EINVAL", "EPROTONOSUPPORT"]
        result = world.curl(world.nginx(), env=daemon.preloaded)
    assert (result.code, result.out) == (0, HELLO)


def test_the_library_needs_only_libc_and_exports_only_socket_calls():
    needed = [line for line in run("readelf", "-d", LIBRARY).stdout.split() if line[:4] == b"[lib"]
    assert needed == [b"[libc.so.6]", b"[libhopseal-socket.so.0]"]
    names = run("nm", "-D", "--defined-only", "-j", LIBRARY, text=True).stdout.split()
    calls = "accept accept4 bind connect getaddrinfo getpeername getsockname getsockopt listen"
    assert names == [*calls.split(), "setsockopt", "socket"]


def test_pkg_config_gives_what_a_program_needs(world):
    env = {**os.environ, "PKG_CONFIG_PATH": str(BUILD / "lib/pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "hopseal-socket", env=env, text=True).stdout
    built = world.file("client")
    assert run("cc", ROOT / "examples/client.c", "-o", built, *flags.split()).returncode == 0
    done = run(built, ORIGIN, 1, "/", env={"HOPSEAL_SOCKET": str(world.file("absent"))})
    assert done.stderr == b"origin.test: Network is down\n"


def test_a_second_daemon_leaves_a_live_socket_and_replaces_a_dead_one(world, daemon):
    second = run(program("client"), "daemon", "--socket", daemon.path)
    assert second.returncode == 2
    assert b"is a daemon running there?" in second.stderr
    daemon.listener.kill()
    with Daemon(world, "--socket", daemon.path) as heir:
        heir.logs(str(daemon.path))
