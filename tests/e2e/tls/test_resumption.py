"""Session tickets and early data, with Python, OpenSSL and GnuTLS as clients."""

import contextlib
import datetime
import itertools
import signal
import socket
import ssl
import subprocess
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from harness import HELLO, ORIGIN, program, run, wait_until
from http2 import PREFACE, SETTINGS, data, frame, get, post
from nesting import server_with
from origins import OK, Origin, client_context, connect, field, fronted, read_to_end
from wire import Tap, block, extension, in_records, records

GET = b"GET /hello.txt HTTP/1.1\r\nHost: origin.test\r\nConnection: close\r\n\r\n"
POST = b"POST /pay HTTP/1.1\r\nHost: origin.test\r\nContent-Length: 1\r\nConnection: close\r\n\r\n1"
versions = pytest.mark.parametrize("version", ["TLSv1_2", "TLSv1_3"])
fronts = pytest.mark.parametrize("kind", ["server", "gateway"])


class Client:
    """Fetches with the ticket of its last connection."""

    def __init__(self, world, version, cert=None):
        self.context = client_context(world)
        self.context.maximum_version = ssl.TLSVersion[version]
        if cert:
            self.context.load_cert_chain(cert.pem, cert.key)
        self.session = None

    def resumes(self, listener, name=ORIGIN):
        with connect(self.context, listener, name, session=self.session) as connection:
            connection.sendall(GET.replace(ORIGIN.encode(), name.encode()))
            if not (answer := read_to_end(connection)):
                raise ConnectionError("refused")
            assert answer.startswith(b"HTTP/1.1 200")
            self.session = connection.session
            return connection.session_reused


@fronts
@versions
def test_a_ticket_works_on_every_worker(world, kind, version):
    with fronted(world, kind, top={"workers": 3}) as (front, _):
        client = Client(world, version)
        assert [client.resumes(front) for _ in range(5)] == [False, True, True, True, True]


@versions
def test_resumption_can_be_turned_off(world, version):
    server, client = world.server(resumption=False), Client(world, version)
    assert [client.resumes(server), client.resumes(server)] == [False, False]
    assert not client.session.has_ticket


@versions
def test_a_site_with_layers_gives_no_ticket(world, version):
    server = server_with(world, [{}])
    context = Client(world, version).context
    with connect(context, server) as connection:
        connection.sendall(GET)
        read_to_end(connection)
        assert not (connection.session and connection.session.has_ticket)


@versions
def test_a_ticket_is_for_one_name_of_one_site_of_one_process(world, version):
    cert = world.ca.server(ORIGIN, "alias.test", "other.test")
    sites = [world.site(cert, names=[ORIGIN, "alias.test"]), world.site(cert, names=["other.test"])]
    server, twin = (world.daemon("server", {"sites": sites}) for _ in range(2))
    client = Client(world, version)
    for elsewhere in ((server, "alias.test"), (server, "other.test"), (twin, ORIGIN)):
        client.resumes(server)
        assert client.resumes(server)
        assert not client.resumes(*elsewhere)


@versions
def test_a_reload_ends_all_tickets(world, version):
    server, client = world.server(), Client(world, version)
    assert [client.resumes(server), client.resumes(server)] == [False, True]
    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded" in server.output.read_text(), "the reload")
    assert [client.resumes(server), client.resumes(server)] == [False, True]


def parse_hello(record):
    """What comes before a ClientHello's extensions, and those by number."""
    body, at, found = record[9:], 34, {}
    for width in (1, 2, 1):
        at += width + int.from_bytes(body[at : at + width], "big")
    rest = body[at + 2 :]
    while rest:
        end = 4 + int.from_bytes(rest[2:4], "big")
        found[int.from_bytes(rest[:2], "big")], rest = rest[4:end], rest[end:]
    return body[:at], found


@versions
def test_a_channel_does_not_look_at_a_ticket(world, version):
    server, client = world.server(), Client(world, version)
    client.resumes(server)
    with Tap(server) as stock, Tap(server) as audited:
        assert client.resumes(stock)
        assert world.fetch(audited).code == 0
    start, with_ticket = parse_hello(records(stock.seen[0])[0])
    theirs = parse_hello(records(audited.seen[0])[0])[1]
    channel = {number: data for number, data in theirs.items() if number == 16 or number > 0xFF01}

    def is_opened(extensions):
        listed = b"".join(extension(*each) for each in extensions.items())
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as raw:
            raw.sendall(in_records(b"\x01" + block(3, start + block(2, listed))))
            raw.shutdown(socket.SHUT_WR)
            answer = records(read_to_end(raw))
        # On TLS 1.3 the binder no longer fits; on TLS 1.2 no Certificate follows the ServerHello.
        return answer[0][0] == 21 if version == "TLSv1_3" else answer[1][0] == 20

    assert is_opened({0xFAFA: b""} | with_ticket)
    assert not is_opened(channel | with_ticket | channel)


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_a_next_hop_may_not_resume_into_a_channel(world, version):
    with Origin(world.ca.server()) as origin:
        gateway = world.middlebox(origin, allow=["gateway"], next_tls={"max": version})
        assert world.fetch(gateway, "/", "--allow-partial").out == b"ok"
        origin.context.set_alpn_protocols(["hopseal/1"])
        result = world.fetch(gateway, "/", "--allow-partial", "-m", "20")
    assert result.out == b"" and "may not be resumed" in result.err


