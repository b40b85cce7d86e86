"""Jobs that overlap: none waits for ever, undoes another's work, or costs anything once its callers have left."""
import errno
import lzma
import os
import re
import resource
import shutil
import signal

from support import mount
from support.base import wait_until
from support.mount import read
from support.programs import build_dwz_pair, objcopy
from support.samples import install_sample, mark, program_that_waits, sample, sample_id
from support.servers import MockServer

USER_QUOTA = 1024
FEW_THREADS = 100


class WithServer(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.server = MockServer(self)

    def mount(self, *flags, **options):
        return super().mount("--debuginfod", self.server.url, "--fallback-wait", "0", *flags, **options)


class Scanning(WithServer):
    def test_jobs_that_wait_for_the_scan_leave_it_room_to_unpack(self):
        plain, program, common = build_dwz_pair(self.folder / "build", "/absent/scanned.debug")
        programs = [self.write(f"bin/{number}", read(program)) for number in range(18)]
        blocker = program_that_waits(self.folder, self.server)
        tree = self.folder / "tree"
        tree.mkdir()
        fs = self.mount("--scan", tree, "--jobs", "1", "--max-wait", "20")

        # A stopped worker keeps all the others queued, so that they start before the scan does.
        blocked = self.threads.submit(read, fs.gsym(blocker))
        wait_until(lambda: self.server.requests)
        worker, = fs.workers()
        os.kill(worker, signal.SIGSTOP)
        self.server.gate.set()
        wait_until(lambda: fs.metric("jobs_running") == 1)
        readers = [self.threads.submit(read, fs.gsym(path)) for path in programs]
        wait_until(lambda: fs.metric("jobs_queued") == len(programs))
        for number in range(4):
            self.write(f"tree/{number}.ko.xz", lzma.compress(sample(number)))
        shutil.move(common, tree)
        os.kill(worker, signal.SIGCONT)

        self.assertEqual({reader.result(60) for reader in readers}, {self.converted(plain)})
        self.assertIn(b"store_twice", blocked.result(60))
        self.assertIn(mark(3), read(fs.gsym(sample_id(3))))


class Uploading(WithServer):
    def check_upload_outlasts(self, slow_file, *flags):
        """The upload comes while the job for its ID waits for a server to send `slow_file`."""
        upload = self.write("upload", sample(1))
        wanted = self.converted(upload)
        self.server.offer(sample_id(1), self.server.held(slow_file))
        fs = self.mount("--exact-size")
        slow = self.threads.submit(read, fs.gsym(sample_id(1)))
        wait_until(lambda: self.server.requests)
        fs.command("cache", "add", *flags, upload)
        self.server.gate.set()
        slow.result(30)
        wait_until(lambda: not re.search("^job:", fs.status, re.M))
        self.assertEqual(read(fs.gsym(sample_id(1))), wanted)
        self.assertIn(f"(1 IDs, {flags.count('--pin')} pinned)", fs.status)
        fs.stop()
        self.server.routes.clear()
        self.assertEqual(read(self.mount().gsym(sample_id(1))), wanted)

    def stripped(self):
        return read(objcopy(self.write("whole", sample(1)), self.folder / "stripped", "--strip-debug"))

    def test_pinned_upload_outlasts_a_slower_result_with_symbols_only(self):
        self.check_upload_outlasts(self.stripped(), "--pin")

    def test_unpinned_upload_outlasts_a_slower_result_with_symbols_only(self):
        self.check_upload_outlasts(self.stripped())

    def test_pinned_upload_outlasts_a_slower_result_that_is_as_good(self):
        self.check_upload_outlasts(sample(1, marked=2), "--pin")


class Leaving(WithServer):
    def setUp(self):
        super().setUp()
        # The server may have to hold a connection for each caller.
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)

    def time_out(self, names):
        list(self.threads.map(lambda name: self.assertErrno(errno.ETIMEDOUT, read, name), names))

    def check_unburdened(self, fs):
        local = fs.gsym(install_sample(self.debug, 5000))

        def read_unless_late():
            """The short --max-wait holds for this caller too."""
            try:
                return read(local)
            except TimeoutError:
                return None
        self.assertIn(mark(5000), wait_until(read_unless_late))
        wait_until(lambda: fs.thread_count() < FEW_THREADS)

    def test_callers_of_one_name_leave_nothing_behind_but_their_job(self):
        digits, _ = self.install(program_that_waits(self.folder, self.server))
        fs = self.mount("--max-wait", "0.5")
        self.time_out([fs.gsym(digits)] * USER_QUOTA)
        self.check_unburdened(fs)
        self.assertRegex(fs.status, rf"job: +{digits}: .*, 0 waiting\n")
        self.server.gate.set()
        wait_until(lambda: fs.conversions == 2)
        self.assertIn(b"store_twice", read(fs.gsym(digits)))
        self.assertEqual(fs.conversions, 2)

    def test_callers_of_many_ids_leave_nothing_behind_but_their_jobs(self):
        self.server.otherwise = self.server.held(b"", 404)
        offered = range(0, USER_QUOTA, 64)
        for number in offered:
            self.server.offer(sample_id(number), self.server.held(sample(number)))
        # Without --exact-size, a caller that leaves during the lookup has asked for no conversion.
        fs = self.mount("--max-wait", "0.5", "--exact-size")
        self.time_out(fs.gsym(sample_id(number)) for number in range(USER_QUOTA) if number not in offered)
        # In that crowd, a caller's time can be up before it has a job.
        self.time_out(fs.gsym(sample_id(number)) for number in offered)
        self.check_unburdened(fs)
        self.server.gate.set()
        wait_until(lambda: fs.conversions == 1 + len(offered), 120)
        for number in offered:
            self.assertIn(mark(number), read(fs.gsym(sample_id(number))))
        self.assertEqual(fs.conversions, 1 + len(offered))

    def test_killed_caller_no_longer_counts_as_waiting(self):
        program = program_that_waits(self.folder, self.server)
        fs = self.mount()
        callers = [self.start("cat", fs.gsym(program)) for _ in range(3)]
        for count in 3, 2, 1, 0:
            wait_until(lambda: re.search(rf"^job: +{program}: .*, [\d.]+ s, {count} waiting$", fs.status, re.M))
            if callers:
                callers.pop(0).kill()
        self.server.gate.set()
        wait_until(lambda: fs.conversions == 1)
