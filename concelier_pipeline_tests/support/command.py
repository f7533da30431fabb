"""The real command, in a process of its own."""

import json
import subprocess
import sys

CONCELIER = [sys.executable, "-m", "concelier_pipeline"]


def concelier(*arguments, status=0, **options):
    done = subprocess.run([*CONCELIER, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def concelier_json(*arguments, **options):
    return json.loads(concelier(*arguments, "--json", **options).stdout)
