"""Replicas of `gsymfs serve` that share a bucket of SeaweedFS. It needs `weed` on PATH."""
import http.client
import itertools
import shutil
import threading

from support import serve
from support.base import symbol_address, wait_until
from support.samples import mark, sample, sample_id
from support.seaweed import Store

CLIENTS = 4


class Replicas(serve.TestCase):
    def setUp(self):
        super().setUp()
        self.store = Store(self)
        self.address = symbol_address(self.write("model", sample(0)), mark(0).decode())

    def replica(self, name):
        return self.serve("--remote", "s3://symbols/fleet", name=name, env=self.store.keys("writer"))

    def ask(self, replica, number):
        return replica.lookup({"build_id": sample_id(number), "addresses": [self.address]})

    def assertServes(self, replica, number):
        reply = self.ask(replica, number)
        self.assertEqual(reply.status, 200, reply.body)
        frames = reply.json["modules"][0]["results"][0]["frames"]
        self.assertEqual([(frame["function"], frame["file"], frame["line"]) for frame in frames],
                         [(mark(number).decode(), "/src/sample.c", 3)], reply.body)

    def check_miss_is_forgotten(self, first, second, number):
        """The second is asked for the ID up to the moment at which the first acknowledges it."""
        name = f"/{sample_id(number)}.gsym"
        self.assertEqual(second.get(name).error, (404, "not_found"))
        upload = self.threads.submit(first.upload, sample(number))
        wait_until(lambda: upload.done() or second.get(name).status != 404, 120)
        self.assertEqual(upload.result().status, 200, upload.result().body)
        self.assertServes(second, number)

    def kill_under_load(self, doomed, survivor, numbers):
        """Returns the numbers of the uploads that either has acknowledged."""
        acknowledged = {doomed: [], survivor: []}
        is_killed, is_over = threading.Event(), threading.Event()

        def use(replica):
            try:
                while not is_over.is_set():
                    number = next(numbers)
                    reply = replica.upload(sample(number))
                    self.assertEqual(reply.status, 200, reply.body)
                    acknowledged[replica].append(number)
                    for known in acknowledged[doomed][-3:] + acknowledged[survivor][-3:]:
                        self.assertServes(replica, known)
            except (OSError, http.client.HTTPException):
                if replica is survivor or not is_killed.is_set():
                    raise

        def await_uploads(replica, count):
            wait_until(lambda: len(acknowledged[replica]) >= count or any(client.done() and client.exception() for client in clients), 120)

        self.addCleanup(is_over.set)
        clients = [self.threads.submit(use, replica) for replica in [doomed, survivor] * CLIENTS]
        await_uploads(doomed, CLIENTS + 1)
        is_killed.set()
        doomed.kill()
        shutil.rmtree(doomed.cache.parent)
        await_uploads(survivor, len(acknowledged[survivor]) + CLIENTS)
        is_over.set()
        for client in clients:
            client.result()
        return acknowledged[doomed] + acknowledged[survivor]

    def check_store_is_needed(self, replica, known, unknown):
        self.store.process.kill()
        self.store.process.wait()
        self.assertEqual(replica.get(f"/{sample_id(unknown)}.gsym").status, 503)
        self.assertEqual(replica.get(f"/lines/buildid/{sample_id(unknown)}/debuginfo").status, 503)
        self.assertEqual(self.ask(replica, unknown).status, 503)
        for _ in "first", "repeated":
            self.assertEqual(replica.upload(sample(unknown)).status, 503)
        self.assertServes(replica, known)

    def test_acknowledged_upload_is_served_by_all_and_outlasts_its_replica(self):
        """It is one test, because the store is slow to start."""
        first, second = self.replica("first"), self.replica("second")
        numbers = itertools.count(1)
        self.check_miss_is_forgotten(first, second, next(numbers))
        acknowledged = self.kill_under_load(first, second, numbers)
        fresh = self.replica("fresh")
        for replica, number in itertools.product((second, fresh), acknowledged):
            self.assertServes(replica, number)
        self.assertEqual(fresh.metric("conversions_total"), 0)
        self.check_store_is_needed(fresh, acknowledged[0], next(numbers))
