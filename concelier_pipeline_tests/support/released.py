"""The code of a released commit, taken from git, so that tests can meet what it stored."""

import json
import os
import subprocess
import sys

import pytest

from concelier_pipeline_tests.support.paths import CHECKOUT

# Store format 1, dump format 1.
FIRST_RELEASE = "b691ab3"
# Store format 5, dump format 3.
SECOND_RELEASE = "a8ed3c6"


class Release:
    def __init__(self, commit, folder):
        archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, capture_output=True)
        if archive.returncode:
            pytest.skip(f"this copy of the project lacks the commit {commit}")
        # Python's `tarfile` wants a `filter` from 3.12 on, and refuses one before 3.11.4.
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-xf", "-"], input=archive.stdout, cwd=folder, check=True)
        self.folder = folder

    def run(self, *arguments, status=0):
        command = [sys.executable, "-m", "concelier_pipeline", *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(self.folder)}
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)
