"""The machine's policy, through a client that is linked to look for it in the test's folder."""

import base64
import json
import os
import random

import pytest
from certificates import bundle, revoke
from harness import BUILD, HELLO, ORIGIN, Authority, Result, free_port, json_lines, program, run
from middleboxes import stamping
from nesting import assert_served, inside, keys_of, peeler, server_with
from origins import gateway
from refusals import assert_exit, assert_logged, assert_refused

CLIENT = BUILD / "tests" / "policy-client"
URL = f"https://{ORIGIN}/hello.txt"
AES128, AES256 = "TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384"
CHACHA = "TLS_CHACHA20_POLY1305_SHA256"


def write_rules(path, rules):
    """One key a line, after the version."""
    lines = [f"{key}: {json.dumps(value, default=str)}\n" for key, value in rules.items()]
    path.write_text("version: 1\n" + "".join(lines))
    return path


class Machine:
    def __init__(self, world):
        self.world = world
        self.path = world.folder / "hopseal" / "policy.yaml"
        self.path.parent.mkdir()
        self.env = {**os.environ, "HOPSEAL_TEST_POLICY": str(self.path)}

    def rule(self, rules):
        write_rules(self.path, rules)

    def further(self, rules):
        return ["--policy", write_rules(self.world.file("further.yaml"), rules)]

    def run(self, *arguments, env=None):
        report = self.world.file("report.json")
        done = run(CLIENT, *arguments, "--report", report, env={**self.env, **(env or {})})
        return Result(done.returncode, done.stdout, done.stderr.decode(), json_lines(report))

    def fetch(self, via, *arguments, url=URL, env=None):
        return self.run(*self.world.trust(), "--via", via, *arguments, url, env=env)

    def assert_refused(self, result, check, key, line=2):
        assert_refused(result, check)
        citation = f"(policy rule {key} at {self.path}:{line})"
        assert citation in result.err
        assert citation in result.error["message"]


@pytest.fixture
def machine(world):
    return Machine(world)


def test_the_shipped_client_ignores_the_tests_variable(world, machine):
    machine.rule({"require": "waf.test"})
    server = world.server()
    machine.assert_refused(machine.fetch(server), "path", "require")
    assert_served(world.fetch(server, env=machine.env))
    assert b"HOPSEAL_TEST_POLICY" not in program("client").read_bytes()


def test_an_absent_policy_is_none_and_a_broken_one_stops_the_client(world, machine):
    server = world.server()

    def assert_stopped(words):
        for command in ([], ["policy"], ["proxy", "--listen", free_port()]):
            result = machine.run(*command, *world.trust(), "--via", server, URL)
            assert (result.code, result.out) == (2, b"")
            assert str(machine.path) in result.err
            assert words in result.err

    assert_served(machine.fetch(server))
    for text, words in [
        ("witnes: true\n", 'did you mean "witness"'),
        ("", "it is empty"),
        ("version: 2\n", "needs a newer"),
        ("require: [a\n", "policy.yaml:"),
        ("origins: [{names: other.test, verdicts: [plain]}]\n", "audited"),
        ("programs: [{path: curl}]\n", "absolute"),
    ]:
        machine.path.write_text(text)
        assert_stopped(words)
    machine.path.unlink()
    machine.path.symlink_to("nowhere")
    assert_stopped("No such file")
    machine.path.unlink()
    machine.path.parent.rmdir()
    assert_served(machine.fetch(server))
    machine.path.parent.symlink_to("nowhere")
    assert_stopped("No such file")


