"""What both daemons share, tried on the server: command line, common keys, workers and log."""

import contextlib
import fcntl
import os
import resource
import signal
import socket
from pathlib import Path

import pytest
from harness import HELLO, free_port, json_lines, program, run, wait_until


def events(lines, name):
    return [line["message"] for line in lines if line.get("event") == name]


def await_event(daemon, name, count=1):
    wait_until(lambda: len(events(daemon.log(), name)) >= count, name)
    return events(daemon.log(), name)


def config_file(world, port, **top):
    return world.write_config({"listen": f"127.0.0.1:{port}", "sites": [world.site()], **top})


def start(world, **options):
    """As world.server(), with options for the process."""
    port = free_port()
    config = config_file(world, port, workers=1)
    return world.start(port, program("server"), "-c", config, **options)


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def workers_of(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    return [thread for thread in threads if (thread / "comm").read_text() == "worker\n"]


def descriptors_of(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


@contextlib.contextmanager
def connections(daemon, count):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
        yield


@pytest.mark.parametrize("name", ["server", "middlebox"])
def test_help_and_version(name):
    assert b"-c FILE" in run(program(name), "--help").stdout
    assert run(program(name), "--version").stdout.startswith(f"hopseal-{name} ".encode())


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([], "name it with -c FILE"),
        (["--check", "--chekc=1"], 'unknown option "--chekc=1"'),
        (["-c"], "-c needs a file"),
        (["-c", "a", "-c", "b"], "given twice"),
        (["a.yaml"], 'unexpected argument "a.yaml"'),
        (["-c", "missing.yaml"], "missing.yaml: cannot read it: No such file"),
    ],
)
def test_bad_usage(arguments, words):
    done = run(program("server"), *arguments)
    assert (done.returncode, done.stdout) == (2, b"")
    assert words in done.stderr.decode()


@pytest.mark.parametrize(
    "text, message",
    [
        ("", '1:1: the key "listen" is missing'),
        ("lisen: 1", '1:1: unknown key "lisen"; did you mean "listen"?'),
        ("listen: []", "1:9: listen: needs at least one address"),
        ("listen: 70000", '1:9: listen: the port in "70000" is not a number from 1 to 65535'),
        ("listen: 127.0.0.1", '1:9: listen: "127.0.0.1" has no port'),
        ("listen: [1, 127.0.0.1:1]", "1:13: listen: 127.0.0.1:1 is listed twice"),
        (f"listen: {list(range(1, 66))}", "listen: more than 64 addresses"),
        ("listen: 1\nworkers: 0", '2:10: workers: expected a number from 1 to 1024, not "0"'),
        ("listen: 1\nlog: no/such.log", "2:6: log: cannot write to no/such.log: No such file"),
    ],
)
def test_bad_configuration(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    done = run(program("server"), "-c", "a.yaml", cwd=tmp_path)
    assert done.returncode == 2
    assert done.stderr.startswith(b"a.yaml:") and message in done.stderr.decode()


def test_a_port_in_use_stops_a_daemon_but_not_a_check(world):
    first = world.server()
    config = config_file(world, first.port, log="second.log")
    assert run(program("server"), "-c", config, "--check").returncode == 0
    assert not (world.folder / "second.log").exists()
    done = run(program("server"), "-c", config)
    assert done.returncode == 1
    assert f"cannot listen on {first}: Address already in use" in done.stderr.decode()


def test_listens_on_each_address_of_a_list(world):
    bare, named, other = free_port(), free_port(), free_port()
    listen = [bare, f"localhost:{named}", f"127.0.0.2:{other}"]
    wanted = {f"127.0.0.1:{bare}", f"127.0.0.1:{named}", f"127.0.0.2:{other}"}
    if has_ipv6():
        listen.insert(0, f"[::1]:{bare}")
        wanted.add(f"[::1]:{bare}")
    server = world.server(bare, {"listen": listen})
    wait_until(lambda: wanted <= set(events(server.log(), "listening")), "every address")
    for address in wanted:
        assert world.curl(address).out == HELLO


def test_one_worker_for_each_core_by_default(world):
    port = free_port()
    server = world.start(port, program("server"), "-c", config_file(world, port))
    await_event(server, "listening")
    assert len(workers_of(server)) == len(os.sched_getaffinity(0))


def test_connections_spread_evenly(world):
    server = world.server(top={"workers": 4})
    await_event(server, "listening")
    assert len(workers_of(server)) == 4

    def watched():
        """How many descriptors each event loop watches."""
        files = Path(f"/proc/{server.process.pid}/fdinfo").iterdir()
        return [file.read_text().count("tfd:") for file in files]

    with connections(server, 80):
        wait_until(lambda: sum(20 <= count < 25 for count in watched()) == 4, "20 on each worker")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_stops_cleanly_with_connections_open(world, stop):
    server = world.server(top={"workers": 3})
    with connections(server, 30):
        assert world.curl(server).out == HELLO
        server.process.send_signal(stop)
        assert server.process.wait(30) == 0
    assert events(server.log(), "stopping") == [stop.name]


def test_appends_to_the_log_file_while_running(world):
    log = world.folder / "server.log"
    log.write_text('{"earlier": true}\n')
    server = world.server(top={"log": log.name})
    assert world.curl(server).out == HELLO
    wait_until(lambda: any(line.get("status") == 200 for line in json_lines(log)), "the report")
    assert json_lines(log)[0] == {"earlier": True}
    assert events(json_lines(log), "listening") == [server.address]
    assert server.output.read_text() == ""


def test_without_the_access_log_errors_remain(world):
    server = world.server(top={"access-log": False})
    assert world.curl(server).out == HELLO
    assert world.curl(server, origin="other.test").code != 0
    server.reports()
    server.stop()
    assert [bool(report["error"]) for report in server.reports()] == [True]


def test_a_full_disk_loses_lines_and_nothing_else(world):
    log = world.folder / "server.log"
    server = world.server(top={"log": log.name})
    wait_until(lambda: log.stat().st_size, "the first line")
    room, unlimited = log.stat().st_size + 1, resource.RLIM_INFINITY
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (room, unlimited))
    assert world.curl(server).out == HELLO
    wait_until(lambda: log.stat().st_size == room, "a cut line")
    assert world.curl(server).out == HELLO
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_until(lambda: '\n{\n{"' in log.read_text() and "lines-lost" in log.read_text(), "a count")


def test_a_blocked_log_reader_stalls_neither_traffic_nor_exit(world):
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb", buffering=0) as pipe:
        pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        server = start(world, stderr=pipe)
        assert world.curl(server).out == HELLO
        assert server.stop() == 0


def test_raises_its_limit_on_descriptors(world):
    def lower_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 512))

    server = start(world, preexec_fn=lower_limit)
    assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (512, 512)


def test_rests_while_out_of_descriptors_and_recovers(world):
    server = world.server()
    assert world.curl(server).out == HELLO
    limit = descriptors_of(server) + 10
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (limit, limit))

    def sleeps():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])

    with connections(server, 30):
        assert "Too many open files" in await_event(server, "accept-paused")[0]
        before = sleeps()
        wait_until(lambda: sleeps() >= before + 5, "pauses between tries", seconds=8)
    wait_until(lambda: world.curl(server).out == HELLO, "service to resume")
    assert len(events(server.log(), "accept-paused")) == 1
