"""hopseal-client as its users meet it: options, output, exit status and the terminal."""

import fcntl
import json
import os
import re
import resource
import signal
import socket
import subprocess
import termios
import threading
from contextlib import contextmanager, suppress

import pytest
from connections import server_context
from harness import HELLO, ORIGIN, URL, Authority, program, run, wait_until
from middleboxes import stamping
from refusals import CHECKS, assert_exit, assert_refused
from terminal import on_terminal

PROTOCOLS = pytest.mark.parametrize("protocol", [[], ["--http1.1"]], ids=["h2", "http1"])
ECHO = """
    location /echo { return 200 "$request|$http_host|$http_user_agent|$http_accept|$http_x_a"; }
    location /auth { return 200 "$http_authorization"; }
    location /connection { return 200 "$connection "; }
"""


def large_file(world, size=64 << 20):
    with (world.www / "large").open("wb") as file:
        file.truncate(size)
    return size


@contextmanager
def scripted(world, *connections):
    """An HTTPS server for responses that no real one gives on demand. On each connection it answers
    each request with the next bytes of a list, or stalls at None, and then closes."""
    context = server_context(world.ca.server())

    def serve():
        for replies in connections:
            with (
                suppress(OSError),
                context.wrap_socket(sock.accept()[0], server_side=True) as tls,
            ):
                for reply in replies:
                    tls.recv(65536)
                    if reply is None:
                        break
                    tls.sendall(reply)
                tls.unwrap()

    with socket.create_server(("127.0.0.1", 0)) as sock:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"127.0.0.1:{sock.getsockname()[1]}"
        sock.shutdown(socket.SHUT_RDWR)
        thread.join(30)


def response(body, length=None, fields=b""):
    return b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n%s\r\n%s" % (
        length or len(body),
        fields,
        body,
    )


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ([], 2, "no URL"),
        (["-s", "--witnes", URL], 2, "did you mean --witness?"),
        (["--cacert", "absent.pem", URL], 2, "absent.pem"),
        (["--tlsv1.3", "--tls-max", "1.2", URL], 2, "the least TLS version is above the greatest"),
        (["--report", "absent/report", URL], 23, "absent/report"),
        ([f"http://{ORIGIN}/"], 3, "only https://"),
        (["-sS", URL], 7, "127.0.0.1"),
    ],
)
def test_mistakes(world, arguments, code, words):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = world.client("--via", f"127.0.0.1:{deaf.getsockname()[1]}", *arguments)
    assert (result.code, result.out) == (code, b"")
    assert result.err.startswith(f"hopseal-client: ({code}) ") and words in result.err
    assert result.err.count("\n") == 1
    if code in (3, 7):  # the others stop the client before it has a transfer to report
        assert_refused(result, CHECKS[code])


def test_a_name_without_an_address():
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    if run(*isolated, "true").returncode:
        pytest.skip("needs a network namespace, so that no query leaves the machine")
    done = run(*isolated, program("client"), URL)
    assert done.returncode == 6 and ORIGIN.encode() in done.stderr
    assert b"cannot resolve" in done.stderr


@PROTOCOLS
def test_nginx_gives_what_it_gives_curl(world, protocol):
    nginx = world.nginx(ECHO)
    (world.www / "random").write_bytes(os.urandom(3 << 20))
    for path, *arguments in [
        ("/random",),
        ("/absent",),
        ("/absent", "-f"),
        ("/x/../echo/./%7e?a=/../b#c", "-H", "User-Agent: mine", "-H", "X-A: 1"),
        ("/echo", "-H", "user-agent:", "-H", "Accept;", "-H", "Host: other.test:1"),
    ]:
        ours, curl = (f(nginx, path, *protocol, *arguments) for f in (world.fetch, world.curl))
        assert (ours.code, ours.out) == (curl.code, curl.out)
        assert ours.report["verdict"] == ("failed" if ours.code else "plain")
        if ours.code:
            assert_refused(ours, "status", "404")
    for flag in ("-i", "-I"):
        ours, curl = (
            re.sub(
                rb"(date|connection): .*\n",
                b"",
                f(nginx, "/hello.txt", flag, *protocol).out.lower(),
            )
            for f in (world.fetch, world.curl)
        )
        assert ours == curl and ours.startswith(b"http/1.1 200" if protocol else b"http/2 200")


