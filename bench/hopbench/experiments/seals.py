"""What seals add to the CPU of each end, for the fields of a 2 KB exchange and for a large body."""

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

from .. import load, nginx, ours
from ..lab import Daemon, Lab
from ..load import PER_GB, PER_REQUEST, Load, per_gb, per_request
from ..results import Result, Row, Trial, interleave

CIPHER = "aes-256-gcm"
REQUEST = {"cookie": "session=" + "c" * 192, "authorization": "Bearer " + "t" * 193}
RESPONSE = {"set-cookie": "session=" + "c" * 166 + "; Path=/; Secure; HttpOnly"}
FIELDS = [f"request-header:{name}" for name in REQUEST] + ["response-header:set-cookie"]


def run(lab: Lab) -> Result:
    return Result([*_fields(lab), *_bodies(lab)])


def _fields(lab: Lab) -> list[Row]:
    options = [word for pair in REQUEST.items() for word in ("--field", ":".join(pair))]
    small = replace(load.small(lab), options=tuple(options))
    backend = {"backend": f"http://{nginx.application(lab).address}"}

    def server(seal: list[str], keys: Mapping[str, object], measured: bool = True) -> Daemon:
        site = {"headers": RESPONSE, "seal": seal, **keys}
        return ours.server(lab, cores=lab.own_core() if measured else (), site=site)

    ends: dict[str, Callable[[list[str]], Trial]] = {
        "server, with a backend": lambda seal: per_request(lab, server(seal, backend), small),
        "server, with files": lambda seal: per_request(lab, server(seal, {}), small),
        "local proxy": lambda seal: per_request(
            lab, ours.local_proxy(lab, server(seal, {}, False)), small.over("h2")
        ),
        "bare client": lambda seal: _client(lab, server(seal, {}), small, 1e6 / small.requests),
    }
    rows = []
    for end, trial in ends.items():
        us = interleave(lab.rounds, {"open": trial([]), "sealed": trial(FIELDS)})
        work = f"Fields: {end}"
        rows.append(Row(work, PER_REQUEST, us["sealed"], "unsealed", us["open"], at_most=1.1))
    return rows


def _bodies(lab: Lab) -> list[Row]:
    bulk = load.bulk(lab)
    plain, sealed = (
        ours.server(lab, cores=lab.own_core(), site={"seal": seal})
        for seal in ([], ["response-body"])
    )
    scale = 1e9 / (bulk.size * bulk.requests)
    ends: dict[str, dict[str, Trial]] = {
        "server": {
            "open": per_gb(lab, plain, bulk),
            "sealed": per_gb(lab, sealed, bulk),
            "pass": lambda: load.cipher_pass(lab, cipher=CIPHER),
        },
        "bare client": {
            "open": _client(lab, plain, bulk, scale),
            "sealed": _client(lab, sealed, bulk, scale),
            "pass": lambda: load.cipher_pass(lab, "-decrypt", cipher=CIPHER),
        },
    }
    rows = []
    for end, trials in ends.items():
        cost, work = interleave(lab.rounds, trials), f"Body: {end}"
        bound = [sum(pair) for pair in zip(cost["open"], cost["pass"], strict=True)]
        rows.append(Row(work, PER_GB, cost["sealed"], "unsealed, and one pass", bound, at_most=1.0))
        rows.append(Row(work, PER_GB, cost["sealed"], "unsealed", cost["open"]))
    return rows


def _client(lab: Lab, server: Daemon, work: Load, scale: float) -> Trial:
    """The load generator's own CPU: a client's side of a channel, and next to nothing else."""

    def trial() -> float:
        output = lab.run(work.command(lab, server), cores=lab.other_cores())
        return float(json.loads(output)["cpu_seconds"]) * scale

    return trial
