"""Paths whose middleboxes have next-pool."""

import json
import os
import subprocess
from contextlib import contextmanager

from harness import HELLO, ORIGIN, free_port, wait_until
from stock_proxies import HAPROXY_TCP

ALPN = "hopseal-pool/1"


def shared(result):
    """For each segment of a fetch that went well, whether it was pooled."""
    assert (result.code, result.out) == (0, HELLO), result.err
    return [segment.get("shared", False) for segment in result.report["segments"]]


def warm(world, via, *expected, options=()):
    """Fetches until the segments are pooled as `expected`, and returns that fetch."""

    def attempt():
        result = world.fetch(via, "/hello.txt", *options)
        return shared(result) == list(expected) and result

    return wait_until(attempt, f"the segments to be {expected}")


def pooling(world, next_hop, **keys):
    return world.middlebox(next_hop, next_pool=True, **keys)


def load_command(world, via, *options, path="/hello.txt"):
    command = [world.build / "bench" / "bench-load", "--connect", via, "--ca", world.ca.pem]
    return list(map(str, [*command, "--path", path, "--body", world.www / path[1:], *options]))


@contextmanager
def held(world, via, count, *options, path="/hello.txt"):
    """Keeps that many channels open. `options` are those of bench-load, in place of one request."""
    options = options or ("--requests", count, "--per-connection", 1, "--hold")
    command = load_command(world, via, "--connections", count, *options, path=path)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        yield json.loads(holder.stdout.readline())


def by_protocol(world, usual, pooled, splits_with=None):
    """HAProxy, which sends pooled connections elsewhere than the rest. With a certificate, it opens
    their TLS on the way."""
    port, config = free_port(), world.file("haproxy.cfg")
    splitter = ""
    if splits_with:
        inner, both = free_port(), world.file("splitter.pem")
        both.write_bytes(splits_with.pem.read_bytes() + splits_with.key.read_bytes())
        tls = f"alpn {ALPN} ciphersuites TLS_AES_256_GCM_SHA384"
        splitter = f"""listen splitter
            bind 127.0.0.1:{inner} ssl crt {both} {tls}
            server next {pooled} ssl verify none sni str({ORIGIN}) {tls}"""
        pooled = f"127.0.0.1:{inner}"
    config.write_text(f"""
        {HAPROXY_TCP}
        {splitter}
        listen front
            bind 127.0.0.1:{port}
            tcp-request inspect-delay 10s
            tcp-request content accept if {{ req.ssl_hello_type 1 }}
            use-server pooled if {{ req.ssl_alpn {ALPN} }}
            server usual {usual}
            server pooled {pooled} weight 0\n""")
    curves = world.file("openssl.cnf")  # for the splitter to match its neighbours' group
    curves.write_text(
        "openssl_conf=a\n[a]\nssl_conf=b\n[b]\nsystem_default=c\n[c]\nGroups=X25519\n"
    )
    environment = {**os.environ, "OPENSSL_CONF": str(curves)}
    return world.start(port, "haproxy", "-db", "-f", config, env=environment)
