"""The shared tier on SeaweedFS's S3 server, with authentication on. It needs `weed` on PATH."""
import errno
import json
import os

from support.base import run, wait_until
from support.fleet import FleetCase
from support.mount import read
from support.samples import install_sample, mark, sample_id
from support.servers import free_port, start_server

ACTIONS = {"writer": ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}


class Seaweed(FleetCase):
    def start_store(self):
        identities = [{"name": name, "actions": actions, "credentials": [{"accessKey": name, "secretKey": f"hush/{name}"}]}
                      for name, actions in ACTIONS.items()]
        ports = {f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")}
        (self.folder / "data").mkdir()
        start_server(self, ports["s3.port"], "weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=data",
                     "-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0", "-master.telemetry=false",
                     "-s3.port.iceberg=0",
                     f"-s3.config={self.write('s3.json', json.dumps({'identities': identities}))}",
                     *(f"-{name}={port}" for name, port in ports.items()), cwd=self.folder)
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        wait_until(lambda: "created" in run("weed", "shell", f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}",
                                            input="s3.bucket.create -name symbols\n", status=None, timeout=60).stdout, 90)

    def keys(self, name, secret=None):
        return {"AWS_ENDPOINT_URL": self.endpoint, "AWS_ACCESS_KEY_ID": name, "AWS_SECRET_ACCESS_KEY": secret or f"hush/{name}"}

    def test_fleet_shares_through_a_bucket(self):
        self.start_store()
        url = "s3://symbols/env=prod/a b+c"
        self.assertNotIn("hush/", self.check_second_node_converts_nothing(url, env=self.keys("writer")))

        reader = self.node("reader", url, "--remote-write", env=self.keys("reader"))
        self.assertIn(mark(1), read(reader.gsym(sample_id(1))))
        self.assertEqual(reader.conversions, 0)
        read(reader.gsym(install_sample(self.debug, 3)))
        wait_until(lambda: "not uploaded" in reader.log)

        stranger = self.node("stranger", url, env=self.keys("reader", "mistaken"))
        self.assertIn(mark(1), read(stranger.gsym(sample_id(1))))
        self.assertEqual(stranger.conversions, 1)
        self.assertErrno(errno.EIO, os.stat, stranger.gsym(sample_id(4)))
        self.assertIn("check AWS_SECRET_ACCESS_KEY", stranger.info(sample_id(4)))
        for name, place, words in ("nobody", url, "check AWS_ACCESS_KEY_ID"), ("writer", "s3://other", "the bucket does not exist"):
            lost = self.node(f"lost-{name}", place, env=self.keys(name))
            self.assertErrno(errno.EIO, os.stat, lost.gsym(sample_id(4)))
            self.assertIn(words, lost.status)
