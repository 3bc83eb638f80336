"""Both sides of the limit on the size of a site's endorsements."""

from harness import HELLO, program, run

MOST_BYTES = 32 * 1024


def check(world, certs):
    site = world.site(endorse=[cert.pem for cert in certs])
    config = world.write_config({"listen": "127.0.0.1:1", "sites": [site]})
    return run(program("server"), "-c", config, "--check", text=True)


def endorsed_in(world, size, name):
    """A middlebox's certificate whose endorsement takes `size` bytes on the wire."""
    room = size - (32 + 1 + len(name) + 8 + 2)
    lengths = [room // 64 + (number < room % 64) - 1 for number in range(64)]
    allow = [f"request-header:{number}-".ljust(each, "x") for number, each in enumerate(lengths)]
    return world.ca.middlebox(name, allow)


def test_endorsements_take_32_kib(world):
    certs = [endorsed_in(world, MOST_BYTES // 4, f"cdn{number}.test") for number in range(4)]
    assert world.fetch(world.server(endorse=[cert.pem for cert in certs])).out == HELLO

    certs[0] = endorsed_in(world, MOST_BYTES // 4 + 1, "cdn0.test")
    done = check(world, certs)
    assert done.returncode == 2 and "names and permissions pass 32768 bytes" in done.stderr
