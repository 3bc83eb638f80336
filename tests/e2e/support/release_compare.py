"""Holds what a new program writes to what the released one wrote in the same situation."""

from harness import BUILD

# These differ from run to run, or are sentences for people. Only their types have to agree.
VARYING = {"time", "peer", "message"}


def with_each(world, released, scenario):
    """The results of `scenario()` with the released programs, and then with the new ones."""
    results = []
    for world.build in (released, BUILD):
        results.append(scenario())
    return results


def assert_kept(old, new, where="report"):
    """`new` has every key of `old` with the same value. It may have more keys."""
    key = where.rpartition(".")[2]
    assert type(new) is type(old), f"{where} was {old!r}, and is {new!r}"
    if isinstance(old, dict):
        for name, value in old.items():
            assert name in new, f"{where}.{name} is gone"
            assert_kept(value, new[name], f"{where}.{name}")
    elif key == "suspects":
        assert set(old) <= set(new), f"{where} was {old}, and is {new}"
    elif isinstance(old, list):
        if key == "modifications":
            new = [change for change in new if change.get("trust") != "hearsay"]
        assert len(new) == len(old), f"{where} was {old}, and is {new}"
        for before, after in zip(old, new, strict=True):
            assert_kept(before, after, f"{where}[]")
    elif key not in VARYING:
        assert new == old, f"{where} was {old!r}, and is {new!r}"


def keys_in(value):
    """The keys of a JSON value, at any depth."""
    if isinstance(value, dict):
        return set(value) | keys_in(list(value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()
