"""Keys go only where AWS's files and variables say. tests/s3/test_botocore.py holds the same cases against botocore."""
import os
import shutil

from support import aws, mount
from support.aws_cases import AMAZON, ENV, OWN, WEB_ENV, Case
from support.base import GSYMFS, gsymfs, run
from support.samples import sample_id

NOBODY = 65534


class Settings(aws.Cases, mount.TestCase):
    def check(self, case, env, program=GSYMFS, **options):
        done = run(program, "warm", sample_id(1), "--remote", "s3://symbols", "--cache", self.cache, "--debug-dir", self.debug,
                   env=env, status=None, timeout=60, **options)
        self.assertEqual(self.outcome(), case.outcome, done.stderr)
        self.assertIn(done.returncode, (1, 2))
        self.assertIn(case.says, done.stderr)
        self.assertNotIn("hush", done.stdout + done.stderr)

    def test_keys_that_come_later_do_not_go_to_the_endpoint_from_before(self):
        fs = self.mount("--remote", "s3://symbols", env=self.prepare(Case(AMAZON)))
        self.prepare(Case("own KEY", "[default]\n" + OWN))
        with self.assertRaises(OSError):
            fs.gsym(sample_id(1)).read_bytes()
        self.assertEqual(self.observer.requests, [])
        self.assertIn("gsymfs restart", fs.status)
        gsymfs("restart", fs.point)
        self.assertFalse(fs.gsym(sample_id(2)).exists())
        self.assertEqual(self.outcome(), "own KEY")

    def test_token_does_not_go_to_amazon_once_the_config_is_emptied(self):
        env = self.prepare(Case("own, s3 WEB", "[default]\nendpoint_url = @URL/own\n", env={**WEB_ENV, "AWS_ENDPOINT_URL_S3": "@URL/s3"}))
        fs = self.mount("--remote", "s3://symbols", env=env)
        self.write("config", "")
        with self.assertRaises(OSError):
            fs.gsym(sample_id(1)).read_bytes()
        self.assertEqual(self.observer.requests, [])

    def test_restart_with_unclear_settings_leaves_the_old_endpoint(self):
        fs = self.mount("--remote", "s3://symbols", env=self.prepare(Case("own ENV", "[default]\n" + OWN, env=ENV)))
        self.write("config", "[default]\nservices = typo\n")
        self.assertIn("[services typo]", gsymfs("restart", fs.point, status=1).stderr)
        self.assertFalse(fs.gsym(sample_id(1)).exists())
        self.assertEqual(self.outcome(), "own ENV")

    def test_unreadable_config_is_refused_but_a_closed_home_is_not(self):
        env = self.prepare(Case(AMAZON, env={**ENV, "AWS_CONFIG_FILE": ""}))
        config = self.write(".aws/config", "[default]\n")
        config.chmod(0o600)
        shutil.copy(GSYMFS.with_name("gsymfs-worker"), self.folder)
        program = shutil.copy(GSYMFS, self.folder)
        os.chown(self.folder, NOBODY, NOBODY)
        self.check(Case("refused", says=".aws/config: cannot read"), env, program, user=NOBODY)
        config.parent.chmod(0o700)
        self.check(Case(AMAZON), env, program, user=NOBODY)
