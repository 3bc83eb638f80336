"""An impostor whose certificate the client's anchors accept, against pins, known origins and a
second path."""

import json
import os
import random
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from certificates import pin, public_key
from harness import HELLO, ORIGIN, free_port, program, run
from refusals import assert_exit, assert_refused
from tap import Tap
from tls_records import records

FORGED = b"forged\n"


def impostor(world, key_type="p384", **keys):
    (root := world.file("forged")).mkdir()
    (root / "hello.txt").write_bytes(FORGED)
    return world.server(cert=world.ca.server(key_type=key_type), root=root, **keys)


def requests_to(server):
    return [line["method"] for line in server.log() if line.get("method")]


def test_the_authority_alone_lets_an_impostor_in(world):
    result = world.fetch(impostor(world), "/hello.txt", "--require-audit")
    assert (result.code, result.out, result.report["verdict"]) == (0, FORGED, "audited")


def test_a_pin_catches_it(world):
    real, fake = world.ca.server(), impostor(world)
    honest = (world.middlebox(world.server()), world.nginx())
    forms = [pin(real), f"{pin(world.ca.client('other'))};{pin(real)}"]
    for form in ("PEM", "DER"):
        (path := world.file("pin")).write_bytes(public_key(real, form))
        forms.append(path)
    for form in forms:
        for via in honest:
            assert world.fetch(via, "/hello.txt", "--pinnedpubkey", form).out == HELLO
        result = world.fetch(fake, "/hello.txt", "--pinnedpubkey", form)
        assert (result.code, result.out, result.error["check"]) == (90, b"", "pin")
        assert world.curl(honest[1], "/hello.txt", "--pinnedpubkey", form).out == HELLO
    fake.reports(len(forms))
    assert requests_to(fake) == []
    for bad, words in (
        ("sha256//short", "44 characters of base64"),
        (real.pem, "holds no public key"),
        ("missing", "missing: cannot read it"),
        (";".join([pin(real)] * 17), "more than 16 pins"),
    ):
        assert_exit(world.fetch(fake, "/hello.txt", "--pinnedpubkey", bad), 2, words)


def test_hearsay_satisfies_nothing(world):
    server = world.server()
    gateway = world.middlebox(world.nginx(), allow=["gateway"])
    known = world.folder / "known"

    def partial(*options):
        return world.fetch(gateway, "/hello.txt", "--allow-partial", *options)

    for cert in (world.ca.server(), world.ca.middlebox(allow=["gateway"])):
        assert_refused(partial("--pinnedpubkey", pin(cert)), "pin")
    for second in (server, gateway):
        assert_refused(partial("--second-path", second), "second-path")
    assert partial("--known-origins", known).code == 0 and not known.exists()
    world.fetch(server, "/hello.txt", "--known-origins", known)
    before = known.read_text()
    assert_refused(partial("--known-origins", known, "--accept-changes"), "known-origin")
    assert known.read_text() == before


@pytest.fixture
def known(world):
    return world.folder / "known"


@pytest.fixture
def fetch(world, known):
    return lambda via, *more: world.fetch(via, "/hello.txt", "--known-origins", known, *more)


def test_known_origins_catch_it(world, known, fetch):
    server, fake = world.server(), impostor(world)
    old, new = pin(world.ca.server()), pin(world.ca.server(key_type="p384"))
    assert fetch(server).out == fetch(server).out == HELLO
    assert known.read_text() == f"hopseal-known-origins 1\norigin.test:443 audited {old}\n"
    result = fetch(fake)
    assert (result.code, result.out, result.error["check"]) == (90, b"", "known-origin")
    assert f"was {old}, and is now {new}" in result.err and old in known.read_text()

    assert fetch(fake, "--remember", "path", "--accept-changes").code == 0
    assert old in known.read_text()
    result = fetch(fake, "--accept-changes")
    assert result.code == 0 and f"was {old}, and is now {new}" in result.err
    assert fetch(fake).code == 0
    assert_refused(fetch(server), "known-origin")


def test_a_changed_path_or_a_lower_verdict(world, fetch):
    server, nginx = world.server(), world.nginx()
    assert fetch(nginx).code == fetch(server).code == 0
    assert_refused(fetch(nginx), "known-origin", "the verdict was audited, and is now plain")
    waf = world.middlebox(server)
    assert_refused(fetch(waf), "known-origin", "the path was direct, and is now waf.test")
    assert fetch(waf, "--remember", "key").code == 0
    assert_refused(fetch(waf, "--second-path", server), "known-origin")
    assert fetch(waf, "--accept-changes").code == 0
    twin = world.middlebox(server, cert=world.ca.middlebox(key_type="p384"))
    assert_refused(fetch(twin), "known-origin", "waf.test's key was")


