"""A daemon's --check. Each `_error` function asserts the exit status, and returns the message."""

from harness import program, run


def check_config(world, name, config):
    path = world.write_config({"listen": "127.0.0.1:1", **config})
    return run(program(name), "-c", path, "--check", text=True)


def config_error(world, name, config):
    done = check_config(world, name, config)
    assert done.returncode == 2, done.stderr
    return done.stderr


def site_error(world, **keys):
    return config_error(world, "server", {"sites": [world.site(**keys)]})


def route_error(world, allow=(), **keys):
    """Also asserts that the message starts with the file's name, and gives it only once."""
    cert, route = world.ca.middlebox(allow=allow), world.route("127.0.0.1:1", **keys)
    done = check_config(world, "middlebox", {"cert": cert.pem, "key": cert.key, "routes": [route]})
    place = f"{done.args[2]}:"
    assert done.returncode == 2, done.stderr
    assert done.stderr.startswith(place) and done.stderr.count(place) == 1, done.stderr
    return done.stderr
