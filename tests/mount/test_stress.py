"""Many readers, many names, constant eviction and changing sources, with every byte checked.

GSYMFS_STRESS_SECONDS sets how long it runs, and GSYMFS_SEED the random choices."""
import errno
import mmap
import os
import random
import threading
import time

from support import mount
from support.base import run, sanitizers, wait_until
from support.mount import read
from support.samples import install_sample, renumber, sample, sample_id

SECONDS = float(os.environ.get("GSYMFS_STRESS_SECONDS", "12"))
READERS, NAMES, SIZES = 64, 1000, (0, 3, 20, 150)


def with_mmap(path):
    """Python would hold its lock through the page faults, so the pages are read first."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
        file.read()
        return view[:]


class Stress(mount.TestCase):
    """Even numbers are IDs. Odd ones are paths, whose mark is the count of their replacements."""

    def path(self, number):
        return self.folder / f"bin/{number}"

    def replace(self, number):
        self.begun[number] += 1
        self.write("staging/next", sample(number, SIZES[number // 2 % len(SIZES)], self.begun[number])).rename(self.path(number))
        self.ended[number] += 1

    def pick(self, generator):
        """Half of all picks fall on a few names, so that readers and replacements meet."""
        return generator.randrange(generator.choice((16, NAMES)))

    def keep_replacing(self, seed):
        generator = random.Random(seed)
        while not self.stop.wait(0.01):
            self.replace(self.pick(generator) | 1)

    def keep_reading(self, fs, seed):
        generator, count = random.Random(seed), 0
        while not self.stop.is_set():
            number = self.pick(generator)
            oldest = self.ended[number]
            content = generator.choice((read, with_mmap))(fs.gsym(self.path(number) if number % 2 else sample_id(number)))
            marks = range(oldest, self.begun[number] + 1) if number % 2 else [number]
            model = self.wanted[number // 2 % len(SIZES)]
            self.assertTrue(any(content == renumber(model, number, marked) for marked in marks), (number, marks))
            count += 1
        return count

    def usage(self, fs):
        return fs.mebibytes("RssAnon"), len(os.listdir(f"/proc/{fs.server}/fd"))

    def run_for(self, fs, seconds):
        self.stop = threading.Event()
        tasks = [self.threads.submit(self.keep_reading, fs, self.seeds.random()) for _ in range(READERS)]
        replacer = self.threads.submit(self.keep_replacing, self.seeds.random())
        deadline = time.monotonic() + seconds
        try:
            while time.monotonic() < deadline and not any(task.done() for task in tasks):
                run("ls", "-l", fs / self.folder, fs / ".gsymfs", timeout=60)
                self.assertIn("jobs:", fs.status)
                time.sleep(0.5)
        finally:
            self.stop.set()
        replacer.result(60)
        return sum(task.result(120) for task in tasks)

    def test_no_wrong_byte_no_hang_and_no_growth(self):
        self.wanted = [self.converted(self.write("model", sample(0, kib))) for kib in SIZES]
        self.seeds = self.random()
        self.begun, self.ended = [0] * NAMES, [0] * NAMES
        self.path(0).parent.mkdir()
        for number in range(0, NAMES, 2):
            install_sample(self.debug, number, SIZES[number // 2 % len(SIZES)])
            self.replace(number + 1)
        fs = self.mount("--cache-size", "2M")
        descriptors = self.usage(fs)[1]
        reads, memory = 0, []
        for _ in range(3):
            reads += self.run_for(fs, SECONDS / 3)
            fs.command("cache", "stats")
            wait_until(lambda: self.usage(fs)[1] <= descriptors + 4 and fs.thread_count() < 24)
            time.sleep(1.5)
            memory.append(self.usage(fs)[0])
        print(f"\n{reads} reads, {fs.conversions:.0f} conversions, {fs.metric('cache_evictions_total'):.0f} evictions; "
              f"at rest: {', '.join(f'{size:.1f}' for size in memory)} MiB, {descriptors} then {self.usage(fs)[1]} descriptors")
        self.assertGreater(reads, 0)
        self.assertGreater(fs.metric("cache_evictions_total"), 0)
        self.assertEqual(fs.command("cache", "check")[0]["damaged"], [])
        # Sanitizers hold on to freed memory.
        self.assertTrue(sanitizers() or memory[-1] < min(memory[0] + 8, 32), memory)

    def test_flood_of_names_is_bounded_and_costs_an_open_file_nothing(self):
        digits = install_sample(self.debug, 1, 150)
        fs = self.mount()
        with open(fs.gsym(digits), "rb") as held:
            first = os.open(fs.gsym("first", ".info"), os.O_PATH)
            self.addCleanup(os.close, first)
            for number in range(20000):
                os.stat(fs.gsym(f"{number:0>240}x", ".info"))
            self.assertErrno(errno.ESTALE, read, f"/proc/self/fd/{first}")
            self.assertEqual(held.read(), read(fs.gsym(digits)))
        self.assertTrue(sanitizers() or self.usage(fs)[0] < 16, self.usage(fs))
