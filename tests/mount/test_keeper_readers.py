"""No reader sees an error or a signal while servers are killed and replaced.

GSYMFS_KILLS and GSYMFS_RESTARTS set how often, and GSYMFS_SEED the random choices. Restarts go
back and forth between this build and GSYMFS_OTHER_BUILD, or else a copy of this one."""
import contextlib
import os
import pathlib
import signal
import time

from support import keeper
from support.base import BUILD, wait_until
from support.keeper import copy_programs, restart
from support.mount import read
from support.readers import CACHE_SIZE, Readers, make_models

KILLS = int(os.environ.get("GSYMFS_KILLS", "20"))
RESTARTS = int(os.environ.get("GSYMFS_RESTARTS", "4"))


class UnderReaders(keeper.TestCase):
    def other_build(self):
        if "GSYMFS_OTHER_BUILD" in os.environ:
            return pathlib.Path(os.environ["GSYMFS_OTHER_BUILD"]).resolve()
        return copy_programs(self.folder / "other")

    def kill(self, fs, generator):
        """A third of the kills come so soon after the last that they meet a server that is starting."""
        children = pathlib.Path(f"/proc/{fs.process.pid}/task/{fs.process.pid}/children")
        if generator.randrange(3):
            self.assertIn("restarts:", fs.status)
            time.sleep(generator.uniform(0, 0.2))
            self.evictions += fs.metric("cache_evictions_total")
        server = int(wait_until(lambda: children.read_text().split())[-1])
        time.sleep(generator.uniform(0, 0.02))
        with contextlib.suppress(ProcessLookupError):
            os.kill(server, signal.SIGKILL)
        wait_until(lambda: str(server) not in children.read_text().split())

    def test_readers_see_no_error_through_kills_and_restarts(self):
        generator, builds = self.random(), [BUILD, self.other_build()]
        models = make_models(self.folder / "models", self.debug)
        fs = self.mount("--cache-size", CACHE_SIZE)
        self.addCleanup(lambda: readers.process.returncode and print(fs.log[-4000:]))
        readers = Readers(self, fs.point, models, seed=generator.getrandbits(31))
        events, self.evictions = ["kill"] * KILLS + ["restart"] * RESTARTS, 0
        generator.shuffle(events)

        def await_eviction():
            """Under ThreadSanitizer on a busy machine, that can take over half a minute."""
            return wait_until(lambda: readers.check() or fs.metric("cache_evictions_total"), 180)

        await_eviction()
        for event in events:
            readers.check()
            if event == "kill":
                self.kill(fs, generator)
                continue
            self.evictions += await_eviction()
            builds.reverse()
            self.install_program(builds[0] / "gsymfs")
            restart(fs)
            self.assertEqual(os.readlink(f"/proc/{fs.server}/exe"), str(builds[0] / "gsymfs"))
        counts = readers.finish()
        print(f"{counts}; {fs.metric('restarts_total'):.0f} servers took over; {self.evictions:.0f} evictions seen")
        self.assertGreater(min(counts.values()), 0)
        self.assertEqual(fs.log.count("was killed by signal"), KILLS, fs.log)
        self.assertEqual(fs.log.count("was killed by signal 9"), KILLS, fs.log)
        self.assertEqual(fs.command("cache", "check")[0]["damaged"], [])

    def test_readers_notice_a_wrong_byte(self):
        models = make_models(self.folder / "models", self.debug, 1)
        model, = models.glob("*.gsym")
        model.write_bytes(read(model)[:-1] + bytes([read(model)[-1] ^ 1]))
        readers = Readers(self, self.mount().point, models, 1)
        readers.process.wait(30)
        self.assertRaisesRegex(AssertionError, "wrong bytes", readers.check)
