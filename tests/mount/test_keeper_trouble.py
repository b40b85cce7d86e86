"""When things stay wrong: a deadly request, a server that cannot start, an old kernel, a hung disk."""
import errno
import os
import signal
import struct
import time

from support import keeper
from support.base import GSYMFS, gsymfs, run, wait_until
from support.keeper import descriptor_count, kill_server, restart, uncached
from support.mount import read, status_of
from support.readers import Readers, make_models
from support.samples import install_sample, mark, sample, sample_id
from support.servers import MockServer

NO_RESEND = {"GSYMFS_NO_RESEND": "1"}


class DeadlyRequest(keeper.TestCase):
    def test_it_fails_after_a_few_tries_and_the_rest_go_on(self):
        models = make_models(self.folder / "models", self.debug, 20)
        server = MockServer(self)
        fs = self.mount("--debuginfod", server.url)
        server.offer(sample_id(100), lambda _: os.kill(fs.server, signal.SIGKILL))
        readers = Readers(self, fs.point, models, 8)
        self.assertErrno(errno.EIO, self.threads.submit(read, fs.gsym(sample_id(100))).result, 60)
        self.assertIn(fs.metric("restarts_total"), range(3, 20))
        self.assertIn("servers keep dying", fs.log)
        readers.finish()

    def test_open_that_waits_meanwhile_is_not_blamed(self):
        server = MockServer(self)
        fs = self.mount("--debuginfod", server.url)
        server.offer(sample_id(1), server.held(sample(1)))
        server.offer(sample_id(2), lambda _: os.kill(fs.server, signal.SIGKILL))
        innocent = self.threads.submit(read, fs.gsym(sample_id(1)))
        wait_until(lambda: server.requests)
        self.assertErrno(errno.EIO, self.threads.submit(read, fs.gsym(sample_id(2))).result, 60)
        server.gate.set()
        self.assertIn(mark(1), innocent.result(30))

    def test_open_that_waits_is_not_blamed_for_a_run_of_kills(self):
        server = MockServer(self)
        server.offer(sample_id(1), server.held(sample(1)))
        fs = self.mount("--debuginfod", server.url)
        innocent = self.threads.submit(read, fs.gsym(sample_id(1)))
        wait_until(lambda: server.requests)
        for _ in range(15):
            os.statvfs(fs.point)
            kill_server(fs)
        server.gate.set()
        self.assertIn(mark(1), innocent.result(30))


class CannotStart(keeper.TestCase):
    def test_tries_grow_rarer_and_health_says_why(self):
        fs = self.mount()
        digits = install_sample(self.debug, 1)
        starts = self.break_program()
        kill_server(fs)
        reader = self.threads.submit(read, fs.gsym(digits))
        self.assertIn("the server cannot start: a library is missing", gsymfs("health", fs.point, status=1).stderr)
        wait_until(lambda: len(starts()) >= 6)
        self.install_program(GSYMFS)
        # Six tries 20 ms apart would take 0.1 s.
        self.assertGreater(starts()[5] - starts()[0], 0.5)
        self.assertIn(mark(1), reader.result(30))
        gsymfs("health", fs.point)
        self.assertIn("a library is missing\ngsymfs: the server cannot start, and will be tried again", fs.log)

    def test_callers_can_be_killed(self):
        server = MockServer(self)
        server.offer(sample_id(1), server.held(sample(1)))
        fs = self.mount("--debuginfod", server.url, "--max-wait", "0")
        early = self.start("cat", fs.gsym(sample_id(1)))
        wait_until(lambda: server.requests)
        self.break_program()
        kill_server(fs)
        late = self.start("cat", fs / ".gsymfs/status")
        time.sleep(0.3)
        for caller in early, late:
            self.assertIsNone(caller.poll())
            caller.kill()
            self.assertEqual(caller.wait(10), -signal.SIGKILL)

    def test_calls_fail_after_max_wait_and_files_closed_meanwhile_are_freed(self):
        fs = self.mount("--max-wait", "1")
        descriptors = descriptor_count(fs.process.pid)
        kept, closed = (self.hold(fs / ".gsymfs/status") for _ in range(2))
        wanted = uncached(kept)
        self.break_program()
        start = time.monotonic()
        kill_server(fs)
        closed.close()
        self.assertErrno(errno.ETIMEDOUT, self.threads.submit(os.listdir, fs.point).result, 30)
        self.assertGreaterEqual(time.monotonic() - start, 1)
        self.install_program(GSYMFS)
        restart(fs)
        self.assertEqual(uncached(kept), wanted)
        kept.close()
        wait_until(lambda: descriptor_count(fs.process.pid) == descriptors)

    def test_mount_can_still_be_ended(self):
        for end in (lambda: fs.process.terminate()), (lambda: run("fusermount3", "-u", fs.point)):
            self.install_program(GSYMFS)
            fs = self.mount()
            self.break_program()
            kill_server(fs)
            end()
            self.assertEqual(fs.process.wait(10), 0, fs.log)
            self.assertFalse(os.listdir(fs.point))


