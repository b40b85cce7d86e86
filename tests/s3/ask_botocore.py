"""For each line of JSON, takes that as the environment, asks S3 for a file with botocore, and prints what came of it."""
import json
import os
import sys

import botocore.config
import botocore.loaders
import botocore.session

loader = botocore.loaders.create_loader()
for line in sys.stdin:
    os.environ.clear()
    os.environ.update(json.loads(line), AWS_MAX_ATTEMPTS="1", PATH=os.defpath, BOTO_CONFIG=os.devnull)
    try:
        session = botocore.session.Session()
        session.register_component("data_loader", loader)
        client = session.create_client("s3", config=botocore.config.Config(s3={"addressing_style": "path"}))
        print(repr(client.get_object(Bucket="symbols", Key="file")), flush=True)
    except Exception as error:  # Some settings end in an AttributeError or a ValueError.
        print(json.dumps(repr(error)), flush=True)
