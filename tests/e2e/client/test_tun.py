"""IP packets through `tun`, between network namespaces that are made here."""

import os

import pytest
from certificates import as_client
from dishonest import CHEAT
from harness import BUILD, ORIGIN, program, run, wait_until
from nesting import inner_layers
from refusals import assert_logged
from renewals import crl, put


def can_make_devices():
    return run("unshare", "-n", "ip", "tuntap", "add", "mode", "tun").returncode == 0


pytestmark = pytest.mark.skipif(
    not can_make_devices(), reason="needs root, network namespaces and /dev/net/tun"
)


class Host:
    """A network namespace, which lasts as long as the process that holds it."""

    def __init__(self, world):
        self.world = world
        self.enter = []
        self.pid = self.start("unshare", "-n", "sleep", 600).process.pid
        own = os.readlink("/proc/self/ns/net")
        wait_until(lambda: os.readlink(f"/proc/{self.pid}/ns/net") != own, "the namespace")
        self.enter = ["nsenter", "-n", "-t", self.pid]
        self.ip("link set lo up")

    def start(self, *command, until=""):
        started = self.world.spawn(0, *self.enter, *command)
        process, output = started.process, started.output
        wait_until(lambda: until in output.read_text() or process.poll() is not None, until)
        assert until in output.read_text()
        return started

    def run(self, *command):
        return run(*self.enter, *command)

    def ip(self, words):
        done = self.run("ip", *words.split())
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def pings(self, address, *options):
        return self.run("ping", "-c", 1, "-w", 20, *options, address).returncode == 0

    def received(self):
        """The packets that the server has written to its device."""
        rows = map(str.split, self.run("cat", "/proc/net/dev").stdout.decode().splitlines())
        return next(int(row[2]) for row in rows if row[0] == "hopseal0:")

    def daemon(self, name, port, config):
        path = self.world.write_config({"listen": f"0.0.0.0:{port}", "workers": 2, **config})
        return self.start(program(name), "-c", path, until="listening")


class Network:
    """The server's host, and clients' hosts that are each wired to it."""

    def __init__(self, world):
        self.world = world
        self.hub = Host(world)
        self.hosts = 0

    def serve(self, address="192.0.2.1/24", **keys):
        keys = {"root": None, "client_ca": self.world.ca.pem, "tun": {"address": address}, **keys}
        return self.hub.daemon("server", 9443, {"sites": [self.world.site(**keys)]})

    def host(self):
        self.hosts += 1
        host, wire = Host(self.world), f"wire{self.hosts}"
        host.gateway = f"198.18.{self.hosts}.1"
        self.hub.ip(f"link add {wire} type veth peer name {wire} netns {host.pid}")
        for side, last in ((self.hub, 1), (host, 2)):
            side.ip(f"address add 198.18.{self.hosts}.{last}/24 dev {wire}")
            side.ip(f"link set {wire} up")
        return host

    def command(self, host, address, name, *arguments, port=9443):
        cert = name and self.world.ca.client(name)
        return [
            *(program("client"), "tun", "--address", address, "--via", f"{host.gateway}:{port}"),
            *(as_client(cert) if cert else ()),
            *(*self.world.trust(), *arguments, f"https://{ORIGIN}/"),
        ]

    def join(self, address="192.0.2.2/24", name="alice", *arguments, **options):
        host = self.host()
        command = self.command(host, address, name, *arguments, **options)
        host.client = host.start(*command, until="is connected")
        return host


@pytest.fixture
def network(world):
    yield Network(world)
    for started in reversed(world.listeners):
        if started.process.args[0] == "nsenter" and started.process.poll() is None:
            assert started.stop() == 0, started.output.read_text()


@pytest.mark.parametrize("prefix", ["192.0.2.{}/24", "2001:db8::{}/64"])
def test_ping_crosses_for_several_clients(network, prefix):
    def address(number):
        return prefix.format(number).partition("/")[0]

    network.serve(prefix.format(1))
    hosts = [network.join(prefix.format(2), "alice"), network.join(prefix.format(3), "bob")]
    for number, host in enumerate(hosts, 2):
        assert host.pings(address(1))
        assert network.hub.pings(address(number), "-s", 30000)


def test_ping_crosses_a_middlebox_and_an_inner_layer(world, network):
    layers, arguments = inner_layers(world, 1)
    network.serve(layers=layers)
    cert, route = world.ca.middlebox(), world.route("127.0.0.1:9443")
    network.hub.daemon("middlebox", 8443, {"cert": cert.pem, "key": cert.key, "routes": [route]})
    host = network.join("192.0.2.2/24", "alice", "--require", "waf.test", *arguments, port=8443)
    assert host.pings("192.0.2.1")


