"""Times skot beside a peer, after checking that they agree."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from datasets import Data

ROUNDS, PATIENCE = 3, 10  # no new round starts after this many seconds


class Race(NamedTuple):
    """Two ways to do one job. A slow peer does `peer_share` of it: the first values."""

    work: str
    baseline: str
    ours: Callable
    peer: Callable
    units: int
    unit: str = "pair"
    peer_share: float = 1.0
    agree: Callable | None = None
    compiles: bool = True  # whether to make an untimed first call


def first_values_agree(ours, theirs, rtol=1e-9):
    theirs = np.ravel(theirs)
    np.testing.assert_allclose(np.ravel(ours)[: len(theirs)], theirs, rtol=rtol, atol=1e-12)


def roughly(ours, theirs):
    first_values_agree(ours, theirs, rtol=1e-4)


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def features_and_time(transformer, X, test):
    """Return the least time of three to fit and to transform both parts, and the features."""
    rounds = [
        timed(lambda: (transformer.fit_transform(X), transformer.transform(test)))
        for _ in range(ROUNDS)
    ]
    return min(rounds, key=lambda found: found[0])


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def run(race):
    times, start = [], time.perf_counter()
    if race.compiles:
        race.ours()
    while not times or (len(times) < ROUNDS and time.perf_counter() - start < PATIENCE):
        (ours, found), (peer, expected) = timed(race.ours), timed(race.peer)
        (race.agree or first_values_agree)(found, expected)
        times.append((ours / race.units, peer / (race.units * race.peer_share)))
    ours, peer = (duration(statistics.median(column)) for column in zip(*times, strict=True))
    ratio = statistics.median(peer / ours for ours, peer in times)
    shown = f"{ratio:,.0f}" if ratio >= 20 else f"{ratio:.1f}"
    cells = race.work, race.baseline, race.unit, ours, peer, f"{shown}x"
    return f"| {' | '.join(cells)} |"


def row(name, values):
    print(f"| {name} | {' | '.join(f'{value:.1f}' for value in values)} |", flush=True)


def header(*cells):
    print(f"| {' | '.join(cells)} |\n|" + "---|" * len(cells))


def print_tables(description, *functions):
    tables = {table.__name__: table for table in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", required=True, help="the folder of .npz files")
    parser.add_argument("--table", choices=tables, action="append", help="the default is all")
    arguments = parser.parse_args()
    for table in arguments.table or tables:
        tables[table](Data(arguments.data))
        print()
