"""The shared tier on SeaweedFS's S3 server, with authentication on. It needs `weed` on PATH."""
import errno
import os

from support.base import wait_until
from support.fleet import FleetCase
from support.mount import read
from support.samples import install_sample, mark, sample_id
from support.seaweed import Store


class Seaweed(FleetCase):
    def test_fleet_shares_through_a_bucket(self):
        store = Store(self)
        url = "s3://symbols/env=prod/a b+c"
        self.assertNotIn("hush/", self.check_second_node_converts_nothing(url, env=store.keys("writer")))

        reader = self.node("reader", url, "--remote-write", env=store.keys("reader"))
        self.assertIn(mark(1), read(reader.gsym(sample_id(1))))
        self.assertEqual(reader.conversions, 0)
        read(reader.gsym(install_sample(self.debug, 3)))
        wait_until(lambda: "not uploaded" in reader.log)

        stranger = self.node("stranger", url, env=store.keys("reader", "mistaken"))
        self.assertIn(mark(1), read(stranger.gsym(sample_id(1))))
        self.assertEqual(stranger.conversions, 1)
        self.assertErrno(errno.EIO, os.stat, stranger.gsym(sample_id(4)))
        self.assertIn("check AWS_SECRET_ACCESS_KEY", stranger.info(sample_id(4)))
        for name, place, words in ("nobody", url, "check AWS_ACCESS_KEY_ID"), ("writer", "s3://other", "the bucket does not exist"):
            lost = self.node(f"lost-{name}", place, env=store.keys(name))
            self.assertErrno(errno.EIO, os.stat, lost.gsym(sample_id(4)))
            self.assertIn(words, lost.status)