def test_versions_and_suites_hold_on_every_segment(world, machine):
    machine.rule({"tlsv1.3": True, "tls13-ciphers": [AES256, CHACHA]})
    server = world.server()
    result = machine.fetch(server, "--tlsv1.2", "--tls13-ciphers", f"{AES128}:{CHACHA}")
    assert_served(result)
    assert result.report["segments"][0]["cipher"] == CHACHA
    machine.assert_refused(machine.fetch(server, "--tls-max", "1.2"), "config", "tlsv1.3")
    old = {"max": "1.2"}
    machine.assert_refused(machine.fetch(world.server(tls=old)), "tls", "tlsv1.3")
    machine.assert_refused(
        machine.fetch(world.middlebox(server, next_tls=old)), "segment-policy", "tlsv1.3"
    )
    weak = world.middlebox(server, next_tls={"ciphers": [AES128]})
    machine.assert_refused(machine.fetch(weak), "segment-policy", "tls13-ciphers", 3)


def test_a_users_anchors_narrow_the_policys_and_never_widen_them(world, machine, stranger):
    machine.rule({"cacert": world.ca.pem, "middlebox-ca": world.ca.pem})
    honest, impostor = world.server(), world.server(cert=stranger.server())
    assert_served(machine.run("--via", world.middlebox(honest), URL))
    assert_refused(
        machine.run("--via", honest, "--cacert", stranger.pem, URL), "origin-certificate"
    )
    for arguments, env in [
        (["--cacert", stranger.pem], None),
        (["--config", world.write_config({"cacert": stranger.pem})], None),
        (machine.further({"cacert": stranger.pem}), None),
        ([], {"SSL_CERT_FILE": str(stranger.pem), "SSL_CERT_DIR": str(stranger.pem.parent)}),
    ]:
        result = machine.run("--via", impostor, *arguments, URL, env=env)
        machine.assert_refused(result, "origin-certificate", "cacert")
    rogue = world.middlebox(honest, cert=stranger.middlebox())
    result = machine.fetch(rogue, "--middlebox-ca", stranger.pem)
    machine.assert_refused(result, "middlebox-certificate", "middlebox-ca", 3)


def test_an_endorsement_does_not_widen_the_middlebox_anchors(world, machine, stranger):
    cdn = stranger.middlebox("cdn.test")
    front = world.middlebox(world.server(endorse=[cdn.pem]), cert=cdn)
    assert_served(machine.fetch(front))
    machine.rule({"middlebox-ca": world.ca.pem})
    machine.assert_refused(machine.fetch(front), "middlebox-certificate", "middlebox-ca")


def test_revocation(world, machine):
    authority = Authority(world.folder / "own", "Own CA")
    good, revoked = authority.server(), authority.server(ORIGIN, "revoked.test")
    machine.rule({"crlfile": revoke(authority, revoked.pem)})
    server, own = world.server(cert=good), ["--cacert", authority.pem]
    assert_served(machine.fetch(server, *own))
    machine.assert_refused(
        machine.fetch(world.server(cert=revoked), *own), "origin-certificate", "crlfile"
    )
    machine.rule({"cert-status": True})
    result = machine.fetch(server, *own, "--no-cert-status")
    machine.assert_refused(result, "origin-certificate", "cert-status")


def pin_of(result):
    digest = result.report["path"][-1]["spki_sha256"]
    return "sha256//" + base64.b64encode(bytes.fromhex(digest)).decode()


def test_pins(world, machine):
    honest, impostor = world.server(), world.server(cert=world.ca.server(key_type="p384"))
    pin, forged = pin_of(machine.fetch(honest)), pin_of(machine.fetch(impostor))
    machine.rule({"pinnedpubkey": pin})
    assert_served(machine.fetch(honest))
    machine.assert_refused(machine.fetch(impostor, "--pinnedpubkey", forged), "pin", "pinnedpubkey")
    assert_refused(machine.fetch(honest, "--pinnedpubkey", forged), "pin")


