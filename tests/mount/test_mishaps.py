"""Uploads go on through kills, restarts, a full disk, damage and deletion, in a seeded order."""
import collections
import contextlib
import glob
import os
import re
import signal
import threading
import time

from support.base import wait_until
from support.keeper import restart, uncached
from support.mount import read
from support.samples import install_sample, sample_id
from support.uploads import PAGE, UploadCase, result_of, root_pages

MISHAPS = int(os.environ.get("GSYMFS_MISHAPS", 60))
SIZES = (0, 20, 100, 300)

# So that the uploads fit on the disk beside their old files, however long the test runs.
MOST_UPLOADS = 150

# These keep their sources, so damage may take their results.
CONVERTED = range(1, 100)


def kib_of(number):
    return SIZES[number % len(SIZES)]


class Mishaps(UploadCase):
    def keep_uploading(self):
        number = CONVERTED.stop
        while not self.is_over.is_set():
            if len(self.acknowledged) < MOST_UPLOADS:
                number += 1
                self.acknowledged += self.upload([number], kib=kib_of(number), status=None)
            self.is_over.wait(0.02)

    def is_held(self):
        """A file that only a command has had would take its bytes with it."""
        with contextlib.suppress(FileNotFoundError):
            return any(os.path.samefile(held, self.cache) for held in glob.glob(f"/proc/{self.fs.process.pid}/fd/*"))
        return False

    def kill(self):
        """Also a server that is still starting."""
        with contextlib.suppress(IndexError, ProcessLookupError):
            os.kill(self.fs.server, signal.SIGKILL)

    def delete(self):
        if not self.is_held():
            return
        names = glob.glob(f"{self.cache}*")
        for name in self.dice.choice([[self.cache], [f"{self.cache}-wal"], [f"{self.cache}-shm"],
                                      sorted(names, key=len), self.dice.sample(names, len(names) // 2)]):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name)

    def damage(self):
        """One page of a file, that has no bytes of a result. Each fact about an upload is in two.

        A new file is spared while it has one page, since nothing would be left to tell that it held nothing.
        """
        offset, content = self.dice.choice(self.pages), self.dice.choice([bytes(PAGE), self.dice.randbytes(PAGE)])
        with contextlib.suppress(FileNotFoundError), open(self.cache, "r+b", buffering=0) as file:
            status = os.fstat(file.fileno())
            if status.st_ino not in self.damaged and max(offset, PAGE) < status.st_size:
                self.damaged.add(status.st_ino)
                os.pwrite(file.fileno(), content, offset)

    def fill(self):
        self.fill_disk(but_kib=self.dice.choice([0, 300, 1500]))

    def make_room(self):
        self.filler.unlink(missing_ok=True)
        for path in self.cache.parent.glob("*.damaged-*"):
            path.unlink(missing_ok=True)

    def convert(self):
        number = self.dice.choice(CONVERTED)
        self.assertTrue(read(self.fs.gsym(install_sample(self.debug, number, kib_of(number)))) == result_of(number, kib_of(number)))

    def remount(self):
        self.make_room()
        while self.files:
            self.files.popitem()[1].close()
        self.fs.process.terminate()
        self.fs.process.wait(120)
        lost = set(re.findall(r": lost (\w+)", self.fs.log))
        self.assertEqual(lost - set(map(sample_id, CONVERTED)), set())
        self.fs = self.mount_when_free()

    def mount_when_free(self):
        def attempt():
            try:
                return self.mount()
            except AssertionError as failure:
                self.assertIn("in use by", str(failure))
                return None
        return wait_until(attempt, 120)

    def check_readers(self):
        if self.acknowledged and len(self.files) < 20:
            number = self.dice.choice(self.acknowledged)
            with contextlib.suppress(FileNotFoundError):
                self.files.setdefault(number, self.hold(self.fs.gsym(sample_id(number))))
        for number, file in self.files.items():
            self.assertTrue(uncached(file) == result_of(number, kib_of(number)), number)

    def test_no_acknowledged_upload_is_lost(self):
        self.dice = self.random()
        self.small_disk(128)
        self.acknowledged, self.files, self.damaged, self.is_over = [], {}, set(), threading.Event()
        self.command("cache", "stats")
        self.pages = [0, PAGE, *(offset for name, offset in root_pages(self.cache).items() if name != "chunks")]
        self.fs = self.mount()
        for kib in SIZES:
            result_of(0, kib)
        mishaps = {"kill": self.kill, "restart": lambda: restart(self.fs), "delete": self.delete,
                   "damage": self.damage, "fill": self.fill, "make room": self.make_room, "convert": self.convert,
                   "remount": self.remount}
        counts = collections.Counter()
        uploader = self.threads.submit(self.keep_uploading)
        try:
            for name in self.dice.choices(list(mishaps), [3, 3, 4, 3, 2, 3, 2, 1], k=MISHAPS):
                counts[name] += 1
                mishaps[name]()
                if self.dice.random() < 0.6:
                    self.check_readers()
                    time.sleep(self.dice.random() * 0.2)
        except BaseException:
            self.make_room()
            print(self.fs.log)
            raise
        finally:
            self.is_over.set()
            uploader.result()
        self.remount()
        self.assertNotIn("lost", self.fs.command("cache", "check", status=None)[0])
        print(f"{len(self.acknowledged)} uploads were acknowledged, through {dict(counts)}")
        self.assertTrue(self.acknowledged)
        for kib in SIZES:
            self.assertServed(self.fs, [number for number in self.acknowledged if kib_of(number) == kib], kib)
