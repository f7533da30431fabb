import json
import subprocess

import pandas as pd
import pytest
from msgspec.structs import replace

from concelier_pipeline import Advisories
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import LINKSETS
from concelier_pipeline_tests.support.command import CONCELIER, concelier, concelier_json
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, cve, osv


@pytest.fixture(autouse=True)
def records(embedded):
    embedded.run(osv("GHSA-a", cve(1), vector=HIGH, summary="=1+1"), osv("GO-1", cve(1), vector=HIGH), osv("GO-2"))
    embedded.run(osv("GO-1", cve(1), vector=CRITICAL, day=2))


def test_json_lines_are_the_default(embedded, tmp_path):
    lines = concelier("export", "linksets").stdout
    assert [json.loads(line) for line in lines.splitlines()] == embedded.export("linksets")
    assert concelier_json("export", "observations", "--all-revisions") == embedded.export("all_revisions")
    assert [one["score"] for one in concelier_json("export", "scores")] == [7.5, 9.8]
    file = tmp_path / "out.txt"
    assert concelier_json("export", "linksets", "-o", file) == {"file": str(file), "format": "jsonl"}
    assert file.read_text() == lines


@pytest.mark.parametrize("table", ["observations", "conflicts", "ranges"])
def test_parquet_holds_what_the_frame_does(tmp_path, table):
    concelier("export", table, "-o", tmp_path / "out.parquet")
    read, made = pd.read_parquet(tmp_path / "out.parquet"), getattr(Advisories(), table)()
    assert list(read.columns) == list(made.columns)
    assert read.to_json(date_format="iso") == made.to_json(date_format="iso")


def test_csv_goes_to_standard_output_or_a_file(tmp_path):
    concelier("export", "observations", "-o", tmp_path / "out.CSV")
    assert (tmp_path / "out.CSV").read_text() == concelier("export", "observations", "--format", "csv").stdout
    read = pd.read_csv(tmp_path / "out.CSV", parse_dates=["modified_at"])
    assert read.title[0] == "'=1+1"
    assert read.modified_at.tolist() == Advisories().observations().modified_at.tolist()


@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet"])
def test_a_failed_export_leaves_the_old_file(embedded, tmp_path, name):
    with embedded.store() as store:
        store.put(LINKSETS, [replace(row, body=b"damaged") for row in store.find(LINKSETS, OneOf("key", ["GO-2"]))])
    (folder := tmp_path / "exports").mkdir()
    (folder / name).write_text("yesterday's")
    assert subprocess.run([*CONCELIER, "export", "linksets", "-o", folder / name], capture_output=True).returncode == 1
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [(name, "yesterday's")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["events", "--format", "csv"], "can only be written as JSON"),
        (["scores", "--all-revisions"], "is for observations"),
        (["scores", "--format", "csv", "--json"], "add --output"),
    ],
)
def test_what_cannot_be_written_is_refused(arguments, cause):
    assert cause in concelier("export", *arguments, status=2).stderr
