"""Runs the real programs on loopback.

    server = world.server()                          # serves world.www for origin.test
    waf = world.middlebox(server, allow=[...], filters=[...])
    result = world.fetch(waf, "/hello.txt", "--require", "waf.test")
    assert (result.code, result.report["verdict"]) == (0, "audited")

In keyword arguments that become configuration keys, `_` stands for `-` and None removes the key.
"""

import itertools
import json
import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from listening import listening_ports

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HOPSEAL_BUILD", ROOT / "build")).resolve()
# Without sanitizers, for tests that measure memory.
RELEASE_BUILD = Path(os.environ.get("HOPSEAL_RELEASE_BUILD", BUILD)).resolve()
ORIGIN = "origin.test"
URL = f"https://{ORIGIN}"
HELLO = b"hello from the origin\n"
SANITIZER_EXIT = 99

# Tests reach only loopback, whatever proxy this machine has.
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]
# Nor do the developer's own anchors and client.yaml count.
os.environ.pop("CURL_CA_BUNDLE", None)
os.environ["XDG_CONFIG_HOME"] = str(BUILD / "test-config")
for sanitizer in ("ASAN", "UBSAN", "LSAN", "TSAN"):
    os.environ.setdefault(f"{sanitizer}_OPTIONS", f"exitcode={SANITIZER_EXIT}")
# GCC 12's leak check can crash on the thread-local storage of a library loaded late, as GnuTLS is.
os.environ["ASAN_OPTIONS"] += ":intercept_tls_get_addr=0"
os.environ["TSAN_OPTIONS"] += f":suppressions={Path(__file__).with_name('tsan.supp')}"
os.environ["PATH"] += ":/usr/sbin:/sbin"


def program(name, build=BUILD):
    """The path of hopseal-NAME."""
    return build / "bin" / f"hopseal-{name}"


def wait_until(condition, what, seconds=30):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)
    return value


def in_background(function, *arguments):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


# Below the kernel's ephemeral range, and apart for each test process.
PORT_COUNT = 1000
_worker = os.environ.get("PYTEST_XDIST_WORKER", "").removeprefix("gw")
FIRST_PORT = 10000 + (os.getppid() + int(_worker) if _worker else os.getpid()) % 22 * PORT_COUNT
_ports = itertools.cycle(range(FIRST_PORT, FIRST_PORT + PORT_COUNT))


def free_port():
    """One that even a program without SO_REUSEADDR can bind."""
    for port in itertools.islice(_ports, PORT_COUNT):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise AssertionError("no free port")


def is_listening(port):
    """Asks the kernel, because connecting would show in logs and use up one-shot listeners."""
    return port in listening_ports()


