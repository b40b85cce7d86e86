"""How long a reader waits while the server is replaced."""
import concurrent.futures
import contextlib
import os
import resource
import threading
import time

from bench.listings import large_cache, list_long
from bench.measuring import in_turn, mounted, row, timed
from support.keeper import kill_server, restart, uncached
from support.samples import mark, sample_id

ENTRIES, OPEN_FILES, LIMIT_MILLISECONDS = 100000, 10000, 1000


def longest_call(fs, replace):
    """statfs always reaches the server."""
    has_ended = threading.Event()

    def keep_asking():
        longest = 0
        while not has_ended.is_set():
            longest = max(longest, timed(os.statvfs, fs.point))
        return longest
    restarts = fs.metric("restarts_total")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        asker = threads.submit(keep_asking)
        try:
            time.sleep(0.1)
            replace(fs)
            if fs.metric("restarts_total") != restarts + 1:
                raise RuntimeError(f"the server was not replaced once:\n{fs.log}")
        finally:
            has_ended.set()
    return asker.result()


def replaced_server(folder, settings):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with mounted(folder, cache=large_cache(folder, ENTRIES)) as fs, contextlib.ExitStack() as stack:
        list_long(fs, fs.point, ENTRIES)
        files = {number: stack.enter_context(open(fs.gsym(sample_id(number)), "rb", buffering=0))
                 for number in range(0, ENTRIES, ENTRIES // OPEN_FILES)}
        killed, restarted = in_turn(lambda: (longest_call(fs, kill_server), longest_call(fs, restart)), settings.rounds)
        if not all(mark(number) in uncached(file) for number, file in files.items()):
            raise RuntimeError("an open file has lost its bytes")
    row(f"The pause after a kill of the server, with {ENTRIES:,} entries and {OPEN_FILES:,} open; against the limit",
        killed, [LIMIT_MILLISECONDS], "1.00")
    row("The same for `gsymfs restart`", restarted, [LIMIT_MILLISECONDS], "1.00")
