"""Programs that say something and then wait, and what `gsymfs lookup --pid` makes of them."""
import json
import subprocess

from support import mount
from support.base import gsymfs


def function_of(answer):
    return answer["frames"][-1]["function"] if answer["frames"] else None


class ProcessCase(mount.TestCase):
    def launch(self, *command):
        """Returns the process, which ends with its input, and the words of its first line."""
        process = self.enterContext(subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                                                     stdout=subprocess.PIPE, text=True, cwd=self.folder))
        words = self.threads.submit(process.stdout.readline).result(120).split()
        self.assertTrue(words, f"{command} said nothing")
        return process, words

    def answers(self, pid, addresses, *flags, **options):
        done = gsymfs("lookup", "--json", "--pid", pid, *flags, input="".join(f"{address:x}\n" for address in addresses), **options)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def functions(self, pid, addresses, *flags):
        return [function_of(answer) for answer in self.answers(pid, addresses, *flags)]