def test_a_channel_is_given_no_ticket(world):
    with Tap(world.server()) as tap:
        assert world.fetch(world.middlebox(tap, next_tls={"max": "1.2"})).code == 0
    assert 35 in parse_hello(records(tap.seen[0])[0])[1]  # the middlebox would take one
    plain = itertools.takewhile(lambda record: record[0] == 22, records(tap.seen[1]))
    assert [record[5] for record in plain] == [2, 11, 12, 14]


def test_resuming_does_not_extend_the_lifetime(world):
    server, client = world.server(ticket_lifetime="2s"), Client(world, "TLSv1_3")
    start = time.monotonic()
    client.resumes(server)
    wait_until(lambda: not client.resumes(server), "a full handshake")
    assert time.monotonic() - start >= 2
    assert client.resumes(server)


@versions
def test_a_resumed_connection_keeps_its_client(world, version):
    keys = {"client_ca": world.ca.pem, "client_auth": "optional"}
    with fronted(world, "server", **keys) as (server, origin):
        for cert in (world.ca.client("alice"), None):
            client = Client(world, version, cert)
            assert [client.resumes(server) for _ in range(3)] == [False, True, True]
        named = [field(head, b"hopseal-client") for head in origin.heads]
        assert named == [b"alice"] * 3 + [None] * 3


def expiring(world, cert, seconds):
    """The same certificate, signed again to end soon."""
    old = x509.load_pem_x509_certificate(cert.pem.read_bytes())
    end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
    builder = x509.CertificateBuilder(
        old.issuer, old.subject, old.public_key(), 7, old.not_valid_before
    ).not_valid_after(end)
    for kept in old.extensions:
        builder = builder.add_extension(kept.value, kept.critical)
    key = serialization.load_pem_private_key(world.ca.key.read_bytes(), None)
    new = type(cert)(world.file("expiring"))
    new.pem.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
    new.key.write_bytes(cert.key.read_bytes())
    return new


def test_a_ticket_does_not_outlive_the_clients_certificate(world):
    server = world.server(client_ca=world.ca.pem)
    client = Client(world, "TLSv1_3", expiring(world, world.ca.client("alice"), 4))
    assert [client.resumes(server), client.resumes(server)] == [False, True]
    with pytest.raises((ConnectionError, ssl.SSLError)):
        wait_until(lambda: not client.resumes(server), "the certificate to expire")
    wait_until(lambda: "expired" in server.output.read_text(), "the cause in the log")


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_gnutls_resumes(world, version):
    done = run(
        *("gnutls-cli", "--resume", "--waitresumption", "--x509cafile", world.ca.pem),
        *("--priority", f"NORMAL:-VERS-ALL:+VERS-TLS{version}", "--sni-hostname", ORIGIN),
        *("--verify-hostname", ORIGIN, "-p", world.server().port, "127.0.0.1"),
        input=GET,
    )
    assert b"This is a resumed session" in done.stdout
    assert HELLO in done.stdout


def test_a_gateway_resumes_with_a_stock_server(world):
    with fronted(world, "gateway") as (front, origin):
        for _ in range(3):
            assert world.curl(front).out == b"ok"
        for _ in range(2):
            result = world.fetch(front, "/", "--allow-partial")
            assert (result.out, result.report["path"][-1]["name"]) == (b"ok", ORIGIN)
        assert origin.resumed == [False, True, True, True, True]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"resumption": False, "early_data": True}, "no effect with resumption: false"),
        ({"early_data": True, "tls": {"max": "1.2"}}, "needs TLS 1.3"),
        ({"ticket_lifetime": "169h"}, "at most 168h"),
    ],
)
def test_settings_that_cannot_work_are_refused(world, keys, message):
    config = world.write_config({"listen": "1", "sites": [world.site(**keys)]})
    done = run(program("server"), "-c", config, "--check")
    assert done.returncode == 2
    assert message in done.stderr.decode()


# ---- Early data ----


def s_client(world, port, *arguments):
    command = ["openssl", "s_client", "-connect", f"127.0.0.1:{port}", "-servername", ORIGIN]
    return [*map(str, (*command, "-CAfile", world.ca.pem, "-ign_eof", *arguments))]


def ticket(world, listener, *arguments, request=GET):
    path = world.file("ticket.pem")
    run(*s_client(world, listener.port, "-sess_out", path, *arguments), input=request)
    return path


def early_arguments(world, session, request):
    path = world.file("early")
    path.write_bytes(request)
    return ["-sess_in", session, "-early_data", path]


