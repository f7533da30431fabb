"""A backfilled day must equal a fresh load of what git had on that day."""

import os
import random
import subprocess
from datetime import date, timedelta

import pytest

from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.histories import NAMES, backfilled, clone
from concelier_pipeline_tests.support.pipeline import Pipeline

FIRST, LAST = date(2021, 6, 1), date(2026, 8, 21)
# Set HISTORY_DAYS to try more days.
DAYS = sorted(
    FIRST + timedelta(days)
    for days in random.Random(0).sample(range((LAST - FIRST).days + 1), int(os.environ.get("HISTORY_DAYS", "3")))
)


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return backfilled(tmp_path_factory)


def checkout(repository, day, archive):
    """Writes the files of the day's last commit as a tar archive. Returns None if there was no commit yet."""
    git = ["git", "--git-dir", repository]
    before = f"--before={day}T23:59:59Z"
    if commit := subprocess.check_output([*git, "rev-list", "-1", "--first-parent", before, "main"]).strip():
        subprocess.run([*git, "archive", "--output", archive, commit], check=True)
        return archive
    return None


def linksets(pipeline, as_of=None):
    stamps = ("createdAt", "builtByJobId")
    return {
        linkset["advisoryId"]: {name: value for name, value in linkset.items() if name not in stamps}
        for linkset in pipeline.export("linksets", as_of=as_of)
    }


@pytest.mark.parametrize("day", DAYS, ids=str)
def test_the_linksets_of_a_day_are_those_of_that_days_checkouts(history, day, tmp_path, tmp_path_factory):
    archives = [checkout(clone(name, tmp_path_factory), day, tmp_path / f"{name}.tar") for name in NAMES]
    fresh = Pipeline(Settings(home=tmp_path / "fresh"))
    fresh.run(*filter(None, archives))
    expected, found = linksets(fresh), linksets(history, f"{day}T23:59:59Z")
    assert len(expected) > 100
    assert sorted(name for name in {*expected, *found} if expected.get(name) != found.get(name)) == []