def test_the_file_as_people_save_it(world, known, fetch):
    server, key = world.server(), pin(world.ca.server())
    text = f"\ufeff# mine\r\nhopseal-known-origins  1\r\n\r\n ORIGIN.test\taudited {key} # note"
    known.write_bytes(text.encode())
    known.chmod(0o600)
    assert fetch(server).code == 0 and known.read_bytes() == text.encode()
    assert fetch(impostor(world), "--accept-changes").code == 0
    lines = known.read_bytes().decode().split("\r\n")
    assert lines[:3] == text.split("\r\n")[:3] and lines[3].endswith(" # note")
    assert key not in lines[3] and known.stat().st_mode & 0o777 == 0o600

    for bad, words in (
        ("hopseal-known-origins 2\n", "newer"),
        ("origin.test ssh-ed25519 AAAA\n", "not a file of known origins"),
        ("hopseal-known-origins 1\n\nother.test:443 audited sha256//x\n", "known:3:"),
        ("hopseal-known-origins 1\n" + f"origin.test:443 audited {key}\n" * 2, "twice"),
    ):
        known.write_text(bad)
        result = fetch(server, "--accept-changes")
        assert (result.code, result.out, known.read_text()) == (2, b"", bad)
        assert words in result.err


def test_the_file_never_grows_past_what_can_be_read(world, known, fetch):
    full = "hopseal-known-origins 1\n".ljust((16 << 20) - 1, "#") + "\n"
    known.write_text(full)
    result = fetch(world.server())
    assert (result.code, known.stat().st_size) == (2, len(full)) and "16 MiB" in result.err


def test_concurrent_and_killed_clients_lose_nothing(world, known):
    server = world.server()
    base = [program("client"), *world.trust(), "--via", server, "--known-origins", known, "-I"]

    def command(first):
        return [*map(str, base), *(f"https://{ORIGIN}:{port}/" for port in range(first, first + 8))]

    def killed(seed):
        with subprocess.Popen(command(1000 + 8 * seed), stdout=subprocess.PIPE) as client:
            client.stdout.read(1)
            time.sleep(random.Random(seed).random() / 50)
            client.kill()

    with ThreadPoolExecutor(8) as pool:
        victims = pool.map(killed, range(4))
        assert {done.returncode for done in pool.map(lambda n: run(*command(n)), (1, 9, 17))} == {0}
        list(victims)
    ports = [int(line.split()[0].split(":")[1]) for line in known.read_text().splitlines()[1:]]
    assert sorted(ports)[:24] == list(range(1, 25))
    assert run(*command(1)).returncode == 0


def test_a_second_path_confirms_an_honest_server(world):
    server = world.server(top={"workers": 2})
    marker = {"set-header": {"in": "request", "name": "via", "value": "cdn"}}
    cdn = world.middlebox(server, "cdn.test", ["request-header:via"], filters=[marker])
    options = ["--second-path", cdn, "--require", "waf.test", "--read-only"]
    result = world.fetch(world.middlebox(server), "/hello.txt", *options)
    assert (result.code, result.out, result.report["second_path"]) == (0, HELLO, "confirmed")


def test_by_another_proxy_or_local_address(world):
    server = world.server()
    proxy = world.middlebox(server, mode="passthrough", top={"connect": {"ports": [443]}})
    options = ["--second-path", f"{ORIGIN}:443", "--second-path-proxy", f"http://{proxy}"]
    assert world.fetch(server, "/hello.txt", *options).out == HELLO
    assert proxy.reports()
    assert world.fetch(server, "/hello.txt", "--second-path-interface", "127.0.0.7").out == HELLO
    asked = [report for report in server.reports(4) if report["method"] == "OPTIONS"]
    assert asked[1]["peer"].startswith("127.0.0.7:")


def test_an_active_attacker_on_one_route_and_a_passive_one_on_the_other(world):
    server, fake = world.server(), impostor(world)
    with Tap(server) as listening:
        for first, second in ((fake, listening), (listening, fake)):
            result = world.fetch(first, "/hello.txt", "--second-path", second)
            assert (result.code, result.out, result.error["check"]) == (123, b"", "second-path")
    fake.reports(2)
    assert "GET" not in requests_to(fake) + requests_to(server)


def test_an_impostor_who_also_shows_the_hello_to_the_server(world):
    """The server then knows the nonce, and only the transcript gives the impostor away."""
    server = world.server()
    with Tap(impostor(world), (0, None)) as first, ThreadPoolExecutor() as pool:
        fetch = pool.submit(world.fetch, first, "/hello.txt", "--second-path", server)
        with first.changed:
            assert first.changed.wait_for(lambda: records(first.seen[0]), 30)
        with socket.create_connection(("127.0.0.1", server.port)) as replay:
            replay.sendall(records(first.seen[0])[0])
            assert replay.recv(1)
            first.allow(0, None)
            result = fetch.result()
    assert_refused(result, "second-path", "differently")


