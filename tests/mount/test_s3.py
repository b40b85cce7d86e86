"""Keys and refusals, on mocks of S3, STS and a container's endpoint that follow AWS's references."""
import datetime
import itertools
import json
import re
import time
import urllib.parse

from support.base import gsymfs
from support.fleet import FleetCase
from support.samples import install_sample, sample_id
from support.servers import MockServer

KEYS = {"AWS_ACCESS_KEY_ID": "ENV", "AWS_SECRET_ACCESS_KEY": "hush"}
TOKEN = "hush" + "t/+=" * 500


def refusal(status, code, more="", **headers):
    body = f'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>{code}</Code><Message>hush</Message>{more}</Error>'
    return lambda handler: handler.send(body.encode(), status, **headers)


def expiry(seconds):
    zone = datetime.timezone(datetime.timedelta(hours=-7))
    return (datetime.datetime.now(zone) + datetime.timedelta(seconds=seconds)).isoformat()


def issued(name, token_name, seconds=3600):
    return json.dumps({"Version": 1, "AccessKeyId": name, "SecretAccessKey": "hush", token_name: TOKEN,
                       "Expiration": expiry(seconds)}).encode()


class S3(FleetCase):
    def setUp(self):
        super().setUp()
        self.store = MockServer(self, refusal(404, "NoSuchKey"))
        self.issuer = MockServer(self)
        self.numbers = itertools.count(10)
        self.env = {"AWS_ENDPOINT_URL": self.store.url, "AWS_ENDPOINT_URL_STS": self.issuer.url,
                    "AWS_CONFIG_FILE": str(self.folder / "config"), "AWS_SHARED_CREDENTIALS_FILE": str(self.folder / "keys")}

    def start(self, url="s3://symbols/fleet", **env):
        return self.node(f"node{next(self.numbers)}", url, env={**self.env, **{name: str(value) for name, value in env.items()}})

    def ask(self, fs):
        """Opens an ID that nobody has, and returns its .info."""
        digits = sample_id(next(self.numbers))
        with self.assertRaises(OSError):
            fs.gsym(digits).read_bytes()
        info = fs.info(digits)
        self.assertNotIn("hush", info + fs.log + fs.status)
        return info

    def signer(self, fs):
        """The key, region and token of a new request."""
        self.store.requests.clear()
        self.ask(fs)
        headers = self.store.requests[-1][1]
        return *re.search(r"Credential=(\w+)/\d+/([\w-]+)/s3/", headers["Authorization"]).groups(), headers["x-amz-security-token"]

    def test_refusal_says_what_to_set(self):
        for reply, words in [(refusal(403, "InvalidAccessKeyId"), "check AWS_ACCESS_KEY_ID"),
                             (refusal(403, "SignatureDoesNotMatch"), "check AWS_SECRET_ACCESS_KEY"),
                             (refusal(400, "ExpiredToken"), "the key has expired"),
                             (refusal(404, "NoSuchBucket"), "the bucket does not exist"),
                             (refusal(301, "PermanentRedirect", x_amz_bucket_region="eu-west-1"), "set AWS_REGION=eu-west-1"),
                             (refusal(400, "AuthorizationHeaderMalformed", "<Region>us-west-2</Region>"), "set AWS_REGION=us-west-2")]:
            with self.subTest(words):
                self.store.otherwise = reply
                fs = self.start(**KEYS)
                for text in self.ask(fs), self.ask(fs), fs.status, fs.log:
                    self.assertIn(words, text)

    def test_missing_file_without_the_right_to_list_is_a_miss(self):
        self.store.otherwise = refusal(403, "AccessDenied")
        fs = self.start(**KEYS)
        for _ in range(8):
            self.assertFalse(fs.gsym(sample_id(next(self.numbers))).exists())
        self.assertRegex(fs.status, r"ready; 0 hits, \d+ misses, 0 failures")
        self.assertIn("s3:ListBucket", self.ask(fs))
        self.assertIn("s3:ListBucket", fs.status)
        done = gsymfs("warm", install_sample(self.debug, 2), "--debug-dir", self.debug, "--cache", self.folder / "warm.db",
                      "--remote", "s3://symbols", "--remote-write", env={**self.env, **KEYS}, status=1)
        self.assertIn("s3:PutObject", done.stderr)

    def test_prefix_is_encoded_once(self):
        for prefix, path in ("env=prod/a b+é", "env%3Dprod/a%20b%2B%C3%A9"), ("env%3dprod/50%/", "env%3Dprod/50%25"):
            self.ask(self.start(f"s3://symbols/{prefix}", **KEYS))
            self.assertEqual(self.store.paths()[-1].rpartition("/")[0], f"/symbols/{path}")

    def test_unsigned_requests_are_announced_once(self):
        fs = self.start()
        self.ask(fs)
        self.ask(fs)
        self.assertEqual({headers["Authorization"] for _, headers in self.store.requests}, {None})
        self.assertEqual((fs.log.count("unsigned"), fs.status.count("unsigned")), (1, 1))

    def test_default_profile_with_sso_still_reaches_a_public_bucket(self):
        self.write("config", "[default]\nsso_account_id = 1\n")
        fs = self.start()
        self.ask(fs)
        self.assertEqual({headers["Authorization"] for _, headers in self.store.requests}, {None})
        self.assertIn("unsigned", fs.status)

    def test_environment_comes_before_profiles_and_they_before_endpoints(self):
        self.write("keys", "# ours\n[default]\naws_access_key_id=USUAL\naws_secret_access_key=hush\n[ci]\r\n"
                           f"  aws_access_key_id = CI\r\n  AWS_SECRET_ACCESS_KEY = hush\r\n  aws_session_token = {TOKEN}\r\n")
        self.write("config", "[profile ci]\nregion = eu-north-1\ns3 =\n  max_concurrent_requests = 2\n")
        later = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": self.issuer.url}
        self.assertEqual(self.signer(self.start(AWS_PROFILE="ci", **KEYS)), ("ENV", "eu-north-1", None))
        self.assertEqual(self.signer(self.start(**later)), ("USUAL", "us-east-1", None))
        self.assertEqual(self.signer(self.start(AWS_PROFILE="ci", **later)), ("CI", "eu-north-1", TOKEN))
        self.assertEqual(self.issuer.requests, [])
        self.ask(self.start(self.store.url))
        self.assertIsNone(self.store.requests[-1][1]["Authorization"])

    def test_profile_with_a_long_name_gives_keys_and_endpoint(self):
        name = "symbols-AdministratorAccess-" * 5
        self.write("config", f"\ufeff[profile {name}]\nendpoint_url = {self.store.url}\naws_access_key_id = LONG\n"
                             f"aws_secret_access_key = hush\n[profile {name}2]\naws_access_key_id = OTHER\n")
        # The proxy keeps a request from leaving the machine, should the endpoint be lost.
        fs = self.start(AWS_PROFILE=name, AWS_ENDPOINT_URL="", https_proxy=self.issuer.url)
        self.assertEqual(self.signer(fs), ("LONG", "us-east-1", None))

    def test_process_gives_keys(self):
        self.write("config", f"[default]\ncredential_process = cat \"{self.write('its keys', issued('RUN', 'SessionToken'))}\"\n")
        self.assertEqual(self.signer(self.start()), ("RUN", "us-east-1", TOKEN))

    def test_web_identity_is_exchanged_for_keys(self):
        forms = []

        def exchange(handler):
            forms.append(dict(urllib.parse.parse_qsl(handler.rfile.read(int(handler.headers["Content-Length"])).decode())))
            handler.send(f"""<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">
                <AssumeRoleWithWebIdentityResult><Credentials><SessionToken>{TOKEN}</SessionToken>
                <SecretAccessKey>hush</SecretAccessKey><Expiration>2099-01-01T00:00:00Z</Expiration><AccessKeyId>WEB</AccessKeyId>
                </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>""".encode())
        self.issuer.otherwise = exchange
        role = "arn:aws:iam::123456789012:role/a+b"
        fs = self.start(AWS_WEB_IDENTITY_TOKEN_FILE=self.write("token", "hush.jwt\n"), AWS_ROLE_ARN=role)
        self.assertEqual([self.signer(fs), self.signer(fs)], [("WEB", "us-east-1", TOKEN)] * 2)
        self.assertEqual(forms, [{"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15", "RoleArn": role,
                                  "RoleSessionName": "gsymfs", "WebIdentityToken": "hush.jwt"}])

    def test_container_keys_are_renewed_before_they_expire_with_the_rotated_token(self):
        self.issuer.otherwise = lambda handler: handler.send(issued(handler.headers["Authorization"], "Token", 8))
        fs = self.start(AWS_CONTAINER_CREDENTIALS_FULL_URI=self.issuer.url, AWS_CONTAINER_AUTHORIZATION_TOKEN="UNUSED",
                        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=self.write("token", "OLD\n"))
        self.assertEqual(self.signer(fs), ("OLD", "us-east-1", TOKEN))
        self.write("token", "NEW")
        time.sleep(4.1)
        self.assertEqual(self.signer(fs)[0], "NEW")
        self.assertIn("from the container endpoint", fs.status)

    def test_keys_serve_on_while_their_renewal_fails(self):
        self.issuer.otherwise = lambda handler: handler.send(issued("FIRST", "Token", 12))
        fs = self.start(AWS_CONTAINER_CREDENTIALS_FULL_URI=self.issuer.url, AWS_CONTAINER_AUTHORIZATION_TOKEN="hush")
        self.assertEqual(self.signer(fs)[0], "FIRST")
        self.issuer.otherwise = 500
        time.sleep(6.1)
        self.assertEqual(self.signer(fs)[0], "FIRST")
        self.assertEqual([headers["Authorization"] for _, headers in self.issuer.requests], ["hush"] * 2)
        self.assertIn("the container endpoint: HTTP 500", fs.status)

    def test_failing_source_is_named_and_nothing_goes_unsigned(self):
        self.write("config", "[profile fails]\ncredential_process = echo hush; echo hush >&2; exit 3\n"
                             "[profile chatty]\ncredential_process = yes hush\n[profile sso]\nsso_account_id = 1\n")
        self.issuer.routes = {"/": refusal(400, "InvalidIdentityToken"), "/old": issued("OLD", "Token", -5), "/text": b"hush"}
        for env, words in [({"AWS_PROFILE": "fails"}, "exited with 3"), ({"AWS_PROFILE": "chatty"}, "printed over"),
                           ({"AWS_PROFILE": "sso"}, "needs SSO"),
                           ({"AWS_WEB_IDENTITY_TOKEN_FILE": self.write("token", "hush"), "AWS_ROLE_ARN": "r"}, "InvalidIdentityToken"),
                           ({"AWS_CONTAINER_CREDENTIALS_FULL_URI": self.issuer.url + "/old"}, "expired already"),
                           ({"AWS_CONTAINER_CREDENTIALS_FULL_URI": self.issuer.url + "/text"}, "not JSON")]:
            with self.subTest(words):
                fs = self.start(**env)
                for text in self.ask(fs), fs.status, fs.log:
                    self.assertIn(words, text)
        self.assertEqual(self.store.requests, [])
