"""What the tests of tunnels share: TCP targets, and the client's long-running commands."""

import socket
import socketserver
import struct
import threading

from harness import ORIGIN, free_port, json_lines, program, wait_until

PATIENCE = 60


class Target(socketserver.ThreadingTCPServer):
    """Calls `serve(socket)` in a thread for each connection."""

    daemon_threads = True
    request_queue_size = 512

    def __init__(self, serve):
        super().__init__(("127.0.0.1", 0), None)
        self.serve = serve
        self.port = self.server_address[1]
        self.outcomes = []  # what each call returned or raised
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __str__(self):
        return f"127.0.0.1:{self.port}"

    def finish_request(self, request, client_address):
        try:
            self.outcomes.append(self.serve(request))
        except OSError as error:
            self.outcomes.append(error)

    def outcome(self):
        return wait_until(lambda: self.outcomes, "the target's outcome", PATIENCE)[0]

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def echo(peer):
    while data := peer.recv(65536):
        peer.sendall(data)


def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


def connect(listener):
    return socket.create_connection(("127.0.0.1", listener.port), PATIENCE)


def say(peer, words=b"ping"):
    """Sends `words` to an echo, and checks them."""
    peer.sendall(words)
    assert peer.recv(len(words)) == words


def converse(listener, data=b"ping"):
    """Sends `data`, half-closes, and returns all that comes back."""

    def send():
        peer.sendall(data)
        peer.shutdown(socket.SHUT_WR)

    with connect(listener) as peer:
        sender = threading.Thread(target=send)
        sender.start()
        try:
            return read_all(peer)
        finally:
            sender.join()


def local(world, command, via, *arguments):
    """Starts a command of the client that listens. `tunnels(n)` gives its first n reports."""
    port, report = free_port(), world.file("report.json")
    listener = world.start(
        port,
        *(program("client", world.build), command, "--listen", port, "--report", report),
        *(*world.trust(), "--via", via, *arguments, f"https://{ORIGIN}/"),
    )

    def tunnels(count=1):
        wait_until(lambda: len(json_lines(report)) >= count, f"{count} reports")
        return json_lines(report)

    listener.tunnels = tunnels
    return listener


def forward(world, via, to, *arguments):
    return local(world, "forward", via, "--to", to, *arguments)


def inner_layers(world, count):
    """A site's `layers`, and the client's arguments to match."""
    certs = [world.ca.issue("server", ORIGIN, f"layer{n}.test") for n in range(count)]
    if not certs:
        return None, []
    config = world.write_config({"layers": [{"ca": world.ca.pem}] * count})
    return [{"cert": cert.pem, "key": cert.key} for cert in certs], ["--config", config]
