"""What seals add to the CPU of each end, for the fields of a 2 KB exchange and for a large body."""

import json
from collections.abc import Callable
from dataclasses import replace

from .. import load, ours
from ..lab import Daemon, Lab
from ..load import PER_GB, PER_REQUEST, Load
from ..results import Result, Row, interleave

CIPHER = "aes-256-gcm"
ENDS = ("server", "client")
REQUEST = {"cookie": "session=" + "c" * 192, "authorization": "Bearer " + "t" * 193}
RESPONSE = {"set-cookie": "session=" + "c" * 168 + "; Path=/; Secure; HttpOnly"}
FIELDS = [f"request-header:{name}" for name in REQUEST] + ["response-header:set-cookie"]

Costs = dict[str, float]  # By end.


def run(lab: Lab) -> Result:
    plain, fields, body = (
        ours.server(lab, cores=lab.own_core(), site={"headers": RESPONSE, "seal": seal})
        for seal in ([], FIELDS, ["response-body"])
    )
    options = [word for pair in REQUEST.items() for word in ("--field", ":".join(pair))]
    small, bulk = replace(load.small(lab), options=tuple(options)), load.bulk(lab)
    micro, giga = 1e6 / small.requests, 1e9 / (bulk.size * bulk.requests)

    def cipher() -> Costs:
        return {
            "server": load.cipher_pass(lab, cipher=CIPHER),
            "client": load.cipher_pass(lab, "-decrypt", cipher=CIPHER),
        }

    exchanges = interleave(
        lab.rounds,
        {"open": _both(lab, plain, small, micro), "sealed": _both(lab, fields, small, micro)},
    )
    bodies = interleave(
        lab.rounds,
        {
            "open": _both(lab, plain, bulk, giga),
            "sealed": _both(lab, body, bulk, giga),
            "cipher": cipher,
        },
    )
    rows = []
    for end in ENDS:
        us = {name: [costs[end] for costs in rounds] for name, rounds in exchanges.items()}
        work = f"2 KB exchange, sealed fields, {end}"
        rows.append(Row(work, PER_REQUEST, us["sealed"], "unsealed", us["open"], at_most=1.1))
    for end in ENDS:
        cost = {name: [costs[end] for costs in rounds] for name, rounds in bodies.items()}
        bound = [sum(pair) for pair in zip(cost["open"], cost["cipher"], strict=True)]
        work = f"Sealed body, {end}"
        rows.append(Row(work, PER_GB, cost["sealed"], "unsealed, and one pass", bound, at_most=1.0))
        rows.append(Row(work, PER_GB, cost["sealed"], "unsealed", cost["open"]))
    return Result(rows)


def _both(lab: Lab, server: Daemon, work: Load, scale: float) -> Callable[[], Costs]:
    def trial() -> Costs:
        before = server.cpu_seconds()
        output = lab.run(work.command(lab, server), cores=lab.other_cores())
        return {
            "server": (server.cpu_seconds() - before) * scale,
            "client": json.loads(output)["cpu_seconds"] * scale,
        }

    return trial
