"""Applications for a server or a filter to call: nginx, and one whose answers a test writes."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import free_port, wait_until


def nginx_backends(world, directives=""):
    """One nginx on `www`, and its address in each form. X-Connection numbers its connections."""
    http1, http2 = free_port(), free_port()
    unix1, unix2 = world.file("1.sock"), world.file("2.sock")
    world.nginx(
        f"""listen 127.0.0.1:{http1}; listen 127.0.0.1:{http2} http2;
        listen unix:{unix1}; listen unix:{unix2} http2;
        add_header x-connection $connection always;
        add_header x-protocol $server_protocol always;
        {directives}"""
    )
    wait_until(lambda: unix1.exists() and unix2.exists(), "nginx's sockets")
    return {
        "http": f"http://127.0.0.1:{http1}",
        "h2c": f"h2c://127.0.0.1:{http2}",
        "unix": f"unix:{unix1.name}",
        "h2c+unix": f"h2c+unix:{unix2.name}",
    }


@dataclass
class Seen:
    method: str
    path: str
    fields: list
    body: bytes
    trailers: list
    connection: int  # the client's port
    turn: int  # 1 for the first request on its connection

    def values(self, name):
        return [value for key, value in self.fields if key == name]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    turn = 0

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self.serve
        raise AttributeError(name)

    def log_message(self, *arguments):
        pass

    def read_body(self):
        if not self.headers["transfer-encoding"]:
            return self.rfile.read(int(self.headers["content-length"] or 0)), []
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        lines = iter(lambda: self.rfile.readline().decode().strip(), "")
        return body, [tuple(line.split(": ", 1)) for line in lines]

    def serve(self):
        self.turn += 1
        fields = [(name.lower(), value) for name, value in self.headers.items()]
        port = self.client_address[1]
        seen = Seen(self.command, self.path, fields, *self.read_body(), port, self.turn)
        self.server.seen.append(seen)
        self.server.answer(self, seen)

    def reply(self, status=200, body=b"", fields=()):
        self.send_response(status)
        for name, value in [*fields, ("content-length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def hang_up(self):
        self.close_connection = True

    def stall(self):
        """Says nothing until the peer leaves."""
        self.hang_up()
        try:
            self.rfile.read()
        except ConnectionError:
            pass


class Application(ThreadingHTTPServer):
    """Keeps each request in `seen`, and has `answer(handler, seen)` respond to it."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen = []
        self.answer = lambda handler, seen: handler.reply(200, seen.body)
        self.url = f"http://127.0.0.1:{self.server_port}"


@contextmanager
def running_application():
    with Application() as application:
        thread = threading.Thread(target=application.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield application
        finally:
            application.shutdown()
            thread.join()
