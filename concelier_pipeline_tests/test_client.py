import json
import re
import subprocess
import sys
from datetime import UTC, datetime

import pandas as pd
import pytest

from concelier_pipeline import Advisories, NotFoundError, UsageError
from concelier_pipeline.queries.tables import tidy
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, OTHER_HIGH, cve, kev, osv

TABLES = ("observations", "linksets", "members", "scores", "ranges", "conflicts")
PAGE = (CHECKOUT / "docs/reference/python.md").read_text()


@pytest.fixture
def advisories(pipeline):
    pipeline.run_whole(
        osv("GHSA-a", cve(1), vector=CRITICAL, package="widget", published="9999-01-01T00:00:00Z"),
        osv(cve(1), vector=HIGH),
        osv("PYSEC-1", cve(1), package="widget", span=("0", "1.0.0")),
        *(osv("GHSA-b", cve(2), vector=HIGH), osv(cve(2), vector=OTHER_HIGH)),
        *(osv("GHSA-c", cve(3), vector=MEDIUM), osv(cve(3), vector=CRITICAL)),
        osv("GHSA-d", cve(4), vector=HIGH),
        kev([1, 4]),
    )
    return Advisories()


def test_the_page_lists_each_frames_columns(advisories):
    frames = {name: getattr(advisories, name)() for name in tidy.TABLES}
    for name, made in (frames | {"history": advisories.history(cve(1)), "match": advisories.match([])}).items():
        (row,) = [line for line in PAGE.splitlines() if line.startswith(f"| `{name}(")]
        assert re.findall(r"`(\w+)`", row) == list(made.columns)


def test_frames_have_the_same_dtypes_when_empty(advisories, pipeline):
    nothing = pipeline.another()
    nothing.run()
    for name in TABLES:
        full, empty = getattr(advisories, name)(), getattr(Advisories(nothing.tenant), name)()
        assert (full.empty, empty.empty) == (False, True)
        assert full.dtypes.to_dict() == empty.dtypes.to_dict()
    assert advisories.match([]).dtypes.to_dict() == advisories.match("pkg:npm/widget@1.5.0").dtypes.to_dict()


def test_values_are_typed(advisories):
    first = advisories.observations().set_index("advisory_id").loc["GHSA-a"]
    assert (first.aliases, first.published_at) == ([cve(1)], datetime(9999, 1, 1, tzinfo=UTC))
    assert advisories.observations().revision.dtype == "Int64"
    assert sorted(advisories.scores().query("band > 'high'").advisory_id) == [cve(3), "GHSA-a"]
    members = advisories.members().query(f"linkset == '{cve(1)}'")
    assert members[["position", "source"]].to_numpy().tolist() == [[1, "pysec"], [2, "ghsa"], [3, "osv"], [4, "kev"]]
    assert members.decided_by.fillna("").tolist() == ["range", "rank", "rank", ""]
    assert advisories.ranges()[["advisory_id", "purl", "start", "end", "end_kind"]].to_numpy().tolist() == [
        ["GHSA-a", "pkg:npm/widget", "0", "2.0.0", "fixed"],
        ["PYSEC-1", "pkg:npm/widget", "0", "1.0.0", "fixed"],
    ]


def test_a_range_conflict_has_its_witness(pipeline):
    ends = (("GHSA-a", "2.0.0"), ("GO-1", "1.0.0"))
    pipeline.run([osv(own, cve(1), package="@scope/name", span=("0", end)) for own, end in ends])
    assert Advisories().conflicts()[["source", "purl", "witness", "verdict"]].to_numpy().tolist() == [
        ["ghsa", "pkg:npm/%40scope/name", "1.0.0", "affected"],
        ["go", "pkg:npm/%40scope/name", "1.0.0", "unaffected"],
    ]


def test_as_of_holds_for_every_method(advisories, pipeline):
    def everything(source):
        frames = [getattr(source, name)() for name in TABLES]
        return source.show(cve(1)), [*frames, source.history(cve(1)), source.match("pkg:npm/widget@1.5.0")]

    shown, frames = everything(advisories)
    assert shown == pipeline.show(cve(1))
    moment = pd.Timestamp.now("Asia/Tokyo")
    pipeline.run(osv("GHSA-a", cve(1), day=2))
    assert advisories.show(cve(1)) != shown
    for as_of in (moment, shown["builtByJobId"]):
        then = everything(Advisories(as_of=as_of))
        assert then[0] == shown
        for one, other in zip(then[1], frames, strict=True):
            pd.testing.assert_frame_equal(one, other)


def test_what_an_sbom_leaves_unchecked_has_a_row(advisories, tmp_path):
    components = [{"name": "widget", "purl": "pkg:npm/widget@0.5.0"}, {"name": "mystery"}]
    (file := tmp_path / "bom.json").write_text(json.dumps({"bomFormat": "CycloneDX", "components": components}))
    found = advisories.match(sbom=file)
    assert found.verdict.tolist() == ["affected", "affected", "unchecked"]
    assert found.fixed.tolist() == [["1.0.0"], ["2.0.0"], []]
    assert found.purl.iloc[-1] == "mystery"
    pd.testing.assert_frame_equal(advisories.match(pd.Series(["pkg:npm/widget@0.5.0"])), found[:2])
    with pytest.raises(UsageError, match="no purl"):
        advisories.match([None])


def test_a_wrong_tenant_home_or_time_is_told_at_once(embedded, tmp_path):
    embedded.run(osv("GHSA-a"))
    with pytest.raises(NotFoundError):
        Advisories(home=tmp_path / "elsewhere")
    assert not (tmp_path / "elsewhere").exists()
    for wrong in ({"tenant": "../default"}, {"as_of": "yesterday"}):
        with pytest.raises(UsageError):
            Advisories(**wrong)


def test_the_package_loads_nothing_until_asked_and_never_dagster(embedded):
    embedded.run(osv("GHSA-a"))
    code = """
import sys, concelier_pipeline
assert not {"pandas", "msgspec"} & set(sys.modules)
assert len(concelier_pipeline.Advisories().members()) == 1
assert "dagster" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_tables_say_so_when_records_wait_for_a_run(embedded):
    embedded.ingest(osv("GO-1"))
    with pytest.warns(UserWarning, match="Changed records that this answer lacks: 1"):
        assert Advisories().linksets().empty
    assert "this answer lacks: 1" in concelier("export", "linksets").stderr
    assert concelier("export", "observations").stderr == ""
