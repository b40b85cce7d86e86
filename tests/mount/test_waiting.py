"""A slow name delays no other, and whoever waits for it can leave."""
import errno
import os
import signal
import subprocess
import sys
import time

from support import mount
from support.base import run, wait_until
from support.mount import read, status_of
from support.samples import install_sample, mark, program_that_waits, sample, sample_id
from support.servers import MockServer

# Python would hide an EINTR by trying again, so the C library is called.
OPEN_WITH_HANDLERS = """
import ctypes, signal, sys
for number in signal.SIGURG, signal.SIGPROF, signal.SIGUSR1, signal.SIGINT:
    signal.signal(number, lambda *_: None)
library = ctypes.CDLL(None, use_errno=True)
sys.exit(ctypes.get_errno() if library.open(sys.argv[1].encode(), 0) < 0 else 0)
"""


class Waiting(mount.TestCase):
    def setUp(self):
        super().setUp()
        self.server = MockServer(self)
        self.program = program_that_waits(self.folder, self.server)

    def mount(self, *flags, **options):
        return super().mount("--debuginfod", self.server.url, "--fallback-wait", "0", *flags, **options)

    def await_waiters(self, fs, count):
        wait_until(lambda: "waiting for a server, " in fs.status and f" {count} waiting\n" in fs.status)

    def stall_worker(self, fs):
        """Leaves the one job holding its slot, with a worker that does nothing."""
        worker, = fs.workers()
        os.kill(worker, signal.SIGSTOP)
        self.server.gate.set()
        wait_until(lambda: fs.metric("jobs_running") == 1)
        return worker

    def start(self, *command):
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def test_cached_files_and_listings_answer_while_twenty_wait(self):
        cached, other = install_sample(self.debug, 1), install_sample(self.debug, 2)
        fs = self.mount("--jobs", "1")
        wanted = read(fs.gsym(cached))
        waiters = [self.threads.submit(read, fs.gsym(self.program)) for _ in range(20)]
        self.await_waiters(fs, 20)
        worker = self.stall_worker(fs)
        queued = self.threads.submit(read, fs.gsym(other))
        wait_until(lambda: fs.metric("jobs_queued") == 1)
        self.assertEqual(self.threads.submit(read, fs.gsym(cached)).result(10), wanted)
        self.assertIn("app.gsym", run("ls", "-l", fs / self.program.parent, timeout=10).stdout)
        self.assertEqual(fs.workers(), [worker])
        os.kill(worker, signal.SIGCONT)
        self.assertEqual(len({waiter.result(30) for waiter in waiters}), 1)
        self.assertIn(mark(2), queued.result(30))
        self.assertEqual(fs.conversions, 3)

    def test_job_that_waits_for_a_server_gives_up_its_slot(self):
        fs = self.mount("--jobs", "1")
        waiter = self.threads.submit(read, fs.gsym(self.program))
        self.await_waiters(fs, 1)
        self.assertIn(mark(1), self.threads.submit(read, fs.gsym(install_sample(self.debug, 1))).result(10))
        self.server.gate.set()
        self.assertIn(b"store_twice", waiter.result(30))

    def test_wait_ends_in_time_and_the_job_goes_on(self):
        fs = self.mount("--max-wait", "0.5")
        self.assertErrno(errno.ETIMEDOUT, read, fs.gsym(self.program))
        self.server.gate.set()
        wait_until(lambda: fs.conversions == 1)
        self.assertIn(b"store_twice", read(fs.gsym(self.program)))
        self.assertEqual(fs.conversions, 1)

    def test_waiter_can_be_ended_while_the_job_goes_on(self):
        fs = self.mount()
        patient = self.threads.submit(read, fs.gsym(self.program))
        for number in signal.SIGKILL, signal.SIGINT, signal.SIGTERM, signal.SIGUSR2:
            caller = self.start("env", "--default-signal", "cat", fs.gsym(self.program))
            self.await_waiters(fs, 2)
            caller.send_signal(number)
            self.assertEqual(caller.wait(5), -number)
            self.assertNotIn(" 2 waiting", fs.status)
        self.server.gate.set()
        self.assertIn(b"store_twice", patient.result(30))

    def test_harmless_signals_do_not_fail_an_open(self):
        fs = self.mount()
        callers = [self.start(sys.executable, "-c", OPEN_WITH_HANDLERS, fs.gsym(self.program)) for _ in range(3)]
        self.await_waiters(fs, 3)
        for number in signal.SIGURG, signal.SIGPROF, signal.SIGUSR1:
            for caller in callers:
                caller.send_signal(number)
            time.sleep(0.1)
        # The kernel sends no second interrupt for these.
        callers[1].send_signal(signal.SIGKILL)
        callers[2].send_signal(signal.SIGINT)
        self.assertEqual([callers[1].wait(5), callers[2].wait(5)], [-signal.SIGKILL, errno.EINTR])
        self.server.gate.set()
        self.assertEqual(callers[0].wait(30), 0)

    def test_unseen_caller_gets_eintr(self):
        self.server.offer(sample_id(1), self.server.held(sample(1)))
        point = self.folder / "mnt"
        fs = self.mount(program=("unshare", "--pid", "--fork", "--kill-child", mount.GSYMFS))
        self.addCleanup(fs.kill)
        caller = self.start(sys.executable, "-c", OPEN_WITH_HANDLERS, point / f"{sample_id(1)}.gsym")
        wait_until(lambda: self.server.requests)
        caller.send_signal(signal.SIGURG)
        self.assertEqual(caller.wait(5), errno.EINTR)

    def test_sigterm_and_sigint_end_everything_under_way(self):
        self.server.offer(sample_id(2), self.server.held(sample(2)))
        cached = install_sample(self.debug, 1)
        for number in signal.SIGTERM, signal.SIGINT:
            fs = self.mount()
            with open(fs.gsym(cached), "rb"):
                asked = len(self.server.requests)
                waiters = [self.threads.submit(read, fs.gsym(name)) for name in (self.program, sample_id(2))]
                wait_until(lambda: len(self.server.requests) == asked + 2)
                worker, = fs.workers()
                os.kill(worker, signal.SIGSTOP)
                fs.stop(number)
            self.assertFalse(os.path.exists(f"/proc/{worker}"))
            for waiter in waiters:
                self.assertErrno(errno.ENOTCONN, waiter.result, 5)

    def test_killed_worker_costs_one_conversion_and_is_remembered(self):
        fs = self.mount()
        waiters = [self.threads.submit(read, fs.gsym(self.program)) for _ in range(3)]
        self.await_waiters(fs, 3)
        os.kill(self.stall_worker(fs), signal.SIGKILL)
        for waiter in waiters:
            self.assertErrno(errno.EIO, waiter.result, 10)
        self.assertErrno(errno.EIO, read, fs.gsym(self.program))
        self.assertIn("the worker died", fs.info(self.program))
        self.assertEqual(fs.metric('failures_total{kind="crashed"}'), 1)
        self.assertEqual(fs.log.count("failed:"), 1)
        self.assertEqual(fs.command("cache", "list"), [[]])
        os.utime(self.program)
        self.assertIn(b"store_twice", read(fs.gsym(self.program)))

    def test_runaway_worker_is_ended(self):
        fs = self.mount("--max-job-time", "2")
        waiter = self.threads.submit(read, fs.gsym(self.program))
        self.await_waiters(fs, 1)
        self.stall_worker(fs)
        self.assertErrno(errno.EIO, waiter.result, 10)
        self.assertIn("--max-job-time", fs.info(self.program))
        self.assertEqual((fs.workers(), fs.metric('failures_total{kind="crashed"}')), ([], 1))

    def test_file_rewritten_under_its_worker_is_read_again(self):
        fs = self.mount()
        waiter = self.threads.submit(read, fs.gsym(self.program))
        self.await_waiters(fs, 1)
        self.program.write_bytes(sample(1))
        self.server.gate.set()
        self.assertEqual(waiter.result(30), self.converted(self.program))

    def test_worker_is_confined_and_dies_with_the_daemon(self):
        fs = self.mount()
        self.threads.submit(read, fs.gsym(self.program))
        self.await_waiters(fs, 1)
        worker, = fs.workers()
        status = status_of(worker)
        self.assertEqual([set(status[name].split()) for name in ("Uid", "Gid", "Groups")], [{"65534"}, {"65534"}, set()])
        self.assertEqual([int(status[name], 16) for name in ("Seccomp", "NoNewPrivs", "CapPrm", "CapEff")], [2, 1, 0, 0])
        self.assertEqual(read(f"/proc/{worker}/oom_score_adj"), b"1000\n")
        self.assertEqual(read(f"/proc/{worker}/environ"), b"")
        held = [os.readlink(f"/proc/{worker}/fd/{number}") for number in os.listdir(f"/proc/{worker}/fd")]
        self.assertEqual([path for path in held if not path.startswith(("socket:", "/memfd:", str(fs.log_path)))], [str(self.program)])
        os.kill(worker, signal.SIGSTOP)
        fs.kill()
        wait_until(lambda: not os.path.exists(f"/proc/{worker}/exe"), 5)

    def test_next_slot_goes_to_the_user_who_has_had_none(self):
        flood = [install_sample(self.debug, number) for number in range(30)]
        single = install_sample(self.debug, 99)
        fs = self.mount("--jobs", "1", "--allow-other")
        waiters = [self.threads.submit(read, fs.gsym(self.program))]
        self.await_waiters(fs, 1)
        worker = self.stall_worker(fs)
        waiters += [self.threads.submit(read, fs.gsym(digits)) for digits in flood]
        wait_until(lambda: fs.metric("jobs_queued") == len(flood))
        waiters.append(self.threads.submit(run, "cat", fs.gsym(single), user=5001))
        wait_until(lambda: fs.metric("jobs_queued") == len(flood) + 1)
        os.kill(worker, signal.SIGCONT)
        for waiter in waiters:
            waiter.result(120)
        self.assertIn(single, [line for line in fs.log.splitlines() if "converted" in line][1])

    def test_slow_open_gets_the_bytes_of_a_quicker_one_even_if_they_were_evicted(self):
        fs = self.mount()
        node = os.open(fs.gsym(self.program), os.O_PATH)
        self.addCleanup(os.close, node)
        slow = self.threads.submit(read, f"/proc/self/fd/{node}")
        self.await_waiters(fs, 1)
        self.write("next", sample(1)).rename(self.program)
        self.assertIn(mark(1), read(f"/proc/self/fd/{node}"))
        fs.command("cache", "remove", "--all")
        self.write("next", sample(2)).rename(self.program)
        self.server.gate.set()
        self.assertIn(mark(1), slow.result(30))

    def test_flood_of_waiters_is_bounded_and_starves_nobody(self):
        digits, other = self.install(self.program)[0], install_sample(self.debug, 1)
        fs = self.mount("--allow-other")
        flood = """
import resource, sys, threading
resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
threading.stack_size(1 << 16)
def ask():
    try:
        open(sys.argv[1]).close()
    except BlockingIOError:
        print(end="x", flush=True)
for _ in range(1100):
    threading.Thread(target=ask).start()
"""
        flooder = self.threads.submit(run, "/usr/bin/python3", "-c", flood, fs.gsym(digits), user=5001)
        self.await_waiters(fs, 1024)
        self.assertIn(mark(1), run("cat", fs.gsym(other), user=5002, text=False, timeout=30).stdout)
        time.sleep(1)
        self.assertIn(" 1024 waiting", fs.status)
        self.server.gate.set()
        self.assertIn("x", flooder.result(120).stdout)
