"""Whether a download through two middleboxes fills a long, fast link."""

from .. import download, network, nginx, ours
from ..lab import MB, Lab
from ..results import Result, Row, interleave

MEGABITS = 100
TCP_SHARE = 1448 / 1500  # Of a packet, what IP and TCP with timestamps leave for data.


def run(lab: Lab) -> Result:
    # Windows are per segment, so the hardest case has all of the delay on one.
    links = [network.Link(0), network.Link(100, MEGABITS), network.Link(0)]
    client, *hosts = network.chain(lab, links)
    file = lab.file(max(lab.scaled(32 * MB), 12 * MB))
    audited = ours.path(lab, hosts)[0]
    direct = nginx.origin(lab, hosts[2], lab.cores)
    trials = {
        "ours": lambda: download.audited(lab, audited, file, client),
        "curl": lambda: download.curl(lab, direct, file, client),
    }
    runs = interleave(lab.rounds, trials, warm_up=False)
    rate = {name: [one.megabits for one in runs[name]] for name in runs}
    time = {name: [one.seconds for one in runs[name]] for name in runs}
    link = [MEGABITS * TCP_SHARE] * lab.rounds
    return Result(
        [
            Row("Steady rate", "Mbit/s", rate["ours"], "the link's TCP data", link, at_least=0.95),
            Row("Steady rate", "Mbit/s", rate["ours"], "curl from nginx", rate["curl"]),
            Row("Whole download", "s", time["ours"], "curl from nginx", time["curl"]),
        ]
    )