def test_a_header_file_as_an_editor_saves_it(world):
    nginx = world.nginx(ECHO)
    text = "\ufeffUser-Agent: mine \r\n\r\n# note\r\nConnection: keep-alive\r\nX-A:1".encode()
    (world.folder / "fields").write_bytes(text)
    assert world.fetch(nginx, "/echo", "-H@fields").out.endswith(b"|mine|*/*|1")
    assert world.fetch(nginx, "/echo", "-H@-", input=text).out.endswith(b"|mine|*/*|1")


def test_userinfo_is_sent_and_never_shown(world):
    result = world.fetch(world.nginx(ECHO), "/auth", "-v", origin=f"me:s%65cret@{ORIGIN}")
    assert result.out == b"Basic bWU6c2VjcmV0"
    assert result.report["url"] == f"{URL}/auth" and "cret" not in result.err


def test_resolve_applies_to_the_origin_and_to_via(world):
    port = world.server().port
    for arguments in [
        ("--resolve", f"{ORIGIN}:{port}:127.0.0.1", f"{ORIGIN}:{port}/hello.txt"),
        (
            "--resolve",
            f"*:{port}:127.0.0.1",
            "--via",
            f"hop.test:{port}",
            f"{ORIGIN}/hello.txt",
        ),
    ]:
        result = world.client(*world.trust(), *arguments)
        assert (result.out, result.report["verdict"]) == (HELLO, "audited")


@PROTOCOLS
def test_a_session_is_reused_until_it_ends(world, protocol):
    nginx = world.nginx(ECHO + "keepalive_requests 2;")
    result = world.fetch(nginx, "/connection", *protocol, *[f"{URL}/connection"] * 3)
    a, b, c, d = result.out.split()
    assert result.code == 0 and a == b != c == d


def test_a_session_that_closes_as_it_is_reused(world):
    with scripted(world, [response(b"one"), None], [response(b"two")]) as via:
        result = world.fetch(via, "/", URL)
    assert (result.code, result.out, len(result.reports)) == (0, b"onetwo", 2)


def test_outputs_pair_with_urls_and_the_last_status_counts(world):
    server = world.server()
    (world.www / "empty").touch()
    urls = [f"{URL}/absent", f"{URL}/empty", f"{URL}/hello.txt", f"{URL}/hello.txt"]
    result = world.fetch(server, "/hello.txt", "-sf", "-oa", "-ob", "-o-", "-oc", *urls)
    assert (result.code, result.out, result.err) == (0, HELLO * 2, "")
    assert [report["status"] for report in result.reports] == [404, 200, 200, 200, 200]
    files = {path.name: path.read_bytes() for path in world.folder.glob("[abc]*")}
    assert files == {"b": b"", "c": HELLO}
    result = world.fetch(server, "/absent", "-f", f"{URL}/hello.txt")
    assert_refused(result, "status", "404", out=HELLO)


def test_no_later_success_hides_a_refusal(world):
    result = world.fetch(world.nginx(), "/hello.txt", "https://other.test/")
    assert (result.code, result.out) == (60, HELLO)
    assert result.reports[0]["error"]["check"] == "origin-certificate"


def test_a_cut_body_stays_in_the_part_and_spares_the_file(world):
    file, part = world.folder / "out", world.folder / "out.part"
    file.write_bytes(b"old")
    file.chmod(0o600)
    with scripted(world, [response(b"half", 8)], [response(b"new")]) as via:
        assert_refused(world.fetch(via, "/", "-o", file), "truncated")
        assert (file.read_bytes(), part.read_bytes()) == (b"old", b"half")
        assert world.fetch(via, "/", "-o", file).code == 0
    assert (file.read_bytes(), file.stat().st_mode & 0o777, part.exists()) == (
        b"new",
        0o600,
        False,
    )


