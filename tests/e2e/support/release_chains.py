"""Paths on which each party is either the released program or today's.

A chain has one old and one new daemon at each place. The origin's name spells an order, such as
`old-new-old.origin.test`, and each daemon routes by it, so a few daemons serve every order.
"""

import itertools

from harness import BUILD, ORIGIN, wait_until

OLD, NEW = AGES = ("old", "new")
ORIGINS = f"*.{ORIGIN}"


def orders(count):
    """Every way to make `count` parties old or new, each as in "old-new-old"."""
    return ["-".join(ages) for ages in itertools.product(AGES, repeat=count)]


def build_of(age, released):
    return {OLD: released, NEW: BUILD}[age]


def origin_of(order):
    return f"{order}.{ORIGIN}"


class Chain:
    """Each of `places`, from the client onward, is a function that starts a daemon.

    It is given the world and the next hop for each origin. The last one is given `beyond` as that.
    A daemon's certificates are issued by its own build.
    """

    def __init__(self, world, released, places, beyond=None):
        self.world, self.released, self.daemons = world, released, []
        every = orders(len(places))
        hops = {origin_of(order): beyond for order in every}
        for index, place in reversed(list(enumerate(places))):
            pair = {}
            for age in AGES:
                world.build = world.ca.build = build_of(age, released)
                pair[age] = place(world, hops)
            self.daemons.insert(0, pair)
            hops = {origin_of(order): pair[order.split("-")[index]] for order in every}

    def path(self, order):
        """The daemons of that order, from the client onward."""
        return [pair[age] for pair, age in zip(self.daemons, order.split("-"), strict=True)]

    def as_client(self, age):
        """The world, with the client of that age."""
        self.world.build = self.world.ca.build = build_of(age, self.released)
        return self.world

    def fetch(self, client, order, target, *arguments):
        via = self.path(order)[0]
        return self.as_client(client).fetch(via, target, *arguments, origin=origin_of(order))

    def curl(self, order, target, *arguments):
        return self.world.curl(self.path(order)[0], target, *arguments, origin=origin_of(order))


def logged(daemon, target):
    """The daemon's report of the request for `target`, which no other request may have."""

    def found():
        return [line for line in daemon.log() if (line.get("url") or "").endswith(target)]

    (report,) = wait_until(found, f"a report of {target} in {daemon.output}")
    return report
