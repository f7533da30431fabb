"""The real command, in a process of its own."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

CONCELIER = [sys.executable, "-m", "concelier_pipeline"]


def concelier(*arguments, status=0, **options):
    done = subprocess.run([*CONCELIER, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def concelier_json(*arguments, **options):
    return json.loads(concelier(*arguments, "--json", **options).stdout)


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen(
        [*CONCELIER, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell that starts the tests in the background has them ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
