"""What the released programs stored, and what was written for them, opens in the new ones."""

import os
import random
import re
import resource
import shutil

import pytest
from harness import BUILD, HELLO, ORIGIN, Cert, free_port, json_lines, program, run
from release import succeed
from release_compare import with_each
from release_inventory import first_column, found, text_of
from release_samples import crl_of, pin_of
from tunnelling import Target, converse, echo


def cert_command(build, *arguments):
    return succeed(program("middlebox", build), "cert", *arguments)


def as_client(cert):
    return ["--cert", cert.pem, "--key", cert.key]


def assert_shown_alike(released, path):
    """`cert show` still prints every line that it did."""
    old, new = (cert_command(build, "show", path).splitlines() for build in (released, BUILD))
    assert old and set(old) <= set(new)


# ---- Certificates and lists ----


@pytest.mark.parametrize("key_type", ["p256", "p384", "ed25519", "rsa"])
def test_certificates_and_their_grant(old_world, released, key_type):
    world, typed = old_world, ["--key-type", key_type]
    documented = first_column(released, "certificates.md", "Permission")
    permissions = [permission.replace("NAME", "via") for permission in documented]
    below = world.ca.issue("ca", "Intermediate CA", *typed)

    def issue(*arguments):
        cert = Cert(world.file("cert"))
        cert_command(released, *arguments, *typed, "--ca", below.prefix, "--out", cert.prefix)
        assert_shown_alike(released, cert.pem)
        return cert

    grant = ["--for", "*.test", "--service", "firewall", "--url", "https://waf.test/about"]
    grant += [word for permission in permissions for word in ("--allow", permission)]
    server = world.server(cert=issue("server", ORIGIN), client_ca=world.ca.pem)
    redact = {"replace-body": {"in": "response", "find": "origin", "with": "place"}}
    waf = world.middlebox(server, cert=issue("middlebox", "waf.test", *grant), filters=[redact])
    result = world.fetch(waf, "/hello.txt", *as_client(issue("client", "Zoë")))
    assert (result.code, result.out) == (0, HELLO.replace(b"origin", b"place")), result.err
    client, middlebox, _ = server.reports()[0]["path"]
    assert (client["name"], client["trust"]) == ("Zoë", "anchor")
    for party in (middlebox, result.report["path"][1]):
        assert (party["trust"], party["service"]) == ("anchor", "firewall")
        assert party["permissions"] == permissions


def test_a_grant_still_binds(old_world):
    world = old_world
    elsewhere = world.ca.middlebox(origins=["other.test"])
    result = world.fetch(world.middlebox(world.server(), cert=elsewhere, names=["*"]))
    assert result.code != 0 and result.out == b""
    cert = world.ca.middlebox(allow=["response-header:via"])
    route = world.route("127.0.0.1:1", filters=[{"block": {"path": "/"}}])
    config = world.write_config({"listen": 1, "cert": cert.pem, "key": cert.key, "routes": [route]})
    done = run(program("middlebox"), "-c", config, "--check", text=True)
    assert done.returncode == 2 and "respond" in done.stderr


def test_a_crl_is_obeyed_and_continued(old_world, released):
    world, ca = old_world, old_world.ca
    alice, bob, carol = map(ca.client, ["alice", "bob", "carol"])
    stolen, rogue = ca.server(ORIGIN, "stolen.test"), ca.middlebox("rogue.test")
    for cert in (alice, stolen, rogue):
        crl = crl_of(ca, cert.pem, "--reason", "keyCompromise")
    assert_shown_alike(released, crl)

    def admitted():
        server = world.server(client_ca=ca.pem, crl=crl)
        return [world.fetch(server, "/hello.txt", *as_client(c)).code for c in (alice, bob, carol)]

    def entries():
        text = succeed("openssl", "crl", "-in", crl, "-noout", "-text")
        number = int(found(r"CRL Number: *\n *(\d+)", text)[0])
        return number, set(found(r"Serial Number: .*\n.*Revocation Date: .*(?:\n {8,}.*)*", text))

    assert admitted() == [120, 0, 0]
    server = world.server()
    vias = [server, world.server(cert=stolen), world.middlebox(server, cert=rogue)]
    assert [world.fetch(via, "/hello.txt", "--crlfile", crl).code for via in vias] == [0, 60, 120]

    number, before = entries()
    ca.build = BUILD
    crl_of(ca, bob.pem)
    assert entries()[0] == number + 1 and entries()[1] > before
    assert admitted() == [120, 120, 0]


