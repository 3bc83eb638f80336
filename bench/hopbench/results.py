"""Taking samples, and the comparisons that an experiment makes of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import TypeVar

T = TypeVar("T")
Trial = Callable[[], float]
Samples = list[float]  # One for each round.


def interleave(
    rounds: int, trials: Mapping[str, Callable[[], T]], warm_up: bool = True
) -> dict[str, list[T]]:
    """Runs each trial once a round, starting one further on each time, so drift hits all alike."""
    names = list(trials)
    samples: dict[str, list[T]] = {name: [] for name in names}
    for name in names if warm_up else []:
        trials[name]()
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            samples[name].append(trials[name]())
    return samples


@dataclass
class Row:
    """Our samples beside a peer's. A target bounds the median of the rounds' ratios."""

    work: str
    unit: str
    ours: Samples
    peer: str
    theirs: Samples
    at_most: float | None = None
    at_least: float | None = None

    def ratios(self) -> Samples:
        return [ours / theirs for ours, theirs in zip(self.ours, self.theirs, strict=True)]

    def target(self) -> float | None:
        return self.at_most or self.at_least

    def missed(self) -> bool:
        ratio = median(self.ratios())
        return not (self.at_least or ratio) <= ratio <= (self.at_most or ratio)


def beside_best(
    work: str, unit: str, ours: Samples, peers: Mapping[str, Samples], at_most: float | None
) -> list[Row]:
    """A row for each peer, cheapest first. The target applies to that one."""
    ranked = sorted(peers, key=lambda name: median(peers[name]))
    return [
        Row(work, unit, ours, name, peers[name], at_most if name == ranked[0] else None)
        for name in ranked
    ]


def race(
    rounds: int,
    work: str,
    unit: str,
    ours: Trial,
    peers: Mapping[str, Trial],
    at_most: float,
    unlike: Mapping[str, Trial] | None = None,
) -> list[Row]:
    """Interleaves our trial with the peers', and compares it with the best. Those in `unlike` do
    other work than the target is about, and come last."""
    samples = interleave(rounds, {"": ours, **peers, **(unlike or {})})
    own = samples.pop("")
    last = [Row(work, unit, own, name, samples.pop(name)) for name in unlike or {}]
    return beside_best(work, unit, own, samples, at_most) + last


@dataclass
class Result:
    rows: list[Row]
    # Medians by a count from 0, for a table and a plot of their own.
    axis: str = ""
    curves: dict[str, list[float]] = field(default_factory=dict)
