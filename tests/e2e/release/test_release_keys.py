"""Every key that the release read from a daemon's file, a layer or a policy is still read."""

import itertools
import json

import pytest
import release_samples
from harness import BUILD, ORIGIN, program, run
from release_inventory import found, words_in_sources

URL = f"https://{ORIGIN}/"
UNKNOWN = "zzzzzzzzzz"
KEYS_AT_ONCE = 200  # a mapping holds 256

# For each kind of file: its samples, and a command that reads the file that follows and exits.
KINDS = {
    "middlebox": (release_samples.middlebox, "middlebox", "--check", "-c"),
    "server": (release_samples.server, "server", "--check", "-c"),
    "policy": (release_samples.policy, "client", "policy", "https://plain.test/", "--policy"),
    "layers": (release_samples.client, "client", "policy", URL, "--config"),
}


def mappings(value, trail=()):
    """Each mapping in a file, and the keys and indices that lead to it."""
    if isinstance(value, dict):
        yield trail, value
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from mappings(inner, (*trail, step))


def place_of(trail):
    return tuple(step for step in trail if isinstance(step, str))


def plain_copy(sample):
    """Unlike copy.deepcopy(), it shares no mapping between two places."""
    return json.loads(json.dumps(sample, default=str))


def extended(sample, trail, keys):
    inner = sample = plain_copy(sample)
    for step in trail:
        inner = inner[step]
    inner.update(keys)
    return sample


class Kind:
    def __init__(self, world, samples, name, *arguments):
        self.world, self.samples = world, samples(world)
        self.name, self.arguments = name, arguments

    def read(self, build, sample):
        path = self.world.write_config(sample)
        return run(program(self.name, build), *self.arguments, path, text=True)


@pytest.fixture(params=KINDS)
def kind(request, old_world):
    return Kind(old_world, *KINDS[request.param])


def test_every_key_is_still_read(kind, released):
    for sample in kind.samples:
        for build in (released, BUILD):
            done = kind.read(build, sample)
            assert done.returncode == 0, done.stderr

    # To accept a key proves that it is read only while an unknown key is refused there.
    places = {
        place_of(trail): (sample, trail) for sample in kind.samples for trail, _ in mappings(sample)
    }
    for place, (sample, trail) in places.items():
        done = kind.read(BUILD, extended(sample, trail, {UNKNOWN: 1}))
        assert done.returncode == 2 and UNKNOWN in done.stderr, place


def test_the_samples_lack_no_key_of_the_release(kind, released):
    """Offers the release every other word of its sources, without a value, in each mapping.

    It complains of a key that it reads and that has no value before it does of an unknown one.
    """
    words, used = sorted(words_in_sources(released)), {}
    for sample in kind.samples:
        for trail, mapping in mappings(sample):
            used.setdefault(place_of(trail), set()).update(mapping)
    if kind.arguments[-1] == "--config":
        used[()] = set(words)  # the options, which test_release_options.py tries
    for sample, start in itertools.product(kind.samples, range(0, len(words), KEYS_AT_ONCE)):
        probe = plain_copy(sample)
        for trail, mapping in list(mappings(probe)):
            unused = set(words[start : start + KEYS_AT_ONCE]) - used[place_of(trail)]
            mapping.update(dict.fromkeys([UNKNOWN, *sorted(unused)]))
        assert f'unknown key "{UNKNOWN}"' in kind.read(released, probe).stderr


@pytest.mark.parametrize("origin", [ORIGIN, "other.test", "plain.test"])
def test_a_policy_still_gives_the_same_rules(old_world, released, origin):
    for sample in release_samples.policy(old_world):
        path = old_world.write_config(sample)
        for whose in ("/bin/sh", "/bin/cat", "/bin/ls"):
            command = ["policy", "--policy", path, "--program", whose, f"https://{origin}/"]
            old, new = (run(program("client", b), *command, text=True) for b in (released, BUILD))
            assert (old.returncode, new.returncode) == (0, 0), old.stderr + new.stderr
            rule = r"^  \S+: .*  # .*:\d+$"
            assert sorted(found(rule, new.stdout)) == sorted(found(rule, old.stdout))
