"""Renewals in the daemons: file by file, retried, and at the cost of what changed."""

import re
import resource
import signal
import ssl
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from certificates import as_client, signed_again
from connections import as_stock, client_context, connect, handshake, http1_get, read_to_end
from field_pki import leaf_of
from harness import HELLO, ORIGIN, RELEASE_BUILD, wait_until
from middleboxes import site_keys
from nesting import inner_layers, inside, keys_of, peeler
from operator_tools import Admin, events, reload
from refusals import assert_logged
from renewals import crl, from_now, live, logging, put, unopenable
from tunnelling import Target, echo, forward, say

OTHER = "other.test"


def is_served(context, daemon, **options):
    try:
        with handshake(context, daemon, **options) as connection:
            return http1_get(connection) == (200, HELLO)
    except (ssl.SSLError, ConnectionError):
        return False


def serial_shown(world, daemon, name=ORIGIN):
    with handshake(client_context(world), daemon, name) as connection:
        return int(connection.getpeercert()["serialNumber"], 16)


def await_certificate(world, daemon, cert, name=ORIGIN):
    serial = leaf_of(cert).serial_number
    wait_until(lambda: serial_shown(world, daemon, name) == serial, "the renewed certificate")


class Guarded:
    """A site, or a gateway's route, that serves alice and bob until its CRL says otherwise."""

    def __init__(self, world, kind="server", other=None, first_list=None):
        self.world, self.admin = world, Admin()
        self.alice, self.bob = world.ca.client("alice"), world.ca.client("bob")
        self.list = put(world.file("live.crl"), first_list or crl(world.ca))
        self.cert = live(world, world.ca.server())
        keys = {"client_ca": world.ca.pem, "crl": self.list}
        if kind == "server":
            sites = [world.site(self.cert, **keys)]
            sites += [world.site(names=[OTHER], **other)] if other else []
            config = {"sites": sites}
        else:
            origin = world.nginx()
            keys |= {"site_cert": self.cert.pem, "site_key": self.cert.key}
            routes = [world.route(origin, **keys)]
            routes += [world.route(origin, names=[OTHER], **other)] if other else []
            config = {**keys_of(world.ca.middlebox()), "routes": routes}
        self.daemon = world.daemon(kind, {**config, "admin": self.admin})

    def serves(self, cert):
        return is_served(as_stock(self.world, cert), self.daemon)

    def revoke_alice(self, **times):
        put(self.list, crl(self.world.ca, self.alice, **times))

    def await_refusal(self):
        wait_until(lambda: not self.serves(self.alice), "the revoked client to be refused")
        assert self.serves(self.bob)


both_daemons = pytest.mark.parametrize("kind", ["server", "middlebox"])


# ---- Faults that pass ----


@both_daemons
def test_a_list_from_the_near_future_is_taken_up_when_its_time_comes(world, kind):
    site = Guarded(world, kind)
    site.revoke_alice(starts=3)
    wait_until(lambda: site.serves(site.bob) and not site.serves(site.alice), "the list", 60)
    site.admin.expect("reload_success", 1)
    assert len(events(site.daemon, "reload-failed")) <= 1


def test_a_certificate_from_the_near_future_waits_and_an_expired_one_is_refused(world):
    cert = live(world, world.ca.server())
    server, first = world.server(cert=cert), leaf_of(cert).serial_number
    with logging(server, "reload-failed", "expired on"):
        live(world, signed_again(world, cert, from_now(-90), from_now(-30)), cert)
    assert serial_shown(world, server) == first
    # Each look verifies what it is shown, so the certificate cannot come early.
    early = signed_again(world, world.ca.server(), from_now(3))
    live(world, early, cert)
    await_certificate(world, server, early)


def test_a_renewal_outlasts_a_lack_of_descriptors(world):
    site = Guarded(world)
    site.admin.expect("reload_success", 1)
    pid = site.daemon.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with logging(site.daemon, "reload-failed", "Too many open files"):
        site.revoke_alice()
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    site.await_refusal()
    assert len(events(site.daemon, "reload-failed")) == 1


