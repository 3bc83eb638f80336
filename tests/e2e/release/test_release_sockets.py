"""Programs written against the release's socket header, on old and new libraries and daemons."""

import json
import os

import pytest
from harness import BUILD, HELLO, ORIGIN, free_port, program, run
from release import succeed
from release_chains import build_of, orders
from release_inventory import found, header_constants, header_structures, text_of
from socket_daemon import Daemon
from socket_program import drain, fetch, get, put

LIBRARY = "libhopseal-socket.so"


def flags(build, *kinds):
    environment = os.environ | {"PKG_CONFIG_PATH": str(build / "lib" / "pkgconfig")}
    return succeed("pkg-config", *kinds, "hopseal-socket", env=environment).split()


def test_every_symbol_is_still_exported(released):
    def interface(build):
        library = build / "lib" / LIBRARY
        symbols = found(r"^\w+ (\w \S+)$", succeed("nm", "--dynamic", "--defined-only", library))
        return {*symbols, *found(r"SONAME +(\S+)", succeed("objdump", "-p", library))}

    assert interface(released) <= interface(BUILD)


def test_every_constant_and_layout_of_the_header_is_the_same(released, tmp_path):
    values = header_constants(released)
    for name, members in header_structures(released).items():
        values.append(f"sizeof(struct {name})")
        for member in members:
            values += [
                f"offsetof(struct {name}, {member})",
                f"sizeof((struct {name} *)0)->{member}",
            ]
    source = tmp_path / "values.c"
    source.write_text(
        "#include <hopseal/socket.h>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {\n"
        + "".join(f'printf("{value} is %ld\\n", (long)({value}));\n' for value in values)
        + "}\n"
    )

    def printed(build):
        succeed("cc", source, "-o", tmp_path / "values", *flags(build, "--cflags"))
        return succeed(tmp_path / "values").splitlines()

    old = printed(released)
    assert len(old) == len(values) and printed(BUILD) == old


@pytest.fixture(scope="module")
def examples(released, tmp_path_factory):
    """The release's examples, built against its header and linked with each library."""
    folder = tmp_path_factory.mktemp("examples")
    for age in ("old", "new"):
        link = ["-L", build_of(age, released) / "lib", "-lhopseal-socket"]
        for name in ("client", "server"):
            source, output = released / f"source/examples/{name}.c", folder / f"{name}-{age}"
            succeed("cc", source, "-o", output, *flags(released, "--cflags"), *link)
    return folder


@pytest.fixture(
    params=orders(2), ids=lambda order: "{}-library-{}-daemon".format(*order.split("-"))
)
def daemon(request, old_world, released):
    library, served_by = (build_of(age, released) for age in request.param.split("-"))
    with Daemon(old_world, client=program("client", served_by)) as daemon:
        daemon.linked["LD_LIBRARY_PATH"] = str(library / "lib")
        daemon.preloaded["LD_PRELOAD"] = str(library / "lib" / LIBRARY)
        yield daemon


def test_the_releases_examples_still_run(old_world, examples, daemon):
    world, cert = old_world, old_world.ca.server("127.0.0.1", ORIGIN)
    nginx = world.nginx(cert=cert)
    for linked in ("old", "new"):
        done = run(
            examples / f"client-{linked}", "127.0.0.1", nginx.port, "/hello.txt", env=daemon.linked
        )
        assert done.returncode == 0 and done.stdout.endswith(HELLO), done.stderr
        port = free_port()
        command = [examples / f"server-{linked}", port, cert.pem, cert.key]
        server = world.start(port, *command, env=daemon.linked)
        assert world.curl(server).out == f"hello from {ORIGIN}\n".encode()


def use_every_option(numbers, ca, chain, key, stock_port):
    """Runs under the library. Returns what it read, and the constants that it had no use for."""
    import socket
    import struct

    unused = set(numbers)

    def number(name):
        unused.discard(name)
        return numbers[name]

    def tls(**options):
        sock = socket.socket(socket.AF_INET, socket.SOCK_STREAM, number("IPPROTO_TLS"))
        for name, value in options.items():
            put(sock, number(name), value)
        return sock

    listener = tls(TLS_CERTIFICATE_CHAIN=chain, TLS_PRIVATE_KEY=key, TLS_ALPN="b,c")
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    client = tls(
        TLS_REMOTE_HOSTNAME="origin.test",
        TLS_TRUSTED_PEER_CERTIFICATES=ca,
        TLS_ALPN="a,b",
        TLS_SESSION_TTL=struct.pack("i", 60),
        TLS_DISABLE_CIPHER="TLS_AES_128_GCM_SHA256",
    )
    client.connect(listener.getsockname())
    accepted, _ = listener.accept()
    accepted.sendall(b"ping")
    texts = ["TLS_REMOTE_HOSTNAME", "TLS_ALPN", "TLS_PEER_IDENTITY", "TLS_PEER_CERTIFICATE_CHAIN"]
    read = {name: get(client, number(name)) for name in [*texts, "TLS_HOPSEAL_REPORT"]}
    read["TLS_SESSION_TTL"] = client.getsockopt(number("IPPROTO_TLS"), number("TLS_SESSION_TTL"))
    read["TLS_HOSTNAME"] = get(accepted, number("TLS_HOSTNAME"))
    accepted.close()
    read["bytes"] = drain(client).decode()

    upgraded = socket.create_connection(("127.0.0.1", stock_port))
    upgraded.setsockopt(socket.IPPROTO_TCP, number("TCP_UPGRADE_TLS"), b"origin.test")
    read["upgraded"] = fetch(upgraded)
    return read, sorted(unused)


def test_every_socket_option_still_works(old_world, released, daemon):
    header = text_of(released, "include/hopseal/socket.h")
    numbers = {name: int(value) for name, value in found(r"^#define (\w+) +(\d+)", header)}
    cert, nginx = old_world.ca.server(), old_world.nginx()
    read, unused = daemon.run(
        use_every_option, numbers, old_world.ca.pem, cert.pem, cert.key, nginx.port
    )
    assert unused == ["AF_HOSTNAME"]  # which the example client uses
    report = json.loads(read.pop("TLS_HOPSEAL_REPORT"))
    assert (report["verdict"], report["path"][0]["name"]) == ("plain", ORIGIN)
    assert report["segments"][0]["cipher"] == "TLS_AES_256_GCM_SHA384"
    assert read.pop("TLS_PEER_CERTIFICATE_CHAIN").startswith(cert.pem.read_text())
    assert read == {
        "TLS_REMOTE_HOSTNAME": ORIGIN,
        "TLS_HOSTNAME": ORIGIN,
        "TLS_PEER_IDENTITY": ORIGIN,
        "TLS_ALPN": "b",
        "TLS_SESSION_TTL": 60,
        "bytes": "ping",
        "upgraded": HELLO.decode(),
    }