# ---- The release's own configuration files ----

# The examples whose pages give no commands for their certificates.
CERTIFICATES = {
    "conf/demo": """
        hopseal-middlebox cert ca Demo --out ca
        hopseal-middlebox cert server origin.test --ca ca --out origin
        hopseal-middlebox cert middlebox scanner.test --ca ca --out scanner --for '*'
        hopseal-middlebox cert middlebox waf.test --ca ca --out waf --for origin.test \\
            --allow response-header:x-frame-options""",
    "packaging/etc": """
        hopseal-middlebox cert ca Example --out ca
        hopseal-middlebox cert server www.example.com --ca ca --out server
        hopseal-middlebox cert middlebox waf.example.com --ca ca --out middlebox --for '*'""",
}


def install(world, released, example):
    """Copies an example's files, and makes its certificates with the released program."""
    folder = world.file("example")
    shutil.copytree(released / "source" / example, folder)
    shutil.copytree(world.www, folder / "www")
    pages = text_of(released, "docs/adoption.md") + text_of(released, "docs/layers.md")
    commands = CERTIFICATES.get(example) or found(rf"(?s){example}\).*?```sh\n(.*?)```", pages)[0]
    environment = os.environ | {"PATH": f"{released / 'bin'}:{os.environ['PATH']}"}
    succeed("sh", "-ec", commands, cwd=folder, env=environment)
    return folder


def daemon_for(path):
    return program("server" if path.stem == "server" else "middlebox")


def start(world, path, old="", new=""):
    """Runs the file on a free port of loopback, with one address in it replaced."""
    port, text = free_port(), path.read_text()
    assert old in text
    text = re.sub(r"(?m)^listen: .*", f"listen: 127.0.0.1:{port}", text)
    path.write_text(text.replace(old, str(new)))
    return world.start(port, daemon_for(path), "-c", path)


def test_every_configuration_file_of_the_release(world, released):
    source = released / "source"
    for example in [*source.glob("conf/*"), source / "packaging/etc"]:
        files = list(install(world, released, str(example.relative_to(source))).glob("*.yaml"))
        assert files
        for path in files:
            if path.stem == "client":
                succeed(program("client"), "policy", "--config", path, "https://db.example.com/")
            else:
                succeed(daemon_for(path), "-c", path, "--check")


def test_the_releases_demo_still_serves(world, released):
    folder = install(world, released, "conf/demo")
    server = start(world, folder / "server.yaml")
    waf = start(world, folder / "waf.yaml", "127.0.0.1:9443", server)
    scanner = start(world, folder / "scanner.yaml", "127.0.0.1:8444", waf)
    trust = ["--cacert", folder / "ca.pem", "--middlebox-ca", folder / "ca.pem"]
    result = world.fetch(scanner, "/hello.txt", "-i", *trust)
    assert result.out.endswith(HELLO) and b"x-frame-options: DENY" in result.out
    assert [each["name"] for each in result.report["path"]] == ["scanner.test", "waf.test", ORIGIN]
    assert world.fetch(server, "/hello.txt", *trust).code == 120


def test_the_releases_layers_still_carry_a_tunnel(world, released):
    folder, port = install(world, released, "conf/layers"), free_port()
    with Target(echo) as database:
        server = start(world, folder / "server.yaml", "127.0.0.1:5432", database)
        dmz = start(world, folder / "middlebox.yaml", "10.0.0.5:9443", server)
        command = [program("client"), "forward", "--config", folder / "client.yaml", "--via", dmz]
        command += ["--listen", port, "--to", database, "--report", "-", "https://db.example.com/"]
        forward = world.start(port, *command)
        assert converse(forward) == b"ping"
    layers = [(layer["name"], layer["library"]) for layer in forward.reports()[0]["layers"]]
    assert layers == [("dmz.example.com", "openssl"), ("db.example.com", "gnutls")]