def test_a_lasting_lack_of_descriptors_keeps_no_list_out(world):
    site = Guarded(world)
    with handshake(as_stock(world, site.alice), site.daemon) as alice:
        assert http1_get(alice) == (200, HELLO)
        pid = site.daemon.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (4, limits[1]))
        site.revoke_alice()
        assert read_to_end(alice) == b""
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert_logged(site.daemon, "client-certificate", "alice was revoked")


# ---- One fault blocks nothing else ----


@both_daemons
def test_another_sites_stale_list_blocks_nothing_and_still_refuses(world, kind):
    stale, stock_keys = put(world.file("other.crl"), crl(world.ca, ends=3)), {}
    if kind == "middlebox":
        stock_keys = site_keys(world, OTHER)
    site = Guarded(world, kind, {"client_ca": world.ca.pem, "crl": stale, **stock_keys})
    context = as_stock(world, site.bob)

    def other_refuses():
        is_served(context, site.daemon, name=OTHER)
        return "has been stale since" in site.daemon.output.read_text()

    wait_until(lambda: other_refuses() or time.sleep(0.2), "the list to go stale")
    site.revoke_alice()
    site.await_refusal()
    assert not events(site.daemon, "reload-failed")


@both_daemons
def test_a_sites_files_do_not_hold_each_other_back(world, kind):
    site, renewed = Guarded(world, kind), world.ca.server(ORIGIN, "renewed.test")
    with logging(site.daemon, "reload-failed", "does not match"):
        put(site.cert.pem, renewed.pem)
        site.revoke_alice()
    site.await_refusal()
    site.admin.expect("reload_success", 0)

    with logging(site.daemon, "reload-failed", "No such file"):
        site.list.unlink()
        put(site.cert.key, renewed.key)
    name = f'cert_expiry_timestamp_seconds{{name="{ORIGIN}",file="{site.cert.pem}"}}'
    assert name in site.admin.metrics()

    def shows_renewed():
        with handshake(as_stock(world, site.bob), site.daemon) as connection:
            return ("DNS", "renewed.test") in connection.getpeercert()["subjectAltName"]

    wait_until(shows_renewed, "the renewed certificate")
    assert not site.serves(site.alice)
    site.revoke_alice()
    site.admin.expect("reload_success", 1)
    assert len(events(site.daemon, "reload-failed")) == 2


def test_one_bad_list_holds_back_no_other_of_its_trust_store(world, stranger):
    alice, carol = world.ca.client("alice"), stranger.client("carol")
    both = put(world.file("ca.pem"), world.ca.pem.read_bytes() + stranger.pem.read_bytes())
    lists = [put(world.file("live.crl"), crl(ca)) for ca in (stranger, world.ca)]
    server = world.server(client_ca=both, crl=lists)
    with logging(server, "reload-failed", "stale"):
        put(lists[0], crl(stranger, starts=-90, ends=-30))
        put(lists[1], crl(world.ca, alice))
    wait_until(lambda: not is_served(as_stock(world, alice), server), "the refusal")
    assert is_served(as_stock(world, carol), server)


def test_a_strangers_list_brings_no_revoked_client_back(world, stranger):
    site = Guarded(world, first_list=crl(world.ca, world.ca.client("alice")))
    with logging(site.daemon, "reload-failed", "no list from a CA that is trusted here"):
        put(site.list, crl(stranger))
    site.await_refusal()


def test_a_layers_half_renewal_blocks_no_other_certificate(world):
    cert, inner = live(world, world.ca.server()), live(world, world.ca.server(ORIGIN, "in.test"))
    server, renewed = (
        world.server(cert=cert, layers=[keys_of(inner)]),
        world.ca.server(ORIGIN, "renewed.test"),
    )
    put(inner.pem, world.ca.server(ORIGIN, "in2.test").pem)
    live(world, renewed, cert)
    await_certificate(world, server, renewed)


