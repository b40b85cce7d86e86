"""A second fault strikes just before a chosen one of the server's calls on the cache's files."""
import concurrent.futures
import contextlib
import fcntl
import itertools
import os
import signal

from support.base import GSYMFS, run, wait_until
from support.keeper import kill_server, restart, uncached
from support.samples import sample_id
from support.uploads import PAGE, UploadCase, overwrite, result_of, root_pages

# One story in so many is run.
STRIDE = int(os.environ.get("GSYMFS_MOMENTS_STRIDE", 24))
MOMENTS = range(1, 121)
NUMBERS = range(1, 4)

# Before call number $MOMENT it runs $FAULT, unless an earlier server has.
LIBRARY = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void count(void)
{
    static _Atomic int calls;
    if (++calls == atoi(getenv("MOMENT")))
        system(getenv("FAULT"));
}
"""
CALLS_BY_NAME = r"""
#define WRAP(name) int name(const char *path, long second, long third) \
    { if (strstr(path, NAME)) count(); return REAL(name)(path, second, third); }
WRAP(open64) WRAP(stat64) WRAP(rename) WRAP(unlink)
"""
WRITES = r"""
#include <errno.h>
#include <stdio.h>

long readlink(const char *, char *, size_t);
long pwrite64(int file, const void *bytes, size_t size, long offset)
{
    char name[64], path[4096] = "";
    sprintf(name, "/proc/self/fd/%d", file);
    readlink(name, path, sizeof path - 1);
    if (strstr(path, NAME))
        count();
    return REAL(pwrite64)(file, bytes, size, offset);
}