def is_waiting(process):
    """Whether all its threads sleep, as they do once a daemon has finished starting."""
    try:
        stats = [path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/stat")]
    except (FileNotFoundError, ProcessLookupError):
        return False
    return all(stat.rpartition(") ")[2][0] not in "RD" for stat in stats)


def peak_memory(process):
    """The most bytes that it has had resident."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def run(*command, **options):
    options = {"capture_output": True, "timeout": 120, **options}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([str(word) for word in command], check=False, **options)
    assert done.returncode != SANITIZER_EXIT, done.stderr
    return done


def settings(defaults, overrides):
    merged = {**defaults, **{key.replace("_", "-"): value for key, value in overrides.items()}}
    return {key: value for key, value in merged.items() if value is not None}


def json_lines(path):
    whole = path.read_text().rpartition("\n")[0] if path.exists() else ""
    return [json.loads(line) for line in whole.splitlines() if line.startswith("{")]


@dataclass
class Cert:
    prefix: Path

    @property
    def pem(self):
        return self.prefix.with_name(self.prefix.name + ".pem")

    @property
    def key(self):
        return self.prefix.with_name(self.prefix.name + ".key")


class Authority(Cert):
    """A certificate authority. Asking twice for the same certificate gives the same files."""

    def __init__(self, folder, name="Test CA", build=BUILD):
        folder.mkdir(exist_ok=True)
        super().__init__(folder / "ca")
        self.build = build
        self.issued = {}
        self._cert("ca", name, "--out", self.prefix)

    def _cert(self, *arguments):
        done = run(program("middlebox", self.build), "cert", *arguments)
        assert done.returncode == 0, done.stderr

    def issue(self, *arguments):
        key = (self.build, arguments)
        if key not in self.issued:
            cert = Cert(self.prefix.with_name(f"{arguments[0]}-{len(self.issued)}"))
            self._cert(*arguments, "--ca", self.prefix, "--out", cert.prefix)
            self.issued[key] = cert
        return self.issued[key]

    def server(self, *names, key_type="p256"):
        return self.issue("server", *(names or [ORIGIN]), "--key-type", key_type)

    def client(self, name, key_type="p256"):
        return self.issue("client", name, "--key-type", key_type)

    def middlebox(self, name="waf.test", allow=(), origins=(ORIGIN,), key_type="p256"):
        words = [word for origin in origins for word in ("--for", origin)]
        words += [word for permission in allow for word in ("--allow", permission)]
        return self.issue("middlebox", name, *words, "--service", "test", "--key-type", key_type)


@dataclass
class Listener:
    """A process that the test started, listening on `port`."""

    process: subprocess.Popen
    port: int
    output: Path  # its stdout and stderr
    config: Path = None

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def __str__(self):
        return self.address

    def log(self):
        return json_lines(self.output)

    def reports(self, count=1):
        """A daemon's logged reports, once there are that many."""

        def enough():
            found = [line for line in self.log() if "verdict" in line]
            return found if len(found) >= count else None

        return wait_until(enough, f"{count} reports in {self.output}")

    def stop(self):
        if self.process.poll() is None:
            self.process.terminate()
        try:
            try:
                return self.process.wait(3)
            except subprocess.TimeoutExpired:
                self.process.terminate()  # a daemon is waiting for a tunnel that the test left open
                return self.process.wait(30)
        finally:
            self.kill()

    def kill(self):
        """Ends it and its children at once. A daemon that was killed need not exit cleanly."""
        try:
            os.killpg(self.process.pid, signal.SIGKILL)
        except ProcessLookupError:
            pass
        self.process.wait()


@dataclass
class Result:
    code: int
    out: bytes
    err: str
    reports: list

    @property
    def report(self):
        return self.reports[-1]

    @property
    def error(self):
        return self.report["error"]


class World:
    def __init__(self, folder, authority):
        self.folder = folder
        self.ca = authority
        self.build = BUILD
        self.listeners = []
        self.numbers = itertools.count()
        self.www = folder / "www"
        self.www.mkdir()
        (self.www / "hello.txt").write_bytes(HELLO)

    def file(self, suffix):
        return self.folder / f"{next(self.numbers)}-{suffix}"

    def spawn(self, port, *command, config=None, **options):
        """Starts any program, which `close` will stop."""
        output = self.file(f"{Path(command[0]).name}.log")
        with output.open("wb") as sink:
            process = subprocess.Popen(
                [str(word) for word in command],
                **{"stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink, **options},
                cwd=self.folder,
                start_new_session=True,
            )
        listener = Listener(process, port, output, config)
        self.listeners.append(listener)
        return listener

    def start(self, port, *command, **options):
        """As `spawn`, and waits until the program listens on `port`."""
        listener = self.spawn(port, *command, **options)
        process = listener.process
        wait_until(lambda: process.poll() is not None or is_listening(port), command[0])
        # It may have more to open. One that is under load from the start never rests.
        deadline = time.monotonic() + 0.1
        wait_until(lambda: is_waiting(process) or time.monotonic() > deadline, command[0])
        assert process.poll() is None, listener.output.read_text()
        return listener

    def write_config(self, config):
        path = self.file("config.yaml")
        path.write_text(json.dumps(config, default=str, indent=1))
        return path

    def daemon(self, name, config, port=None):
        port = port or free_port()
        path = self.write_config({"listen": f"127.0.0.1:{port}", "workers": 1, **config})
        return self.start(port, program(name, self.build), "-c", path, config=path)

    def site(self, cert=None, **keys):
        names = keys.get("names") or [ORIGIN]
        cert = cert or self.ca.server(*names)
        defaults = {"names": names, "cert": cert.pem, "key": cert.key, "root": self.www}
        return settings({**defaults, "middlebox-ca": self.ca.pem}, keys)

    def server(self, port=None, top=None, **site):
        """A server with one site. `top` holds keys for the top of the file."""
        return self.daemon("server", {"sites": [self.site(**site)], **(top or {})}, port)

    def route(self, next_hop, **keys):
        defaults = {"names": [ORIGIN], "next": next_hop and str(next_hop)}
        if keys.get("mode", "terminate") == "terminate":
            defaults |= {"origin-ca": self.ca.pem, "middlebox-ca": self.ca.pem}
        return settings(defaults, keys)

    def middlebox(
        self, next_hop, name="waf.test", allow=(), cert=None, port=None, top=None, **keys
    ):
        """A middlebox with one route, to `next_hop`."""
        cert = cert or self.ca.middlebox(name, allow)
        config = {"cert": cert.pem, "key": cert.key, "routes": [self.route(next_hop, **keys)]}
        return self.daemon("middlebox", {**config, **(top or {})}, port)

    def nginx(self, directives="", http2=True, cert=None):
        """Stock nginx serving `www` for the origin. `directives` go into its server block."""
        port, cert, config = free_port(), cert or self.ca.server(), self.file("nginx.conf")
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        config.write_text(f"""
            daemon off; master_process off; pid {config}.pid; error_log stderr; events {{}}
            http {{
                access_log /dev/stderr;
                {" ".join(f"{kind}_temp_path {config}.{kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{port} ssl {"http2" if http2 else ""};
                    ssl_protocols TLSv1.2 TLSv1.3;
                    ssl_certificate {cert.pem}; ssl_certificate_key {cert.key};
                    root {self.www};
                    {directives}
                }}
            }}""")
        return self.start(port, "nginx", "-e", "stderr", "-c", config)

    def client(self, *arguments, **options):
        """Runs hopseal-client with just these arguments, and --report."""
        report = self.file("report.json")
        command = [program("client", self.build), "--report", report, *arguments]
        done = run(*command, **{"cwd": self.folder, **options})
        err = (done.stderr or b"").decode(errors="replace")
        return Result(done.returncode, done.stdout, err, json_lines(report))

    def trust(self):
        return ["--cacert", self.ca.pem, "--middlebox-ca", self.ca.pem]

    def fetch(self, via, path="/hello.txt", *arguments, origin=ORIGIN, **options):
        """Fetches from the origin by way of `via`, trusting the test CA for everything."""
        url = f"https://{origin}{path}"
        return self.client(*self.trust(), "--via", via, *arguments, url, **options)

    def proxy(self, via, *arguments, origin=ORIGIN):
        """hopseal-client proxy for the origin by way of `via`. Its reports are in its log."""
        port = free_port()
        command = [program("client", self.build), "proxy", "--listen", port, "--report", "-"]
        return self.start(port, *command, *self.trust(), "--via", via, *arguments, origin)

    def curl(self, via, path="/hello.txt", *arguments, origin=ORIGIN, **options):
        command = ["curl", "-sS", "--cacert", self.ca.pem, "--connect-to", f"::{via}"]
        done = run(*command, *arguments, f"https://{origin}{path}", **options)
        return Result(done.returncode, done.stdout, done.stderr.decode(errors="replace"), [])

    def close(self):
        faults = []
        for listener in reversed(self.listeners):
            status = listener.stop()
            ours = Path(listener.process.args[0]).name.startswith("hopseal-")
            if status == SANITIZER_EXIT or (ours and status not in (0, -signal.SIGKILL)):
                faults.append(f"{listener.process.args} gave {status}:")
                faults.append(listener.output.read_text(errors="replace")[-6000:])
        assert not faults, "\n".join(faults)
