"""SIGKILL at any moment leaves no partial result and loses no committed one.

GSYMFS_KILLS sets the number of kills, and GSYMFS_SEED the random choices."""
import contextlib
import os
import random
import signal
import threading
import time

from support import mount
from support.mount import read
from support.samples import install_sample, renumber, sample, sample_id

KILLS = int(os.environ.get("GSYMFS_KILLS", "15"))
SIZES = (0, 200, 3000)
NAMES = 60


class Kills(mount.TestCase):
    def keep_reading(self, fs, seed, stop, has_checked):
        """Returns the number of bytes that it checked."""
        generator, checked = random.Random(seed), 0
        while not stop.is_set():
            number = generator.randrange(NAMES)
            try:
                content = read(fs.gsym(sample_id(number)))
            except OSError:
                continue
            self.assertTrue(content == renumber(self.wanted[number % len(SIZES)], number), number)
            checked += len(content)
            has_checked.set()
        return checked

    def test_every_kill_is_followed_by_a_clean_start_and_a_clean_check(self):
        self.wanted = [self.converted(self.write("model", sample(0, kib))) for kib in SIZES]
        for number in range(NAMES):
            install_sample(self.debug, number, SIZES[number % len(SIZES)])
        generator = self.random()
        uploads, checked = [], 0
        for turn in range(KILLS + 1):
            fs = self.mount("--cache-size", "24M", "--miss-ttl", "0")
            self.assertEqual(fs.log.splitlines(), [f"gsymfs: {fs.point}: cleared a dead mount"] * (turn > 0) + [f"gsymfs: mounted at {fs.point}"])
            self.assertEqual(fs.command("cache", "check")[0]["damaged"], [])
            for number in uploads:
                self.assertEqual(read(fs.gsym(sample_id(number))), renumber(self.wanted[0], number))
            if turn == KILLS:
                break
            stop, has_checked = threading.Event(), threading.Event()
            readers = [self.threads.submit(self.keep_reading, fs, generator.random(), stop, has_checked) for _ in range(4)]
            try:
                fs.command("cache", "add", "--pin", self.write("upload", sample(1000 + turn)))
                uploads.append(1000 + turn)
                self.assertTrue(has_checked.wait(60), "no reader has got a file")
                time.sleep(generator.uniform(0, 0.2))
                for worker in fs.workers()[:turn % 2]:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(worker, signal.SIGKILL)
                    time.sleep(generator.uniform(0, 0.05))
                fs.kill()
            finally:
                stop.set()
                checked += sum(reader.result(30) for reader in readers)
        print(f"{checked} bytes checked")
        self.assertGreater(checked, 0)
        # What the kills left half written has been given back.
        stats, = fs.command("cache", "stats")
        self.assertLessEqual(stats["file_bytes"], 24 << 20)