def test_a_file_that_never_opens_delays_no_other_renewal_nor_the_exit(world):
    other = live(world, world.ca.server(OTHER))
    site = Guarded(world, other={"cert": other})
    with unopenable(other.key, other.key) as await_open:
        await_open()
        site.daemon.process.send_signal(signal.SIGHUP)
        site.revoke_alice()
        site.await_refusal()
        assert "SIGHUP" not in events(site.daemon, "reloaded")
        assert site.daemon.stop() == 0


def test_a_middleboxs_own_certificate_is_renewed_for_every_route_that_it_suits(world):
    stamp = {"set-header": {"in": "response", "name": "via", "value": "waf"}}
    both = {"origins": (ORIGIN, OTHER)}
    cert = live(world, world.ca.middlebox(allow=["response-header:via"], **both))
    server = world.server(names=[ORIGIN, OTHER])
    routes = [world.route(server), world.route(server, names=[OTHER], filters=[stamp])]
    waf = world.daemon("middlebox", {**keys_of(cert), "routes": routes})
    with logging(waf, "reload-failed", "response-header"):
        live(world, world.ca.middlebox("new.test", **both), cert)
    assert world.fetch(waf, "/hello.txt", "--require", "new.test").out == HELLO
    assert world.fetch(waf, "/hello.txt", "--require", "waf.test", origin=OTHER).out == HELLO


# ---- Who was let in before ----


@both_daemons
@pytest.mark.parametrize("hang_up", [False, True])
def test_a_revoked_client_loses_its_connection_and_its_ticket(world, kind, hang_up):
    site = Guarded(world, kind)
    contexts = [as_stock(world, cert) for cert in (site.alice, site.bob)]
    with ExitStack() as stack:
        alice, bob = (stack.enter_context(handshake(each, site.daemon)) for each in contexts)
        assert http1_get(alice) == http1_get(bob) == (200, HELLO)
        tickets = alice.session, bob.session
        if hang_up:
            reload(site.daemon)
        site.revoke_alice()
        assert read_to_end(alice) == b""
        assert_logged(site.daemon, "client-certificate", "alice was revoked")
        assert http1_get(bob) == (200, HELLO)
    site.await_refusal()
    assert not is_served(contexts[0], site.daemon, session=tickets[0])
    with handshake(contexts[1], site.daemon, session=tickets[1]) as again:
        assert again.session_reused != hang_up


@pytest.mark.parametrize("who", ["client", "layer", "middlebox", "relayed", "origin", "peeled"])
def test_a_tunnel_ends_when_a_party_on_its_path_is_revoked(world, who):
    alice, path = world.ca.client("alice"), put(world.file("live.crl"), crl(world.ca))
    guard, arguments = {"client_ca": world.ca.pem, "crl": path}, as_client(alice)
    site = {"client": guard, "middlebox": {"crl": path}}.get(who, {})
    mine = {"ca": world.ca.pem, **keys_of(alice)}
    if who == "layer":
        site = {"layers": [inner_layers(world, 1)[0][0] | {"client-ca": world.ca.pem, "crl": path}]}
        arguments = ["--config", world.write_config({"layers": [mine]})]
    with Target(echo) as target:
        hop = server = world.server(tunnels=[target], **site)
        if who == "peeled":
            hop = peeler(world, "edge.test", [inside(world, "edge.test", server)], **guard)
            arguments = ["--config", world.write_config({"layers": [mine | {"name": "edge.test"}]})]
        elif who in ("middlebox", "relayed", "origin"):
            hop = world.middlebox(server, **(guard if who != "middlebox" else {}))
        revoked = {"middlebox": world.ca.middlebox(), "origin": world.ca.server()}.get(who, alice)
        with connect(forward(world, hop, target, *arguments)) as peer:
            say(peer)
            put(path, crl(world.ca, revoked))
            assert read_to_end(peer) == b""
    assert "was revoked" in wait_until(
        lambda: "revoked" in (text := (server if site else hop).output.read_text()) and text, "why"
    )