FIRST_FLIGHT = 3  # records: ClientHello, ChangeCipherSpec and the early data


@contextlib.contextmanager
def stalled(world, front, session, request, *arguments):
    """Gives a tap that passes only the client's first flight, and what the client has printed."""
    output = world.file("s_client.log")
    with Tap(front, (FIRST_FLIGHT, None)) as tap, output.open("wb") as sink:
        command = s_client(world, tap.port, *early_arguments(world, session, request), *arguments)
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink)
        try:
            yield tap, output.read_bytes
        finally:
            process.kill()
            process.wait()


@fronts
def test_a_safe_request_is_answered_before_the_handshake_ends(world, kind):
    with fronted(world, kind, early_data=True) as (front, origin):
        renewed = world.file("ticket.pem")
        with stalled(world, front, ticket(world, front), GET, "-sess_out", renewed) as (tap, out):
            wait_until(lambda: out().endswith(b"\r\n\r\nok"), "the response")
            tap.allow(0, None)
            wait_until(renewed.exists, "the next ticket")
        assert [field(head, b"early-data") for head in origin.heads] == [None, b"1"]


@fronts
def test_any_other_request_waits_for_the_handshake(world, kind):
    with fronted(world, kind, early_data=True) as (front, origin):
        with stalled(world, front, ticket(world, front), POST) as (tap, out):
            wait_until(lambda: len(records(tap.seen[0])) == 5, "the client's Finished")
            tap.allow(0, FIRST_FLIGHT + 1)  # EndOfEarlyData proves nothing yet
            assert world.curl(front, "/later").out == b"ok"
            assert origin.paths() == ["/hello.txt", "/later"]
            tap.allow(0, None)
            wait_until(lambda: b"\r\n\r\nok" in out(), "the response")
        assert (origin.paths()[-1], field(origin.heads[-1], b"early-data")) == ("/pay", None)


def test_on_http2_a_waiting_request_holds_up_no_safe_one(world):
    start = PREFACE + frame(SETTINGS)
    with fronted(world, "server", early_data=True) as (front, origin):
        session = ticket(world, front, "-alpn", "h2", request=start + data(b"ends it"))
        requests = start + post() + data(b"1") + get(stream=3, path="/safe")
        with stalled(world, front, session, requests, "-alpn", "h2") as (tap, out):
            wait_until(lambda: b"\0\0\0\3ok" in out(), "the safe request's response")
            assert origin.paths() == ["/safe"]
            tap.allow(0, None)
            wait_until(lambda: b"\0\0\0\1ok" in out(), "the other response")


def test_raw_bytes_wait_for_the_handshake(world):
    with Origin() as origin:
        origin.script = {"/hello.txt": OK, "/later": OK}
        front = world.server(root=None, backend=f"tcp://{origin}", early_data=True)
        with stalled(world, front, ticket(world, front), GET) as (tap, out):
            wait_until(lambda: len(records(tap.seen[0])) == 5, "the client's Finished")
            run(*s_client(world, front.port), input=GET.replace(b"hello.txt", b"later"))
            assert origin.paths() == ["/hello.txt", "/later"]
            tap.allow(0, None)
            wait_until(lambda: b"\r\n\r\nok" in out(), "the response")


def test_a_response_survives_a_pause_in_the_clients_last_flight(world):
    big = OK.replace(b": 2", b": 4000002") + b"." * 3999997 + b"end"
    with fronted(world, "server", early_data=True) as (front, origin):
        session = ticket(world, front)
        origin.script["/hello.txt"] = big
        with stalled(world, front, session, GET) as (tap, out):
            tap.allow(0, FIRST_FLIGHT + 1)
            wait_until(lambda: len(origin.heads) == 2, "the request")
            assert world.curl(front, "/later").out == b"ok"
            tap.allow(0, None)
            wait_until(lambda: b".end" in out(), "the whole response")


def test_a_replay_is_not_acted_on(world):
    with fronted(world, "server", early_data=True, top={"workers": 2}) as (front, origin):
        session = ticket(world, front)
        with stalled(world, front, session, GET) as (tap, out):
            wait_until(lambda: out().endswith(b"ok"), "the response")
        for _ in range(2):
            with socket.create_connection(("127.0.0.1", front.port), timeout=30) as replay:
                replay.sendall(b"".join(records(tap.seen[0])[:FIRST_FLIGHT]))
                assert replay.recv(1) == b"\x16"
        again = run(*s_client(world, front.port, *early_arguments(world, session, GET)), input=GET)
        assert b"Early data was rejected" in again.stdout
        assert b"Reused, TLSv1.3" in again.stdout
        assert [field(head, b"early-data") for head in origin.heads] == [None, b"1", None]


def test_early_data_is_off_by_default(world):
    done = run("openssl", "sess_id", "-in", ticket(world, world.server()), "-text", "-noout")
    assert b"Max Early Data: 0" in done.stdout