def test_packets_are_sealed_as_bodies(world, network):
    def overheard(seal, *arguments):
        server = network.serve(seal=seal)
        words = ["eavesdrop", "response", 8444, "127.0.0.1:9443", cert.pem, cert.key, world.ca.pem]
        spy = network.hub.start(BUILD / "tests" / "dishonest-middlebox", *words, until="listening")
        host = network.join("192.0.2.2/24", "alice", *arguments, port=8443)
        assert host.pings("192.0.2.1", "-p", b"s3cret!!".hex())
        assert (host.client.stop(), server.stop()) == (0, 0)
        spy.stop()
        return b"s3cret!!" in spy.output.read_bytes()

    # The eavesdropper listens only on loopback.
    cert, route = world.ca.middlebox(CHEAT), world.route("127.0.0.1:8444", mode="passthrough")
    network.hub.daemon("middlebox", 8443, {"cert": cert.pem, "key": cert.key, "routes": [route]})
    assert overheard(["request-body"])
    assert not overheard(["request-body", "response-body"], "--require-sealed", "response-body")


def test_packets_follow_a_renewed_list(world, network):
    def says(words):
        return words in host.client.output.read_text()

    network.serve()
    path = put(world.file("live.crl"), crl(world.ca))
    host = network.join("192.0.2.2/24", "alice", "--crlfile", path)
    put(path, crl(world.ca))
    wait_until(lambda: says("reloaded"), "the renewal")
    assert host.pings("192.0.2.1")
    assert not says("hopseal-client: (")
    put(path, crl(world.ca, world.ca.server()))
    wait_until(lambda: not host.pings("192.0.2.1", "-w", 1), "the tunnel's end")
    wait_until(lambda: says("was revoked"), "the refusal")


def test_sites_with_one_address_share_its_device(world, network):
    keys = {"client_ca": world.ca.pem, "tun": {"address": "192.0.2.1/24"}}
    sites = [world.site(names=[name], **keys) for name in ("other.test", ORIGIN)]
    network.hub.daemon("server", 9443, {"sites": sites})
    assert network.join().pings("192.0.2.1")
    assert network.hub.ip("-o link").count("hopseal") == 1


def test_a_packet_from_another_source_is_dropped(network):
    network.serve()
    host = network.join()
    host.ip("address add 192.0.2.9/24 dev hopseal0")
    host.run("ping", "-c", 1, "-W", 0.1, "-I", "192.0.2.9", "192.0.2.1")
    assert host.run("ping", "-c", 1, "-W", 20, "-I", "192.0.2.2", "192.0.2.1").returncode == 0
    assert network.hub.received() == 1


@pytest.mark.parametrize(
    ("address", "name", "status", "check", "words"),
    [
        ("192.0.2.1/24", "bob", 403, "route", "192.0.2.1 is the server's own address"),
        ("203.0.113.2/24", "bob", 403, "route", "outside its prefix"),
        ("192.0.2.3/24", None, 403, "client-certificate", "only for a client with a certificate"),
        ("192.0.2.2/24", "bob", 409, "client-certificate", "another client has the address"),
    ],
)
def test_a_claim_is_refused(network, address, name, status, check, words):
    server = network.serve(client_auth="optional")
    alice, other = network.join(), network.host()
    done = other.run(*network.command(other, address, name))
    assert done.returncode == 22 and str(status) in done.stderr.decode()
    assert_logged(server, check, words, status=status)
    assert alice.pings("192.0.2.1")


def test_a_client_takes_over_from_its_own_dead_connection(network):
    network.serve()
    network.join().ip("link set wire1 down")
    assert network.join().pings("192.0.2.1")


def test_the_device_outlasts_a_restart_of_the_server(network):
    server = network.serve()
    host = network.join()
    device = host.ip("-o link show hopseal0")
    assert server.stop() == 0
    network.serve()
    assert host.pings("192.0.2.1")
    assert host.ip("-o link show hopseal0") == device


def test_only_running_takes_the_right_to_make_a_device(world, network):
    site = world.site(client_ca=world.ca.pem, tun={"address": "192.0.2.1/24"})
    config = world.write_config({"listen": "127.0.0.1:9443", "sites": [site]})
    command = ["setpriv", "--bounding-set", "-net_admin", program("server"), "-c", config]
    assert network.hub.run(*command, "--check").returncode == 0
    done = network.hub.run(*command)
    assert done.returncode == 1 and b"CAP_NET_ADMIN" in done.stderr