def test_a_draining_daemon_still_takes_up_lists(world):
    alice, path = world.ca.client("alice"), put(world.file("live.crl"), crl(world.ca))
    top = {"timeouts": {"drain": "1h"}}
    with Target(echo) as target:
        server = world.server(tunnels=[target], client_ca=world.ca.pem, crl=path, top=top)
        with connect(forward(world, server, target, *as_client(alice))) as peer:
            say(peer)
            with logging(server, "stopping"):
                server.process.terminate()
            put(path, crl(world.ca, alice))
            assert read_to_end(peer) == b""
    assert server.process.wait(30) == 0


def test_a_client_whose_ca_goes_loses_its_connection(world, stranger):
    carol = stranger.client("carol")
    cas = put(world.file("ca.pem"), world.ca.pem.read_bytes() + stranger.pem.read_bytes())
    path = put(world.file("live.crl"), crl(world.ca) + crl(stranger))
    server = world.server(client_ca=cas, crl=path)
    with handshake(as_stock(world, carol), server) as connection:
        assert http1_get(connection) == (200, HELLO)
        put(cas, world.ca.pem)
        assert read_to_end(connection) == b""
    assert_logged(server, "client-certificate", 'its issuer "Stranger CA" is unknown')


def test_a_revoked_middlebox_is_no_longer_endorsed(world):
    path = put(world.file("live.crl"), crl(world.ca))
    server = world.server(endorse=[world.ca.middlebox().pem], crl=path)
    command = ["--cacert", world.ca.pem, "--via", world.middlebox(server), f"https://{ORIGIN}/"]
    assert world.client(*command).code == 0
    with logging(server, "reloaded"):
        put(path, crl(world.ca, world.ca.middlebox()))
    assert "no middlebox CA is configured" in world.client(*command).err


# ---- Cost ----

SITES = 200


def bytes_read(daemon):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{daemon.process.pid}/io").read_text())[1])


def resident_kib(daemon):
    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def many_sites(world, **keys):
    """The first is the origin. Each has files of its own."""
    world.build = RELEASE_BUILD
    first, rest = world.ca.server(), world.ca.server("*.many.test")
    certs = [live(world, rest if n else first) for n in range(SITES)]
    names = [ORIGIN, *(f"s{n}.many.test" for n in range(1, SITES))]
    sites = [
        world.site(cert, names=[name], **keys) for cert, name in zip(certs, names, strict=True)
    ]
    return world.daemon("server", {"sites": sites, "timeouts": {"idle": "1h"}}), certs


def test_a_renewal_among_many_sites_reads_and_pins_only_what_changed(world):
    path = put(world.file("live.crl"), crl(world.ca))
    server, certs = many_sites(world, crl=path)
    context, whole = client_context(world), resident_kib(server)
    with ExitStack() as stack:
        idle = stack.enter_context(handshake(context, server, "s1.many.test"))
        http1_get(idle)
        before = bytes_read(server)
        for number in range(3):
            http1_get(stack.enter_context(handshake(context, server)))
            with logging(server, "reloaded"):
                live(world, world.ca.server(ORIGIN, f"renewal{number}.test"), certs[0])
                put(path, crl(world.ca))
        assert bytes_read(server) - before < SITES * certs[1].pem.stat().st_size / 4
        assert resident_kib(server) - whole < whole / 4
        with handshake(context, server, "s1.many.test", session=idle.session) as again:
            assert again.session_reused


def test_an_idle_connection_pins_little_of_what_sighup_replaced(world):
    server, _ = many_sites(world)
    context, whole = client_context(world), resident_kib(server)
    with ExitStack() as stack:
        for _ in range(8):
            http1_get(stack.enter_context(handshake(context, server)))
            reload(server)
        assert resident_kib(server) < 5 * whole
