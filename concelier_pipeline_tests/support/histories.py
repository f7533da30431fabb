"""The real git histories beside the checkout, and one tenant that is backfilled from all of them."""

import os
import subprocess
import sys

from filelock import FileLock

from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.pipeline import Pipeline

NAMES = ("pypa", "rustsec", "go", "kev", "ghsa-pip", "ghsa-cargo", "ghsa-golang")


def _shared_by_workers(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    return base.parent if base.name.startswith("popen-") else base


def clone(name, tmp_path_factory):
    """Returns a bare clone of one history."""
    bundle, folder = shared(f"corpus/history/{name}.bundle"), _shared_by_workers(tmp_path_factory) / f"{name}.git"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            subprocess.run(["git", "clone", "--quiet", "--bare", bundle, folder], check=True)
    return folder


def backfilled(tmp_path_factory):
    """Returns a pipeline on all seven histories. It is made once for the whole test run, so only read from it."""
    bundles = [f"{name}={shared(f'corpus/history/{name}.bundle')}" for name in NAMES]
    home = _shared_by_workers(tmp_path_factory) / "all-histories"
    with FileLock(f"{home}.lock"):
        command = [sys.executable, "-m", "concelier_pipeline", "backfill", *bundles]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("CONCELIER_")}
        subprocess.run(command, env=environment | {"CONCELIER_HOME": str(home)}, check=True, capture_output=True)
    return Pipeline(load_settings(home))