def test_known_origins_change_only_by_the_policys_second_path(world, machine):
    known = machine.path.with_name("known")
    port = free_port()
    apart = f"127.0.0.2:{port}"
    listen = {"listen": [f"127.0.0.1:{port}", apart]}
    old, new = world.server(), world.server(port, listen, cert=world.ca.server(key_type="p384"))
    machine.rule({"known-origins": "known"})
    assert_served(machine.fetch(old))
    before = known.read_text()
    for arguments in [
        ["--known-origins", known, "--accept-changes"],
        ["--known-origins", known, "--remember", "path"],
        ["--second-path", new],
        machine.further({"known-origins": known, "second-path": new}),
    ]:
        machine.assert_refused(machine.fetch(new, *arguments), "known-origin", "known-origins")

    machine.rule({"known-origins": "known", "second-path": old})
    machine.assert_refused(machine.fetch(new), "second-path", "second-path", 3)
    machine.assert_refused(machine.fetch(new, "--second-path", new), "config", "second-path", 3)
    machine.rule({"known-origins": "known", "second-path": new})
    for via in (new, f"[::ffff:127.0.0.1]:{port}", world.middlebox(new, mode="passthrough")):
        result = machine.fetch(via)
        machine.assert_refused(result, "known-origin", "known-origins")
        assert "the same route" in result.err
    assert known.read_text() == before
    for route in (
        {"second-path": apart},
        {"second-path": new, "second-path-interface": "127.0.0.7"},
    ):
        known.write_text(before)
        machine.rule({"known-origins": "known", **route})
        assert_served(machine.fetch(new))
        assert known.read_text() != before


def test_another_port_is_no_first_use(world, machine):
    known = machine.path.with_name("known")
    old, new = world.server(), world.server(cert=world.ca.server(key_type="p384"))
    machine.rule({"known-origins": "known"})
    assert_served(machine.fetch(old))
    before, url = known.read_text(), f"https://{ORIGIN}:8443/hello.txt"
    machine.assert_refused(machine.fetch(new, url=url), "known-origin", "known-origins")
    assert_served(machine.fetch(old, url=url))
    assert known.read_text() == before
    known.write_text(f"{before}{ORIGIN}:8443 audited {pin_of(world.fetch(new))}\n")
    assert_served(machine.fetch(new, url=url))


def test_nothing_is_learned_from_a_refused_connection(world, machine, stranger):
    known, own = machine.path.with_name("known"), world.file("own")
    layered = server_with(world, [keys_of(stranger.server())])

    def fetch(ca):
        config = world.write_config({"layers": [{"ca": ca.pem}]})
        return machine.fetch(layered, "--config", config, "--known-origins", own)

    machine.rule({"known-origins": "known"})
    assert_refused(fetch(world.ca), "origin-certificate")
    assert (known.exists(), own.exists()) == (False, False)
    assert_served(fetch(stranger))
    assert known.read_text() == own.read_text()
    known.unlink()
    impostor = world.server(cert=world.ca.server(key_type="p384"))
    assert_refused(machine.fetch(impostor, "--known-origins", own), "known-origin")
    assert not known.exists()


def test_a_part_is_continued_only_under_a_verdict_that_the_policy_allows(world, machine):
    server, out, body = world.server(), world.file("out"), bytes(range(256)) * 4000
    (world.www / "file").write_bytes(body)
    arguments = ["-C-", "-o", out, *world.trust(), "--via", server, f"https://{ORIGIN}/file"]
    machine.rule({"origins": [{"names": ORIGIN, "verdicts": ["audited"]}]})
    for verdict, status in (("audited", 206), ("plain", 200)):
        cut = run("prlimit", "--fsize=200000", program("client"), *arguments)
        assert cut.returncode == 23 and b"File too large" in cut.stderr
        note = out.with_name(f"{out.name}.part.resume")
        note.write_text(note.read_text().replace("audited", verdict))
        result = machine.run(*arguments)
        assert (result.code, result.reports[-1]["status"]) == (0, status)
        assert out.read_bytes() == body


def test_a_user_cannot_steer_the_policys_second_path(world, machine):
    server = world.server()
    world.server(server.port, top={"listen": f"127.0.0.2:{server.port}"})
    arguments = [world.middlebox(server), f"--resolve={server}:127.0.0.2"]
    assert_refused(machine.fetch(*arguments, "--second-path", server), "second-path")
    machine.rule({"second-path": server})
    assert_served(machine.fetch(*arguments))


