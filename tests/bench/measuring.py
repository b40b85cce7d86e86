"""What the groups of rows in the mount benchmark share."""
import contextlib
import statistics
import time

from support.mount import Mount

HEADING = "| Measure | Mount | Against | Ratio | Target |\n|---|---:|---:|---:|---:|"
LEGEND = ("Ratio is Mount divided by Against, and Target is the most that the project allows it to be. A cold open may take\n"
          "1.3 times as long as `gsymfs convert`, and 15 ms more to start a worker and pass the bytes through the kernel.")


def row(measure, ours, other, target, unit="ms"):
    digits = 3 if other < 1 else 1
    print(f"| {measure} | {ours:.{digits}f} {unit} | {other:.{digits}f} {unit} | {ours / other:.2f} | {target} |", flush=True)


def timed(function, *arguments, **options):
    """In milliseconds."""
    start = time.perf_counter()
    function(*arguments, **options)
    return (time.perf_counter() - start) * 1000


def medians(measure, count):
    """`measure` gives one figure for each peer, so that all peers meet the same noise."""
    return [statistics.median(figures) for figures in zip(*(measure() for _ in range(count)))]


def ratio(tops, bottoms):
    """The median of the rounds' ratios, and the least and the most."""
    ratios = [top / bottom for top, bottom in zip(tops, bottoms)]
    middle = statistics.median(ratios)
    digits = 2 if middle < 2 else 1 if middle < 20 else 0
    return f"{middle:.{digits}f}x ({min(ratios):.{digits}f} to {max(ratios):.{digits}f})"


@contextlib.contextmanager
def mounted(folder, *flags, cache="cache.db", **options):
    fs = Mount(folder / "mnt", folder / cache, *flags, **options)
    try:
        yield fs
    finally:
        fs.stop()
