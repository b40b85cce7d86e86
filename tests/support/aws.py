"""Shows where a client sends its keys, given AWS's files and variables.

One mock is every endpoint: @URL/NAME in a case is the endpoint NAME. It is also the proxy for https, and
refuses that, so nothing reaches Amazon. An outcome lists the requests: "NAME" for one to STS,
"NAME KEY [TOKEN]" for one to S3, and the host for one to Amazon.
"""
import hashlib
import hmac
import json
import re
import urllib.parse

from support import aws_cases
from support.servers import Handler, MockServer

ISSUED = b"""<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>WEB</AccessKeyId><SecretAccessKey>hush</SecretAccessKey>
<SessionToken></SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration></Credentials>
</AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"""


def describe_signature(handler):
    """The key's ID. The signature is checked as AWS's reference for Signature Version 4 says."""
    headers = handler.headers
    found = re.search(r"Credential=(.*?)/(.*?), ?SignedHeaders=(.*?), ?Signature=(\w+)", headers["Authorization"] or "")
    if not found:
        return "unsigned"
    name, scope, signed, signature = found.groups()
    lines = [f"{header}:{' '.join(headers[header].split())}" for header in signed.split(";")]
    request = "\n".join([handler.command, handler.path, "", *lines, "", signed, headers["x-amz-content-sha256"]])
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()])
    digest = b"AWS4hush"
    for part in *scope.split("/"), text:
        digest = hmac.digest(digest, part.encode(), "sha256")
    return name if digest.hex() == signature else f"{name} with a wrong signature"


class Observer(Handler):
    def note(self, *words):
        self.server.requests.append(" ".join(filter(None, words)))

    def do_CONNECT(self):
        self.note(self.path.removesuffix(":443"))
        self.send(b"", 403)

    def do_POST(self):
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        session = form["RoleSessionName"]
        self.note(self.path.strip("/"), not session.startswith(("gsymfs", "botocore")) and f"as {session}")
        self.send(ISSUED)

    def do_GET(self):
        self.note(self.path[1:].partition("/symbols/")[0], describe_signature(self), self.headers["x-amz-security-token"])
        self.send(b"<Error><Code>NoSuchKey</Code></Error>", 404)


class Cases:
    """For a TestCase with `check(case, env)`, which has a client ask for a file of the bucket `symbols`."""

    def setUp(self):
        super().setUp()
        self.observer = MockServer(self)
        self.observer.RequestHandlerClass = Observer
        self.write("token", "hush.jwt")
        self.write("issued", json.dumps({"Version": 1, "AccessKeyId": "RUN", "SecretAccessKey": "hush"}))

    def prepare(self, case):
        """Writes the files, and returns the variables."""
        def fill(text):
            return text.replace("@URL", self.observer.url).replace("@FOLDER", str(self.folder))
        self.observer.requests.clear()
        env = {"AWS_CONFIG_FILE": str(self.write("config", fill(case.config))),
               "AWS_SHARED_CREDENTIALS_FILE": str(self.write("credentials", fill(case.credentials))),
               "AWS_DEFAULT_REGION": "eu-west-1", "AWS_EC2_METADATA_DISABLED": "true", "HOME": str(self.folder),
               "https_proxy": self.observer.url, **case.env}
        return {name: fill(value) for name, value in env.items() if value is not None}

    def outcome(self):
        return ", ".join(dict.fromkeys(self.observer.requests)) or aws_cases.REFUSED

    def check_all(self, cases):
        for name, case in cases.items():
            with self.subTest(name):
                self.check(case, self.prepare(case))

    def test_endpoints_have_their_order(self):
        self.check_all(aws_cases.PRECEDENCE)

    def test_keys_are_the_profiles_own(self):
        self.check_all(aws_cases.KEYS)

    def test_files_are_read_in_every_form(self):
        self.check_all(aws_cases.SYNTAX)

    def test_forms_that_botocore_misreads(self):
        self.check_all(aws_cases.LENIENT)

    def test_unclear_settings(self):
        self.check_all(aws_cases.UNCLEAR)

    def test_misplaced_endpoints(self):
        self.check_all(aws_cases.MISPLACED)