def test_links_devices_and_a_part_in_use(world):
    server, folder = world.server(), world.folder
    (folder / "target").touch()
    for name, target, code in [
        ("a", "target", 0),
        ("b", "/dev/null", 0),
        ("c", "/dev/full", 23),
    ]:
        (folder / name).symlink_to(target)
        result = world.fetch(server, "/hello.txt", "-o", name)
        assert result.code == code
        if code:
            assert_refused(result, "output", "No space left")
        assert (folder / name).is_symlink()
    assert (folder / "target").read_bytes() == HELLO
    assert world.fetch(server, "/hello.txt", "-o", "/dev/stdout").out == HELLO
    assert_refused(world.fetch(server, "/hello.txt", "-o", "www"), "output", "Is a directory")
    assert not list(folder.glob("*.part"))
    with (folder / "busy.part").open("wb") as part:
        fcntl.flock(part, fcntl.LOCK_EX)
        result = world.fetch(server, "/hello.txt", "-o", "busy")
    assert_refused(result, "output", "another transfer")


def test_output_that_cannot_be_written(world):
    server = world.server()
    large_file(world)
    assert_refused(world.fetch(server, preexec_fn=lambda: os.close(1)), "output", "Bad file")
    reader, writer = os.pipe()
    os.close(reader)
    assert_refused(world.fetch(server, capture_output=False, stdout=writer), "output", out=None)
    os.close(writer)

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    result = world.fetch(server, "/large", "-o", "out", preexec_fn=small_files)
    assert_refused(result, "output", "File too large")
    assert not (world.folder / "out").exists()
    result = world.fetch(server, "/hello.txt", "--report", "/dev/full")
    assert_exit(result, 23, "cannot write the report", out=HELLO)


@pytest.mark.parametrize("blocking", [True, False])
def test_max_time_holds_while_stdout_is_full(world, blocking):
    size = large_file(world)
    reader, writer = os.pipe()
    os.set_blocking(writer, blocking)
    result = world.fetch(world.server(), "/large", "-m1", capture_output=False, stdout=writer)
    assert_refused(result, "timeout", out=None)
    assert result.report["bytes"] < size
    assert os.get_blocking(writer) == blocking
    os.close(reader)
    os.close(writer)


def test_max_time_holds_while_a_named_pipe_has_no_reader(world):
    os.mkfifo(world.folder / "fifo")
    assert_refused(world.fetch(world.server(), "/hello.txt", "-m0.5", "-ofifo"), "timeout")


@pytest.mark.parametrize("option", ["--max-time", "--connect-timeout"])
def test_a_silent_peer_times_out(world, option):
    with socket.create_server(("127.0.0.1", 0)) as sock:
        result = world.fetch(f"127.0.0.1:{sock.getsockname()[1]}", "/", option, "0.2", "-oout")
    assert (result.code, result.error["check"]) == (28, "timeout")
    assert not list(world.folder.glob("out*"))


