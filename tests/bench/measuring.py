"""What the benchmarks share."""
import contextlib
import itertools
import statistics
import time

from support.mount import Mount

HEADING = "| Measure | Mount | Against | Ratio | Target |\n|---|---:|---:|---:|---:|"
LEGEND = ("Ratio is Mount divided by Against, and Target is the most that the project allows it to be. A cold open may take\n"
          "1.3 times as long as `gsymfs convert`, and 15 ms more to start a worker and pass the bytes through the kernel.")


def timed(function, *arguments, **options):
    """In milliseconds."""
    start = time.perf_counter()
    function(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def in_turn(measure, count):
    """`measure` gives one figure for each peer, so that all peers meet the same noise. Returns each peer's figures."""
    return list(zip(*(measure() for _ in range(count))))


def show(figures, unit="ms"):
    """Their median."""
    middle = statistics.median(figures)
    digits = 3 if middle < 1 else 2 if middle < 2 else 1 if middle < 100 else 0
    return f"{middle:,.{digits}f} {unit}"


def ratio(tops, bottoms):
    """The median of the rounds' ratios, and the least and the most. A lone figure, such as a limit, serves every round."""
    ratios = [top / bottom for top, bottom in zip(tops, itertools.cycle(bottoms))]
    middle = statistics.median(ratios)
    digits = 3 if middle < 0.1 else 2 if middle < 2 else 1 if middle < 20 else 0
    spread = f" ({min(ratios):.{digits}f} to {max(ratios):.{digits}f})" if len(ratios) > 1 else ""
    return f"{middle:.{digits}f}x{spread}"


def row(measure, ours, other, target, unit="ms"):
    print(f"| {measure} | {show(ours, unit)} | {show(other, unit)} | {ratio(ours, other)} | {target} |", flush=True)


@contextlib.contextmanager
def mounted(folder, *flags, cache="cache.db", **options):
    fs = Mount(folder / "mnt", folder / cache, *flags, **options)
    try:
        yield fs
    finally:
        fs.stop()