def test_verdicts(world, machine):
    stock = world.nginx()
    gateway = world.middlebox(stock, allow=["gateway"])
    machine.rule({"verdicts": ["audited", "partial"]})
    machine.assert_refused(machine.fetch(stock, "--no-require-audit"), "verdict", "verdicts")
    assert_served(machine.fetch(gateway, "--allow-partial"), "partial")
    assert_refused(machine.fetch(gateway), "verdict")
    machine.rule({"allow-partial": False})
    assert_served(machine.fetch(stock), "plain")
    loosening = machine.further({"allow-partial": True})
    result = machine.fetch(gateway, "--allow-partial", *loosening)
    machine.assert_refused(result, "verdict", "allow-partial")


def test_no_responder_may_leave_out_a_required_middlebox(world, machine):
    machine.rule({"require": "waf.test"})
    block = {"block": {"path": "/admin", "status": 403}}
    waf = world.middlebox(world.server())
    edge = world.middlebox(waf, "edge.test", ["respond"], filters=[block])
    assert_served(machine.fetch(edge, "--require", "edge.test"))
    machine.assert_refused(
        machine.fetch(edge, url=f"https://{ORIGIN}/admin"), "record-source", "require"
    )


def test_read_only_reaches_the_records(world, machine):
    waf = stamping(world, world.server())
    assert machine.fetch(waf).report["modifications"]
    machine.rule({"read-only": True})
    machine.assert_refused(machine.fetch(waf, "--no-read-only"), "read-only", "read-only")
    machine.assert_refused(machine.fetch(world.nginx()), "verdict", "read-only")


def test_each_spelling_of_an_origin_and_a_redirect_meet_its_rules(world, machine):
    machine.rule({"origins": [{"names": ["Origin.Test."], "require": "waf.test"}]})
    server = world.server()
    for host in ("ORIGIN.test", "origin.test.", "origin.test:8443"):
        result = machine.fetch(server, url=f"https://{host}/hello.txt")
        machine.assert_refused(result, "path", "require")
    target = f"https://{ORIGIN}:{server.port}/hello.txt"
    other = world.nginx(f"return 302 {target};", cert=world.ca.server("other.test"))
    routes = [f"--resolve={ORIGIN}:{server.port}:127.0.0.1"]
    routes += [f"--resolve=other.test:{other.port}:127.0.0.1"]
    result = machine.run(*world.trust(), *routes, "-L", f"https://other.test:{other.port}/")
    machine.assert_refused(result, "path", "require")


@pytest.mark.parametrize("command", ["proxy", "socks", "forward"])
def test_the_listening_commands_obey(world, machine, command):
    machine.rule({"tlsv1.3": True, "require": "waf.test"})
    server, port = world.server(), free_port()
    arguments = [command, "--listen", port, *world.trust(), "--via", server, ORIGIN]
    arguments += ["--to", server] if command == "forward" else []
    result = machine.run(*arguments, "--tls-max", "1.2")
    assert result.code == 2
    assert f"tlsv1.3 at {machine.path}:2" in result.err
    local = world.start(port, CLIENT, *arguments, "--report", "-", env=machine.env)
    route = ["--socks5", local, server] if command == "socks" else [local]
    run("curl", "-s", "-m", "20", *route)
    assert f"require at {machine.path}:3" in local.reports()[0]["error"]["message"]
    assert_logged(local, "path")


