"""Every option in the release's --help is still taken, on the command line and in --config."""

import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest
from harness import BUILD, ORIGIN, free_port, program, run, wait_until
from release_compare import assert_kept, with_each
from release_inventory import PROGRAMS, commands
from release_samples import crl_of, pin_of

ABOUT = ("help", "version")
UNKNOWN = "zzzzzzzzzz"


def client_values(world, port):
    """A value for each option of the client that takes one."""
    closed, alice = f"127.0.0.1:{free_port()}", world.ca.client("alice")
    both = world.file("alice.pem")
    both.write_text(alice.pem.read_text() + alice.key.read_text())
    return {
        "url": f"https://{ORIGIN}:{port}/hello.txt",
        "config": world.write_config({"include": True}),
        "policy": world.write_config({"require": ["absent.test"]}),
        "program": "/bin/sh",
        "listen": closed,
        "to": closed,
        "address": "192.0.2.2/24",
        "socket": "socket",
        "header": "Range: bytes=1-3",
        "output": "out",
        "request": "DELETE",
        "data-binary": "text",
        "range": "0-4",
        "continue-at": "6",
        "max-time": "100",
        "max-redirs": "1",
        "retry": "1",
        "retry-delay": "0.5",
        "via": closed,
        "resolve": "other.test:443:127.0.0.1",
        "proxy": f"http://{closed}",
        "noproxy": "*",
        "connect-timeout": "100",
        "cacert": world.ca.client("no authority").pem,
        "middlebox-ca": world.ca.pem,
        "crlfile": crl_of(world.ca),
        "cert": both,
        "key": alice.key,
        "pinnedpubkey": pin_of(alice),
        "known-origins": "known",
        "remember": "key",
        "second-path": closed,
        "second-path-interface": "127.0.0.1",
        "second-path-proxy": f"http://{closed}",
        "require": "absent.test",
        "tls-max": "1.2",
        "ciphers": "ECDHE-ECDSA-AES128-GCM-SHA256",
        "tls13-ciphers": "TLS_CHACHA20_POLY1305_SHA256",
        "curves": "P-384",
        "report": "more-reports",
    }


def daemon_values(world):
    """The same for the daemons and `cert`. With --help, no file is opened."""
    files = dict.fromkeys(["config", "out", "ca", "csr"], world.folder / "absent")
    grant = {"for": ORIGIN, "allow": "respond", "service": "test", "url": "https://waf.test/"}
    return files | grant | {"days": "2", "key-type": "rsa", "reason": "superseded"}


def spellings(option, values):
    """The words for the option in each form that it might have."""
    value = [values[option.name]] if option.argument else []
    forms = {"long": [f"--{option.name}", *value]}
    if option.letter:
        forms["short"] = [f"-{option.letter}", *value]
    if value:
        forms["joined"] = [f"--{option.name}={value[0]}"]
    else:
        forms["negated"] = [f"--no-{option.name}"]
    return forms


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_command_takes_its_options(old_world, released, name):
    values = client_values(old_world, 443) if name == "client" else daemon_values(old_world)

    def parse(build, command, *options):
        words = [word for option in options for word in option]
        return run(program(name, build), *command.words, *words, "--help", cwd=old_world.folder)

    def taken_by_release(command, options):
        """The commands of `cert` share one help text, and not every switch can be negated."""
        if parse(released, command, *options).returncode == 0:
            return options
        return [each for each in options if parse(released, command, each).returncode == 0]

    offered, tried = set(), set()
    for command in commands(released, name):
        if command.words in (["cert"], ["cert", "show"]):
            continue  # they take none of the options in the help text that they share
        options = [option for option in command.options if option.name not in ABOUT]
        offered |= {f"--{option.name}" for option in options}
        every = [spellings(option, values) for option in options]
        for form in ("long", "short", "joined", "negated"):
            taken = taken_by_release(command, [each[form] for each in every if form in each])
            tried |= {words[0] for words in taken}
            done = parse(BUILD, command, *taken)
            assert done.returncode == 0, (command.words, done.stderr)
        assert parse(BUILD, command, [f"--{UNKNOWN}"]).returncode == 2
    assert offered and offered <= tried


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_command_tells_of_itself(released, name):
    for command in commands(released, name):
        for flag in [flag for each in command.options if each.name in ABOUT for flag in each.flags]:
            done = run(program(name), *command.words, flag, text=True)
            assert done.returncode == 0, (command.words, flag, done.stderr)
            assert f"hopseal-{name} " in done.stdout.partition("\n")[0]


def test_every_command_of_the_client_takes_its_keys(old_world, released):
    world = old_world
    values = client_values(world, 443) | {"continue-at": "0", "url": "ftp://origin.test/"}
    values |= {"policy": world.write_config({"version": 1}), "tls-max": "1.3"}
    for command in commands(released, "client"):
        keys = {
            option.name: values[option.name] if option.argument else option.name != "head"
            for option in command.options
            if option.name not in (*ABOUT, "config")
        }
        for build in (released, BUILD):
            start = [program("client", build), *command.words, "--config"]
            if command.words == ["daemon"]:
                assert_the_daemon_starts(world, start, keys)
                continue
            # A command that has read its file goes on to refuse the URL.
            done = run(*start, world.write_config({"version": 1, **keys}), text=True)
            assert done.returncode == 3, (command.words, done.stderr)
            assert run(*start, world.write_config({UNKNOWN: 1, **keys})).returncode == 2


def assert_the_daemon_starts(world, start, keys):
    keys = {key: value for key, value in keys.items() if key != "url"}
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket's path
        path = Path(folder) / "socket"
        config = world.write_config(keys | {"socket": path})
        with subprocess.Popen([*start, config], stderr=subprocess.PIPE) as daemon:
            try:
                wait_until(lambda: path.exists() or daemon.poll() is not None, "the daemon")
                assert daemon.poll() is None, daemon.stderr.read()
            finally:
                daemon.kill()


def test_every_option_of_a_fetch_has_the_same_outcome(old_world, released):
    world = old_world
    world.build = released
    server = world.server(client_ca=world.ca.pem, client_auth="optional")
    via = {"add-header": {"in": "response", "name": "via", "value": "waf"}}
    waf = world.middlebox(server, allow=["response-header:via"], filters=[via])
    values = client_values(world, waf.port)
    common = [*world.trust(), "--resolve", f"{ORIGIN}:{waf.port}:127.0.0.1", values["url"]]

    def outcome(words):
        folder = world.file("cwd")
        folder.mkdir()
        result = world.client(*common, *words, cwd=folder)
        return {
            "status": result.code,
            "output": re.sub(rb"(?m)^date: .*", b"", result.out),
            "files": sorted(path.name for path in folder.iterdir()),
            "reports": result.reports,
        }

    for option in commands(released, "client")[0].options:
        if option.name not in ABOUT:
            words = spellings(option, values)["long"]
            old, new = with_each(world, released, partial(outcome, words))
            assert_kept(old, new, f"with --{option.name}: the fetch")
