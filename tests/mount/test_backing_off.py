"""A server that fails, or asks for a pause, is left alone."""
import email.utils
import errno
import os
import re
import time

from support import mount
from support.base import wait_until
from support.mount import read
from support.programs import objcopy
from support.samples import mark, sample, sample_id
from support.servers import MockServer

ID = sample_id(1)
OPENS = 20


class BackingOff(mount.TestCase):
    def start(self, reply, *flags, **options):
        self.server = MockServer(self, reply)
        return self.mount("--debuginfod", self.server.url, *flags, **options)

    def rest_of(self, text):
        return int(re.search(r"backed off for (\d+) s more", text)[1])

    def test_failing_file_is_left_alone_and_others_are_not(self):
        for status in 400, 403, 503:
            with self.subTest(status):
                fs = self.start(status, env={"DEBUGINFOD_RETRY_LIMIT": "0"})
                for _ in range(OPENS):
                    self.assertErrno(errno.EIO, read, fs.gsym(ID))
                self.assertLess(len(self.server.requests), 4)
                wait_until(lambda: re.search(f"HTTP {status}.*not asked for again", fs.info(ID)))
                self.server.offer(sample_id(2), sample(2))
                self.assertIn(mark(2), read(fs.gsym(sample_id(2))))
                fs.stop()

    def test_one_file_that_keeps_failing_never_rests_the_server(self):
        fs = self.start(503, env={"DEBUGINFOD_RETRY_LIMIT": "0"})

        def has_failed_four_times():
            self.assertErrno(errno.EIO, read, fs.gsym(ID))
            return len(self.server.requests) >= 4
        wait_until(has_failed_four_times)
        self.assertNotIn("backed off", fs.status)

    def test_server_that_fails_every_file_is_left_alone(self):
        for status in 400, 403, 429, 503:
            with self.subTest(status):
                fs = self.start(status)
                for number in range(OPENS):
                    self.assertErrno(errno.EIO, read, fs.gsym(sample_id(number + 1)))
                self.assertLess(len(self.server.requests), OPENS / 2)
                fs.stop()

    def test_retry_after_is_honoured_up_to_an_hour(self):
        date = email.utils.formatdate(time.time() + 1000, usegmt=True)
        for status, value, wanted in (429, 600, 600), (503, date, 1000), (403, 10**9, 3600):
            with self.subTest(value):
                fs = self.start(lambda handler: handler.send(b"later", status, Retry_After=value))
                for number in range(OPENS):
                    self.assertErrno(errno.EIO, read, fs.gsym(sample_id(number + 1)))
                self.assertEqual(len(self.server.requests), 1)
                for text in fs.status, fs.info(ID):
                    self.assertIn(f"HTTP {status}", text)
                    self.assertTrue(wanted - 100 < self.rest_of(text) <= wanted * 1.25, text)
                fs.stop()

    def test_server_is_asked_again_after_its_rest(self):
        for value in "soon", "Thu, 01 Jan 1998 00:00:00 GMT":
            fs = self.start(lambda handler: handler.send(b"", 429, Retry_After=value))
            self.assertErrno(errno.EIO, read, fs.gsym(ID))
            self.server.offer(ID, sample(1))
            wait_until(lambda: os.access(fs.gsym(ID), os.F_OK))
            self.assertNotIn("backed off", fs.status)
            fs.stop()

    def test_late_hit_does_not_end_a_rest_that_the_server_asked_for(self):
        fs = self.start(lambda handler: handler.send(b"", 429, Retry_After=600))
        self.server.offer(ID, self.server.held(sample(1)))
        reader = self.threads.submit(read, fs.gsym(ID))
        wait_until(lambda: self.server.requests)
        self.assertErrno(errno.EIO, read, fs.gsym(sample_id(2)))
        self.server.gate.set()
        self.assertIn(mark(1), reader.result(30))
        self.assertGreater(self.rest_of(fs.status), 500)

    def test_stall_within_the_body_is_a_silence(self):
        def stall(handler):
            handler.send(bytes(5000), Content_Length=1 << 20)
            self.server.gate.wait(120)
        stripped = objcopy(self.write("whole", sample(1)), self.folder / "stripped", "--strip-debug")
        fs = self.start(stall, "--fallback-wait", "0.3")
        for _ in range(OPENS):
            self.threads.submit(read, fs.gsym(stripped)).result(30)
        self.assertLess(len(self.server.requests), 4)
        self.assertGreater(fs.metric(f'server_requests_total{{server="{self.server.url}",reply="silence"}}'), 0)

    def test_file_past_the_limit_is_fetched_once(self):
        fs = self.start(lambda handler: handler.send(bytes(1 << 20), Content_Length=None), "--max-download", "500K")
        for _ in range(OPENS):
            self.assertErrno(errno.EFBIG, read, fs.gsym(ID))
        self.assertEqual(self.server.paths().count(f"/buildid/{ID}/debuginfo"), 1)
        self.assertRegex(fs.info(ID), "--max-download.*not asked for again")