def test_the_policy_in_the_releases_manual_still_binds(old_world, released):
    world, policy = old_world, old_world.folder / "policy.yaml"
    policy.write_text(found(r"(?s)```yaml\n(.*?)```", text_of(released, "docs/policy.md"))[0])
    for name in ("corp-ca.pem", "middlebox-ca.pem"):
        shutil.copy(world.ca.pem, world.folder / name)
    names = ["app.corp.example", "legacy.corp.example"]
    cert = world.ca.middlebox("waf.corp.example", origins=names)
    server = world.server(names=names)
    waf = world.middlebox(server, cert=cert, names=names)
    old_tls = world.middlebox(server, cert=cert, names=names, next_tls={"max": "1.2"})

    def statuses(name):
        words = ["--policy", policy, f"https://{name}/hello.txt"]
        return [world.client("--via", via, *words).code for via in (waf, server, old_tls)]

    assert [statuses(name) for name in names] == [[0, 120, 121], [0, 120, 0]]


# ---- What the client and the daemons write ----


def test_known_origins(old_world, released):
    world, known = old_world, old_world.folder / "known"
    server, other_key = world.server(), world.ca.server(key_type="p384")
    waf = world.middlebox(server)
    stock = world.nginx(cert=world.ca.server("stock.test"))

    def fetch(via, *arguments, **options):
        return world.fetch(via, "/hello.txt", "--known-origins", known, *arguments, **options)

    world.build = released
    assert fetch(waf).out == fetch(stock, origin="stock.test").out == HELLO
    stored = known.read_text()

    world.build = BUILD
    assert fetch(waf).out == fetch(stock, origin="stock.test").out == HELLO
    impostor = world.middlebox(world.server(cert=other_key))
    twin = world.middlebox(server, cert=world.ca.middlebox(key_type="p384"))
    for changed in (server, impostor, twin):
        result = fetch(changed)
        assert (result.code, result.out, result.error["check"]) == (90, b"", "known-origin")
    assert known.read_text() == stored

    # Rewriting the file for one origin keeps what it knew of the other.
    assert fetch(impostor, "--accept-changes").out == HELLO
    assert pin_of(other_key) in known.read_text()
    fake = world.nginx(cert=world.ca.server("stock.test", key_type="p384"))
    assert [fetch(via, origin="stock.test").code for via in (fake, stock)] == [90, 0]


@pytest.mark.parametrize("changed", [False, True])
def test_a_partial_download(old_world, released, changed):
    world, kept = old_world, 100_000
    body = random.Random(1).randbytes(3 * kept)
    (world.www / "big").write_bytes(body)

    def full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (kept, kept))

    world.build = released
    assert world.fetch(world.server(), "/big", "-o", "out", preexec_fn=full_disk).code == 23
    assert (world.folder / "out.part").read_bytes() == body[:kept]
    if changed:
        (world.www / "big").write_bytes(body := body[::-1] + b"more")

    # The new server has to know the validator that the old one gave, too.
    world.build = BUILD
    result = world.fetch(world.server(), "/big", "-C", "-", "-o", "out", "--require-audit")
    assert result.code == 0, result.err
    expected = (200, len(body)) if changed else (206, len(body) - kept)
    assert (result.report["status"], result.report["bytes"]) == expected
    assert (world.folder / "out").read_bytes() == body
    assert not list(world.folder.glob("out.*"))


def test_reports_and_logs_are_continued(old_world, released):
    world = old_world
    files = report, server_log, waf_log = [world.file("lines") for _ in range(3)]

    def serve():
        server = world.server(top={"log": server_log})
        waf = world.middlebox(server, top={"log": waf_log})
        assert world.fetch(waf, "/hello.txt", "--report", report).out == HELLO
        assert (waf.stop(), server.stop()) == (0, 0)
        return [path.read_bytes() for path in files]

    for path, old, new in zip(files, *with_each(world, released, serve), strict=True):
        assert new.startswith(old)
        reports = [line for line in json_lines(path) if "verdict" in line]
        assert [(line["version"], line["verdict"]) for line in reports] == [(1, "audited")] * 2