def test_layers_are_counted_and_held_to_the_rules(world, machine, stranger):
    def config(layer):
        return ["--config", world.write_config({"layers": [layer]})]

    machine.rule({"min-layers": 2, "cacert": world.ca.pem, "tls13-ciphers": [AES128, AES256]})
    server = server_with(world, [{}])
    machine.assert_refused(machine.fetch(server), "config", "min-layers")
    assert_served(machine.fetch(server, *config({"tls": {"ciphers": [CHACHA, AES256]}})))
    result = machine.fetch(server, *config({"tls": {"ciphers": [CHACHA]}}))
    machine.assert_refused(result, "config", "tls13-ciphers", 4)

    foreign = server_with(world, [keys_of(stranger.server())])
    own_ca = config({"ca": stranger.pem})
    machine.assert_refused(machine.fetch(foreign, *own_ca), "origin-certificate", "cacert", 3)
    machine.rule({"layer-ca": stranger.pem, "cacert": world.ca.pem})
    assert_served(machine.fetch(foreign, *config({})))
    machine.assert_refused(machine.fetch(server, *config({})), "origin-certificate", "layer-ca")
    machine.assert_refused(
        machine.fetch(server, *config({"ca": world.ca.pem})), "origin-certificate", "layer-ca"
    )


def test_the_policy_supplies_layers(world, machine, stranger):
    server = server_with(world, [keys_of(stranger.server())])
    dmz = peeler(world, "dmz.test", [inside(world, "dmz.test", server)])
    layers = [{"name": "dmz.test"}, {"ca": stranger.pem}]
    machine.rule({"layers": layers, "min-layers": 3, "cacert": world.ca.pem})
    result = machine.fetch(dmz, *machine.further({"layers": []}))
    assert_served(result)
    assert [layer["name"] for layer in result.report["layers"]] == ["dmz.test", ORIGIN]


def test_key_logs_can_be_forbidden(world, machine):
    server, log = world.server(), world.file("keys")
    env = {"SSLKEYLOGFILE": str(log)}
    machine.rule({"allow-key-log": False})
    machine.assert_refused(machine.fetch(server, env=env), "config", "allow-key-log")
    assert log.read_text() == ""
    assert_served(machine.fetch(server))


def test_the_command_prints_what_applies_and_whence(world, machine):
    link = world.folder / "tool"
    link.symlink_to("/bin/sh")
    machine.path.write_text(
        "tlsv1.3: true\n"
        "verdicts: [audited]\n"
        "origins:\n"
        "  - {names: origin.test, curves: P-384}\n"
        "  - {names: '*.test', curves: X25519, require: waf.test}\n"
        "programs:\n"
        f"  - {{path: {link}, tlsv1.3: false}}\n"
    )
    further = machine.further({"witness": True})

    def rules(*arguments):
        result = machine.run("policy", *arguments)
        assert result.code == 0, result.err
        return [line.strip() for line in result.out.decode().splitlines() if line[0] == " "]

    assert rules(*further, URL) == [
        f"tlsv1.3: true  # {machine.path}:1",
        f"curves: P-384  # {machine.path}:4",
        f"verdicts: audited  # {machine.path}:2",
        f"require: waf.test  # {machine.path}:5",
        f"witness: true  # {further[1]}:2",
    ]
    assert (
        rules("--program", "/bin/sh", "other.example")[0] == f"tlsv1.3: false  # {machine.path}:7"
    )
    listed = machine.run("policy", URL).out
    result = machine.run("policy", "--tls-max", "1.2", URL)
    assert_exit(result, 2, "policy rule tlsv1.3", out=listed)
    assert_exit(machine.run("--program", "/bin/sh", URL), 2, "--program is not an option")


