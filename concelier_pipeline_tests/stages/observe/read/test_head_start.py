import json
import zipfile

import pytest

from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.command import concelier_json
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv


@pytest.mark.parametrize("files", [6, 60])
def test_a_first_load_that_is_read_while_dagster_starts_gives_the_same_tenant(tmp_path, files):
    """Six files fit in the head start, and sixty do not."""
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("cut.json", '{"id": "GHSA-cut", "affected": [')
        for number in range(files):
            archive.writestr(f"{number}.json", json.dumps(osv(f"GHSA-{number}", cve(number), details="." * 900_000)))
    done = concelier_json("run", tmp_path / "all.zip", "--snapshot", "ours", status=3)
    expected = Pipeline(Settings(home=tmp_path / "other", workers=1)).run(tmp_path / "all.zip")
    assert (done["observations"]["added"], done["observations"]["rejected"]) == (files, 1)
    assert done["digest"] == expected.digest