class OldKernel(keeper.TestCase):
    def test_open_files_go_on_and_calls_in_flight_fail(self):
        server = MockServer(self)
        server.offer(sample_id(2), server.held(sample(2)))
        fs = self.mount("--debuginfod", server.url, env=NO_RESEND)
        file = self.hold(fs.gsym(install_sample(self.debug, 1, 300)))
        wanted = self.converted(self.write("model", sample(1, 300)))
        for count, replace in enumerate((kill_server, restart), 1):
            reader = self.threads.submit(read, fs.gsym(sample_id(2)))
            wait_until(lambda count=count: len(server.requests) == count)
            replace(fs)
            self.assertErrno(errno.ECONNABORTED, reader.result, 10)
            self.assertTrue(uncached(file) == wanted)

    def test_restart_fails_no_reader_of_what_is_cached(self):
        models = make_models(self.folder / "models", self.debug, 20)
        fs = self.mount(env=NO_RESEND)
        for model in models.glob("*.gsym"):
            read(fs / model.name)
        readers = Readers(self, fs.point, models, 16)
        for _ in range(10):
            restart(fs)
        readers.finish()


class HungDisk(keeper.TestCase):
    def silent_disk(self, point):
        """Mounts a disk that answers nothing. Whoever's request is read from the result is beyond any signal."""
        point.mkdir()
        device = open("/dev/fuse", "r+b", buffering=0)
        self.addCleanup(device.close)
        run("mount", "-i", "-t", "fuse", "-o", f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0", "silent", point,
            pass_fds=[device.fileno()])
        unique, = struct.unpack_from("8xQ", device.read(1 << 16))
        # A fuse_out_header, and a fuse_init_out that gives only the version, 7.31.
        device.write(struct.pack("IiQII56x", 80, 0, unique, 7, 31))
        return device

    def test_server_that_dies_with_a_thread_stuck_is_replaced(self):
        fs = self.mount()
        file = self.hold(fs.gsym(install_sample(self.debug, 1, 300)))
        wanted = self.converted(self.write("model", sample(1, 300)))
        disk = self.silent_disk(self.folder / "disk")
        self.threads.submit(read, fs.gsym(self.folder / "disk/app"))
        disk.read(1 << 16)
        stuck = fs.server
        kill_server(fs)
        self.assertTrue(self.threads.submit(uncached, file).result(30) == wanted)
        self.assertIn(mark(2), read(fs.gsym(install_sample(self.debug, 2))))
        self.assertEqual(fs.command("cache", "stats")[0]["results"], 2)
        self.assertEqual(status_of(stuck)["Threads"], "2")
        disk.close()
        wait_until(lambda: not os.path.exists(f"/proc/{stuck}"))
        gsymfs("health", fs.point)
