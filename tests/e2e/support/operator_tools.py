"""What an operator does to a running daemon, and what stands in front of one."""

import http.client
import json
import os
import signal
import socket
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from application import running_application
from harness import HELLO, ORIGIN, free_port, is_listening, wait_until


def size(variable, default):
    """How large a proof is. A script sets the variable to run the long form."""
    return int(os.environ.get(variable, default))


def events(daemon, name):
    return [line["message"] for line in daemon.log() if line.get("event") == name]


def errors(daemon, words):
    """The logged reports whose error holds `words`, once there is one."""

    def found():
        return [
            line for line in daemon.log() if words in (line.get("error") or {}).get("message", "")
        ]

    return wait_until(found, f'"{words}" in {daemon.output}')


def edit(daemon, **keys):
    daemon.config.write_text(json.dumps(json.loads(daemon.config.read_text()) | keys, default=str))


def reload(daemon, expect="reloaded"):
    """Sends SIGHUP, and returns the message of the event that answers it."""
    before = len(events(daemon, expect))
    daemon.process.send_signal(signal.SIGHUP)
    return wait_until(lambda: events(daemon, expect)[before:], expect)[0]


def start_draining(daemon):
    daemon.process.terminate()
    wait_until(lambda: not is_listening(daemon.port), "the listener to close")


class Admin:
    """An admin address. Its text goes into the configuration."""

    def __init__(self):
        self.port = free_port()

    def __str__(self):
        return f"127.0.0.1:{self.port}"

    def get(self, path, method="GET"):
        wait_until(lambda: is_listening(self.port), "the admin address")
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metrics(self):
        rows = [row.rsplit(" ", 1) for row in self.get("/metrics")[1].splitlines()]
        return {name.removeprefix("hopseal_"): int(value) for name, value in rows if name[0] != "#"}

    def expect(self, name, value):
        wait_until(lambda: self.metrics().get(name) == value, f"{name} to be {value}")


def tcp(daemon, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", daemon.port), 30, (source, 0))


def tls(world, daemon, alpn="http/1.1", first=b"", source="127.0.0.1"):
    """A stock TLS connection, after the bytes `first`."""
    context = ssl.create_default_context(cafile=world.ca.pem)
    if alpn:
        context.set_alpn_protocols([alpn])
    plain = tcp(daemon, source)
    plain.sendall(first)
    return context.wrap_socket(plain, server_hostname=ORIGIN)


def get(connection, path="/hello.txt", fields=""):
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {ORIGIN}\r\n{fields}\r\n".encode())
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def frame(kind, flags=0, stream=0, payload=b""):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


class Http2:
    """HTTP/2 frame by frame."""

    DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY = 0, 1, 3, 4, 6, 7

    def __init__(self, connection):
        self.connection = connection
        self.input = connection.makefile("rb")
        connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(self.SETTINGS))
        self.next(self.SETTINGS)

    @classmethod
    def request(cls, stream, path="/hello.txt"):
        fields = b"\x82\x87\x01%c%s\x04%c%s" % (
            len(ORIGIN),
            ORIGIN.encode(),
            len(path),
            path.encode(),
        )
        return frame(cls.HEADERS, 5, stream, fields)

    def next(self, kind):
        """The payload of the next frame of that kind."""
        while True:
            head = self.input.read(9)
            assert head, "the connection ended"
            payload = self.input.read(int.from_bytes(head[:3]))
            if head[3] == kind:
                return payload


@contextmanager
def held_application():
    """An application that answers only once `release` is set."""
    with running_application() as application:
        application.release = threading.Event()

        def answer(handler, _):
            application.release.wait(60)
            with suppress(ConnectionError):  # the test may have cut the exchange
                handler.reply(200, HELLO)

        application.answer = answer
        try:
            yield application
        finally:
            application.release.set()


def in_background(function, *arguments):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


def haproxy(world, servers, bind="", backend=""):
    """HAProxy in TCP mode. Each of `servers` is an address and its options."""
    port, config = free_port(), world.file("haproxy.cfg")
    rows = "\n".join(f"server s{i} {server}" for i, server in enumerate(servers))
    config.write_text(f"""
        global
            maxconn 500
            nbthread 1
        defaults
            mode tcp
            timeout connect 10s
            timeout client 60s
            timeout server 60s
            timeout check 10s
        listen front
            bind 127.0.0.1:{port} {bind}
            retries 5
            option redispatch 1
            {backend}
            {rows}\n""")
    return world.start(port, "haproxy", "-db", "-f", config)


@contextmanager
def load(world, via, path="/hello.txt", protocol="audited"):
    """Keeps requests going while the block runs, and then fills in the totals that it gave."""
    command = [world.build / "bench" / "bench-load", "--connect", via, "--ca", world.ca.pem]
    command += ["--path", path, "--body", world.www / path[1:], "--protocol", protocol]
    command += ["--connections", 6, "--streams", 1 if protocol == "http/1.1" else 3]
    command += ["--per-connection", 200, "--seconds", 1]
    totals = {"succeeded": 0, "failed": 0, "first failures": ""}
    stop = threading.Event()

    def rounds():
        while not stop.is_set():
            done = subprocess.run(
                list(map(str, command)), capture_output=True, text=True, check=False
            )
            assert done.returncode in (0, 1), done.stderr
            for key in ("succeeded", "failed"):
                totals[key] += json.loads(done.stdout)[key]
            totals["first failures"] += done.stderr

    future = in_background(rounds)
    try:
        yield totals
    finally:
        stop.set()
        future.result()
        print(totals)