def test_no_flags_or_files_accept_what_the_machine_refuses(world, machine, stranger):
    """Each route is listed with the rules that it breaks."""
    strict = {
        "tlsv1.3": True,
        "require-audit": True,
        "allow-partial": False,
        "require": ["waf.test"],
        "cacert": world.ca.pem,
        "middlebox-ca": world.ca.pem,
    }
    checks = {
        "tlsv1.3": "segment-policy",
        "require-audit": "verdict",
        "allow-partial": "verdict",
        "require": "path",
        "cacert": "origin-certificate",
        "middlebox-ca": "middlebox-certificate",
    }
    both = bundle(world, world.ca, stranger)
    lax = {"tlsv1.2": True, "require-audit": False, "allow-partial": True, "require": []}
    lax |= {"cacert": both, "middlebox-ca": both}
    server, stock = world.server(), world.nginx()
    routes = [
        (world.middlebox(server), set()),
        (server, {"require"}),
        (stock, {"require", "require-audit"}),
        (world.middlebox(stock, allow=["gateway"]), {"allow-partial"}),
        (world.middlebox(server, next_tls={"max": "1.2"}), {"tlsv1.3"}),
        (world.middlebox(server, cert=stranger.middlebox()), {"middlebox-ca"}),
        (world.middlebox(world.server(cert=stranger.server()), origin_ca=both), {"cacert"}),
    ]
    draw = random.Random(7)

    def some(rules):
        return {key: value for key, value in rules.items() if draw.random() < 0.4}

    outcomes = set()
    for via, broken in routes * 6:
        stated = some(strict)
        machine.rule(draw.choice([stated, {"origins": [{"names": "*.test", **stated}]}]))
        arguments = ["--cacert", both, "--middlebox-ca", both, "--allow-partial"]
        arguments += draw.sample(["--tlsv1.2", "--no-require-audit", "--no-witness"], 2)
        arguments += ["--config", world.write_config(some(lax)), *machine.further(some(lax))]
        result = machine.run("--via", via, *arguments, URL, env={"SSL_CERT_FILE": str(both)})
        refused = bool(broken & stated.keys())
        assert result.out == (b"" if refused else HELLO), (stated, arguments, result.err)
        assert (f" at {machine.path}:" in result.err) == refused
        if refused:
            assert result.error["check"] in {checks[key] for key in broken & stated.keys()}
        outcomes.add(refused)
    assert outcomes == {False, True}


def test_parts_that_must_be_sealed(world, machine):
    cookie, body = "request-header:cookie", "request-body"
    sealed, bare = world.server(seal=[cookie]), world.server()
    machine.rule({"require-sealed": ["Request-Header:Cookie"]})
    assert_served(machine.fetch(sealed))
    assert (
        f"require-sealed: {cookie}  # {machine.path}:2" in machine.run("policy", URL).out.decode()
    )
    machine.assert_refused(machine.fetch(bare), "path", "require-sealed")
    machine.assert_refused(
        machine.fetch(sealed, "--second-path", bare), "second-path", "require-sealed"
    )
    stock = world.nginx()
    for entry in (stock, gateway(world, stock)):
        result = machine.fetch(entry, "--allow-partial")
        machine.assert_refused(result, "verdict", "require-sealed")
    assert not [line for line in bare.log() if line.get("method")]

    # Each refusal cites the one who asked for the part.
    result = machine.fetch(sealed, "--require-sealed", body)
    assert_refused(result, "path", body)
    assert "policy rule" not in result.err
    further = machine.further({"require-sealed": body})
    assert_refused(machine.fetch(sealed, *further), "path", body, f"{further[1]}:2")

    machine.rule({"require-sealed": cookie, "origins": [{"names": ORIGIN, "require-sealed": []}]})
    assert_served(machine.fetch(stock), "plain")


def test_parts_that_no_site_could_seal(machine):
    many = [f"request-header:x-{number}" for number in range(33)]
    for parts, words in [("cookie", "the forms are"), (many, "at most 32"), (True, "cannot be")]:
        machine.rule({"require-sealed": parts})
        assert_exit(machine.run(URL), 2, f"{machine.path}:2", words)
    machine.rule({"require-sealed": many[:32]})
    assert machine.run("policy", "--require-sealed", many[0], URL).code == 0
    result = machine.fetch("127.0.0.1:1", "--require-sealed", many[32])
    assert_exit(result, 2, "more than 32 parts", f"require-sealed at {machine.path}:2")
