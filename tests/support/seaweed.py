"""SeaweedFS's S3 server, with authentication on and a bucket `symbols`. It needs `weed` on PATH."""
import json

from support.base import run, wait_until
from support.servers import free_port, start_server

ACTIONS = {"writer": ["Admin", "Read", "Write", "List"], "reader": ["Read", "List"]}


class Store:
    """It runs until the test ends."""

    def __init__(self, test):
        identities = [{"name": name, "actions": actions, "credentials": [{"accessKey": name, "secretKey": f"hush/{name}"}]}
                      for name, actions in ACTIONS.items()]
        ports = {f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")}
        (test.folder / "data").mkdir()
        self.process = start_server(
            test, ports["s3.port"], "weed", "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=data",
            "-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=0", "-master.telemetry=false",
            "-s3.port.iceberg=0",
            f"-s3.config={test.write('s3.json', json.dumps({'identities': identities}))}",
            *(f"-{name}={port}" for name, port in ports.items()), cwd=test.folder)
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        wait_until(lambda: "created" in run("weed", "shell", f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}",
                                            input="s3.bucket.create -name symbols\n", status=None, timeout=60).stdout, 90)

    def keys(self, name, secret=None):
        return {"AWS_ENDPOINT_URL": self.endpoint, "AWS_ACCESS_KEY_ID": name, "AWS_SECRET_ACCESS_KEY": secret or f"hush/{name}"}