/* As on exFAT. */
int link(const char *from, const char *to) { errno = EPERM; return -1; }
"""
SECOND_FAULTS = ["rm -f cache.db", "rm -f cache.db-wal", "rm -f cache.db*", "kill -9 $PPID", "rm -f cache.db*; kill -9 $PPID",
                 f"find . -name cache.db -size +{PAGE}c -exec dd if=/dev/zero of={{}} count=1 conv=notrunc,nocreat status=none \\;"]


class MomentCase(UploadCase):
    def count_calls(self, wrappers, name):
        self.library = self.folder / "moment.so"
        run("cc", "-w", "-shared", "-fPIC", f'-DNAME="{name}"', "-o", self.library, self.write("moment.c", LIBRARY + wrappers))

    def arm(self, moment, fault):
        armed = self.write("armed", "")
        script = self.write("wrapper", f"""#!/bin/sh
            export MOMENT={moment} FAULT='rm {armed} 2>&- && cd {self.cache.parent} && {{ {fault}; }}'
            ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 LD_PRELOAD={self.library} exec {GSYMFS} "$@"
            """)
        script.chmod(0o755)
        self.install_program(script)
        return armed


class Starting(MomentCase):
    kib = 20

    def strike(self, first_fault):
        if first_fault in self.pages:
            overwrite(self.cache, self.pages[first_fault], bytes(PAGE))
        elif first_fault:
            os.unlink(self.cache.with_name(first_fault))

    def test_uploads_and_open_files_outlast_it(self):
        self.count_calls(CALLS_BY_NAME, "cache.db")
        self.small_disk(4)
        self.upload(NUMBERS)
        self.pages = {"header": 0, **root_pages(self.cache)}
        fs = self.mount()
        files = {number: self.hold(fs.gsym(sample_id(number))) for number in NUMBERS}
        stories = list(itertools.product([None, "header", "results", "cache.db", "cache.db-wal"], [False, True], SECOND_FAULTS, MOMENTS))
        struck = 0
        for story in self.random().sample(stories, len(stories) // STRIDE):
            first_fault, is_full, second_fault, moment = story
            os.kill(fs.server, signal.SIGSTOP)
            self.strike(first_fault)
            if is_full:
                self.fill_disk()
            armed = self.arm(moment, second_fault)
            kill_server(fs)
            try:
                for number, file in files.items():
                    self.assertTrue(uncached(file) == result_of(number, self.kib))
                self.assertServed(fs, NUMBERS)
                try:
                    armed.unlink()
                except FileNotFoundError:
                    struck += 1
                self.filler.unlink(missing_ok=True)
                # A new server notices a late deletion at once. It fails if a late kill meets it.
                wait_until(lambda: restart(fs, status=None).returncode == 0)
                wait_until(lambda: fs.metric("cache_rescuing") == 0 and not any(self.cache.parent.glob("*.rescue-*[0-9]")))
                self.assertEqual(sorted(self.entries()), list(NUMBERS))
                self.assertNotIn("lost", fs.log)
            except BaseException:
                print(story, fs.log[-3000:])
                raise
            for path in self.cache.parent.glob("*.damaged-*"):
                path.unlink()
        print(f"{struck} second faults struck")
        self.assertTrue(struck)


class Storing(MomentCase):
    def test_commit_that_meets_a_full_disk_gives_back_its_room(self):
        def blocks():
            return sum(path.stat().st_blocks for path in self.cache.parent.glob("cache.db*"))
        self.count_calls(WRITES, "cache.db-wal")
        self.small_disk(32)
        self.upload([1])
        armed = self.arm(40, f"dd if=/dev/zero of={self.filler} 2>/dev/null")
        fs = self.mount()
        before = blocks()
        self.assertEqual(self.upload([2], status=1), [])
        self.assertFalse(armed.exists())
        self.assertLessEqual(blocks(), before)
        self.assertServed(fs, [1])


class Saving(MomentCase):
    """The cache is deleted, its rescue is stuck, and the mount ends."""
    kib = 900
    numbers = range(1, 13)

    def setUp(self):
        super().setUp()
        self.count_calls(WRITES, ".rescue-")
        self.small_disk(32)
        self.upload(self.numbers)

    def mount_with_fault(self, moment, fault):
        self.armed = self.arm(moment, fault)
        fs = self.mount()
        os.kill(fs.server, signal.SIGSTOP)
        return fs

    def end(self, fs):
        os.kill(fs.server, signal.SIGCONT)
        fs.process.terminate()

    @contextlib.contextmanager
    def deleted_and_owned_elsewhere(self):
        for path in self.cache.parent.iterdir():
            path.unlink()
        with open(f"{self.cache}.lock", "w", encoding="utf-8") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def assertKept(self, fs):
        fs.process.wait(60)
        self.assertFalse(self.armed.exists())
        self.assertNotIn("lost", fs.log)
        self.filler.unlink(missing_ok=True)
        self.assertEqual(sorted(self.entries()), list(self.numbers), fs.log)
        self.command("cache", "check")
        for path in self.cache.parent.glob("*.damaged-*"):
            path.unlink()

    def test_command_waits_for_a_copy_that_is_half_made(self):
        gate = self.write("gate", "")
        fs = self.mount_with_fault(600, f"while [ -e {gate} ]; do sleep 0.01; done")
        with self.deleted_and_owned_elsewhere():
            self.end(fs)
            wait_until(lambda: not self.armed.exists())
        listing = self.threads.submit(self.entries)
        concurrent.futures.wait([listing], 1)
        gate.unlink()
        self.assertEqual(sorted(listing.result(60)), list(self.numbers))
        self.assertKept(fs)
        self.assertEqual(fs.process.returncode, 0)

    def test_next_server_finishes_the_copy(self):
        fs = self.mount_with_fault(600, "kill -9 $PPID")
        with self.deleted_and_owned_elsewhere():
            self.end(fs)
            fs.process.wait(60)
        self.assertKept(fs)

    def test_next_server_finishes_a_move_on_a_full_disk(self):
        for moment in 1, 100, 700, 1200:
            with self.subTest(moment):
                fs = self.mount_with_fault(moment, "kill -9 $PPID")
                self.fill_disk()
                self.cache.unlink()
                self.end(fs)
                self.assertKept(fs)

    def test_next_server_finishes_the_move_of_an_earlier_copy(self):
        earlier = self.cache.rename(f"{self.cache}.rescue-1")
        self.fill_disk()
        fs = self.mount_with_fault(1200, "kill -9 $PPID")
        earlier.unlink()
        self.end(fs)
        self.assertKept(fs)

    def test_half_copy_of_a_file_that_was_only_moved_is_dropped_if_it_does_not_fit(self):
        fs = self.mount_with_fault(10, "kill -9 $PPID")
        self.fill_disk()
        moved = self.cache.rename(self.cache.with_name("moved"))
        self.end(fs)
        fs.process.wait(60)
        self.assertFalse(self.armed.exists())
        self.assertEqual(list(self.cache.parent.glob("*.rescue-*")), [])
        self.filler.unlink()
        self.cache = moved
        self.assertEqual(sorted(self.entries()), list(self.numbers))

    def test_move_goes_on_when_the_filesystem_keeps_some_of_the_room(self):
        """As ext4 does, for the copy's extents. Only the file's end is left without room."""
        fs = self.mount_with_fault(10, "head -c 4096 /dev/zero > extents")
        os.truncate(f"{self.cache}.lock", 0)
        self.fill_disk()
        self.cache.unlink()
        self.end(fs)
        fs.process.wait(60)
        self.assertFalse(self.armed.exists())
        self.filler.unlink()
        lost = set(self.numbers) - set(self.entries())
        self.assertLessEqual(len(lost), 1)
        for number in lost:
            self.assertIn(sample_id(number), self.command("cache", "check", status=1).stderr)