def test_a_slow_reader_gets_every_byte(world):
    data = os.urandom(8 << 20)
    (world.www / "random").write_bytes(data)
    via = world.middlebox(world.server())
    command = [
        program("client"),
        *world.trust(),
        "--via",
        str(via),
        "-m100",
        f"{URL}/random",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        wait_until(
            lambda: fcntl.ioctl(process.stdout, termios.FIONREAD, bytes(4)) != bytes(4),
            "data",
        )
        process.send_signal(signal.SIGSTOP)  # which cuts a blocked write short
        process.send_signal(signal.SIGCONT)
        assert process.stdout.read() == data
    assert process.returncode == 0


def test_stock_peers_that_fail(world):
    with scripted(world, [b"nonsense\r\n\r\n"]) as via:
        assert_refused(world.fetch(via), "protocol")
    assert_refused(
        world.fetch(world.nginx("ssl_ecdh_curve secp384r1;"), "/", "--curves", "X25519"), "tls"
    )


def test_tls_options_reach_the_handshake(world):
    nginx = world.nginx()
    for arguments, expected in [
        (
            ["--tlsv1.3", "--tls13-ciphers", "TLS_CHACHA20_POLY1305_SHA256"],
            ("1.3", "TLS_CHACHA20_POLY1305_SHA256"),
        ),
        (
            [
                "--tlsv1.2",
                "--tls-max",
                "1.2",
                "--ciphers",
                "ECDHE-ECDSA-AES256-GCM-SHA384",
            ],
            ("1.2", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"),
        ),
    ]:
        (segment,) = world.fetch(nginx, "/hello.txt", *arguments).report["segments"]
        assert (segment["tls"], segment["cipher"]) == expected


def test_each_refusal_has_its_status_and_no_output(world):
    nginx, waf = world.nginx(), stamping(world, world.server())
    other = Authority(world.folder / "stranger", "Other CA")
    stranger, foreign = other.pem, world.middlebox(world.server(), cert=other.middlebox())
    one_suite = ["--tls13-ciphers", "TLS_AES_128_GCM_SHA256"]
    same = world.middlebox(world.server(tls={"ciphers": one_suite[1:]}))
    for via, arguments, code, check in [
        (nginx, ["--require-audit"], 120, "verdict"),
        (nginx, ["--witness"], 120, "verdict"),
        (waf, ["--cacert", stranger], 60, "origin-certificate"),
        (foreign, [], 120, "middlebox-certificate"),
        (waf, ["--require", "other.test"], 120, "path"),
        (waf, one_suite, 121, "segment-policy"),
        (same, [*one_suite, "--distinct-suites"], 121, "distinct-suites"),
        (waf, ["--read-only"], 122, "read-only"),
    ]:
        result = world.fetch(via, "/hello.txt", "-iv", *arguments)
        assert (result.code, result.out, result.error["check"]) == (code, b"", check)
        assert result.report["verdict"] == "refused" and f"{check} check" in result.err
    assert "(suspects: waf.test)" in result.err and "waf.test SUSPECT" in result.err
    strict = ["--require", "WAF.test", "--witness", "--distinct-suites"]
    assert world.fetch(waf, "/hello.txt", *strict).out == HELLO


def test_errors_say_what_to_do(world):
    waf = world.middlebox(world.server())
    result = world.client("--cacert", world.ca.pem, "--via", waf, URL)
    assert_refused(result, "middlebox-certificate", "waf.test", "--middlebox-ca")
    result = world.fetch(waf, "/", "-H", "Host: other.test")
    assert_refused(result, "config", "--resolve")


def test_the_report_appends_and_goes_to_stderr(world):
    server, file = world.server(), world.folder / "log"
    file.write_text("earlier\n")
    world.fetch(server, "/hello.txt", "--report", file, "ftp://x/")
    first, *lines = file.read_text().splitlines()
    assert json.loads(lines[0])["error"]["check"] == "url"
    assert [first] + [json.loads(line)["verdict"] for line in lines] == [
        "earlier",
        "failed",
        "audited",
    ]
    report = json.loads(world.fetch(server, "/hello.txt", "--report", "-").err)
    assert (report["status"], report["bytes"], report["source"]) == (
        200,
        len(HELLO),
        ORIGIN,
    )


def test_the_drawing_of_plain_tls(world):
    text = world.fetch(world.nginx(), "/hello.txt", "-v").err
    assert re.search(
        r"client.*segment 1 +TLS 1.3.*origin.test.*plain +200 OK.*no audit",
        text,
        re.DOTALL,
    )


def test_the_progress_bar(world):
    server = world.server()
    large_file(world, 8 << 20)
    code, shown = on_terminal(world, server, "/large", columns=60)
    frames = shown.removesuffix("\n").split("\r")[1:]
    assert code == 0 and {len(frame) for frame in frames} == {59}
    assert "left" in frames[0] and re.match(r"█+ 100% +8.0 MiB .*B/s", frames[-1])
    assert on_terminal(world, server, "/large", "-s") == (0, "")
    assert on_terminal(world, server, "/hello.txt", stdout=True) == (0, HELLO.decode())


def test_a_terminal_is_spared_what_could_upset_it(world):
    odd = response(b"a\0b", fields=b"x-odd: \xc2\x9b2J\r\n")
    with scripted(world, [odd], [odd], [odd]) as via:
        code, shown = on_terminal(world, via, "/", "-i", stdout=True)
        assert code == 23 and r"x-odd: \xc2\x9b2J" in shown and "\0" not in shown
        assert "binary" in shown
        assert on_terminal(world, via, "/", "-o-", stdout=True) == (0, "a\0b")
        assert b"x-odd: \xc2\x9b2J\r\n" in world.fetch(via, "/", "-i").out