def test_two_active_attackers_who_cannot_talk(world):
    """They even share a key. The second sees nothing of the first path but its nonce."""
    first, second = impostor(world), impostor(world)
    result = world.fetch(first, "/hello.txt", "--second-path", second)
    assert_refused(result, "second-path")


def test_two_who_can_talk_are_not_caught(world):
    both = impostor(world)
    assert world.fetch(both, "/hello.txt", "--second-path", both).out == FORGED


def test_no_answer_is_a_refusal(world):
    server = world.server()
    for second in (f"127.0.0.1:{free_port()}", world.nginx()):
        result = world.fetch(server, "/hello.txt", "--second-path", second)
        assert_refused(result, "second-path")
    with Tap(server, (0, 0)) as silent:
        options = ["--second-path", silent, "--connect-timeout", "2"]
        assert_refused(world.fetch(server, "/hello.txt", *options), "second-path")
    assert_refused(world.fetch(world.nginx(), "/hello.txt", "--second-path", server), "verdict")


def test_max_time_reports_as_much_of_the_path_as_was_learned(world):
    waf = world.middlebox(world.server())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        second = f"127.0.0.1:{silent.getsockname()[1]}"
        result = world.fetch(waf, "/hello.txt", "--second-path", second, "-m", "3")
    assert (result.code, result.error["check"]) == (28, "timeout")
    assert [party["name"] for party in result.report["path"]] == ["waf.test", ORIGIN]


def test_a_second_path_has_a_deadline_of_its_own(world):
    """One route never answers the ClientHello. The other makes a channel, and holds the inquiry."""
    server = world.server(top={"timeouts": {"handshake": "100s"}})

    def fetch_beside(second):
        options = ["--second-path", second, "--connect-timeout", "60"]
        return world.fetch(server, "/hello.txt", *options)

    with Tap(server, (0, 0)) as silent, Tap(server, (1, None)) as held:
        with ThreadPoolExecutor() as pool:
            results = list(pool.map(fetch_beside, (silent, held)))
        for result in results:
            assert (result.code, result.out, result.error["check"]) == (123, b"", "second-path")
            assert "second path: no answer in 8 s" in result.error["message"]
        server.reports(2)
        assert requests_to(server) == []


def test_a_second_path_lets_a_new_key_in(world, known, fetch):
    old = world.server()
    assert fetch(old).code == 0
    assert_refused(fetch(impostor(world), "--second-path", old), "second-path")
    cert = world.ca.server(key_type="ed25519")
    renewed = world.server(cert=cert)
    result = fetch(renewed, "--second-path", world.middlebox(renewed, mode="passthrough"))
    assert result.code == 0 and "as the second path confirms" in result.err
    assert pin(cert) in known.read_text()


def test_with_inner_layers(world):
    inner = world.ca.server(key_type="p384")
    server = world.server(layers=[{"cert": inner.pem, "key": inner.key}])
    config = world.write_config({"layers": [{"ca": world.ca.pem}]})
    assert (
        world.fetch(server, "/hello.txt", "--config", config, "--second-path", server).out == HELLO
    )


@pytest.fixture
def two_routes():
    """A client's namespace and a server's, joined by two links: 198.18.N.1 to 198.18.N.2."""
    names = [f"hopseal-{os.getpid()}-{end}" for end in ("near", "far")]
    if run("ip", "netns", "add", names[0]).returncode:
        pytest.skip("cannot make network namespaces")
    try:
        steps = [f"netns add {names[1]}"]
        for link in (1, 2):
            steps.append(f"-n {names[0]} link add r{link} type veth peer r{link} netns {names[1]}")
            for end, name in enumerate(names, 1):
                steps.append(f"-n {name} address add 198.18.{link}.{end}/24 dev r{link}")
                steps.append(f"-n {name} link set r{link} up")
        for step in steps:
            assert run("ip", *step.split()).returncode == 0, step
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            run("ip", "netns", "delete", name)


def test_two_real_routes(world, two_routes):
    near, far = two_routes

    def serve(listen, **site):
        config = world.write_config({"listen": listen, "sites": [world.site(**site)]})
        command = [*far, program("server"), "-c", config]
        process = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE)
        assert b"listening" in process.stderr.readline()
        return process

    def fetch(port):
        first = ["--via", f"198.18.1.2:{port}", f"https://{ORIGIN}/hello.txt"]
        second = ["--second-path", "198.18.2.2:443", "--second-path-interface", "r2"]
        return run(*near, program("client"), "-s", "--report", "-", *world.trust(), *first, *second)

    forged = world.ca.server(key_type="p384")
    with serve(":443") as real, serve("198.18.1.2:444", cert=forged) as fake:
        try:
            assert fetch(443).stdout == HELLO
            refused = fetch(444)
            assert refused.returncode == 123
            assert json.loads(refused.stderr.splitlines()[0])["error"]["check"] == "second-path"
        finally:
            real.terminate()
            fake.terminate()
