"""A second fault strikes just before any one of the calls by which a new server names the cache's files."""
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

static void count(const char *path)
{
    static _Atomic int calls;
    if (strstr(path, "cache.db") && ++calls == atoi(getenv("MOMENT")))
        system(getenv("FAULT"));
}

#define WRAP(name) int name(const char *path, long second, long third) \
    { count(path); return ((__typeof__(&name))dlsym(RTLD_NEXT, #name))(path, second, third); }
WRAP(open64) WRAP(stat64) WRAP(rename) WRAP(unlink)
"""
SECOND_FAULTS = ["rm -f cache.db", "rm -f cache.db-wal", "rm -f cache.db*", "kill -9 $PPID", "rm -f cache.db*; kill -9 $PPID",
                 f"find . -name cache.db -size +{PAGE}c -exec dd if=/dev/zero of={{}} count=1 conv=notrunc,nocreat status=none \\;"]


class Moments(UploadCase):
    kib = 20

    def arm(self, moment, fault):
        armed = self.write("armed", "")
        script = self.write("wrapper", f"""#!/bin/sh
            export MOMENT={moment} FAULT='rm {armed} 2>&- && cd {self.cache.parent} && {{ {fault}; }}'
            ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 LD_PRELOAD={self.library} exec {GSYMFS} "$@"
            """)
        script.chmod(0o755)
        self.install_program(script)
        return armed

    def strike(self, first_fault):
        if first_fault in self.pages:
            overwrite(self.cache, self.pages[first_fault], bytes(PAGE))
        elif first_fault:
            os.unlink(self.cache.with_name(first_fault))

    def test_uploads_and_open_files_outlast_it(self):
        self.library = self.folder / "moment.so"
        run("cc", "-w", "-shared", "-fPIC", "-o", self.library, self.write("moment.c", LIBRARY))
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
