import csv
import io

import pytest

from concelier_pipeline.formats.ranges import with_intervals
from concelier_pipeline.model.observation import Affected, Range
from concelier_pipeline.queries.tables.csv_text import csv_chunks
from concelier_pipeline_tests.support.records import osv


def events(text):
    return [dict([event.split("=")]) for event in text.split()]


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("SEMVER", events("introduced=0"), [(None, None)]),
        ("SEMVER", events("introduced=0 fixed=1.0.0 introduced=2.0.0"), [(None, "1.0.0"), ("2.0.0", None)]),
        (
            "SEMVER",
            events("introduced=1.9.0 introduced=0 fixed=1.10.0 fixed=1.9.0"),
            [(None, "1.9.0"), ("1.9.0", "1.10.0")],
        ),
        ("SEMVER", events("last_affected=1.0.0 introduced=1.0.0"), [("1.0.0", "1.0.0")]),
        ("GIT", events("introduced=aa fixed=cc fixed=bb"), [("aa", "cc"), ("aa", "bb")]),
        ("CVE5", [{"version": "1.2", "status": "affected"}], [("1.2", "1.2")]),
        (
            "CVE5",
            [{"version": "1", "lessThan": "3", "status": "affected"}, {"at": "2", "status": "unaffected"}],
            [("1", "2"), ("2", "3")],
        ),
        ("CPE", [{"versionEndIncluding": "4"}], [(None, "4")]),
        ("CSAF", [{"range": "<5"}], [(None, "5")]),
    ],
)
def test_a_range_is_cut_into_intervals(kind, given, expected):
    found = with_intervals(Affected(key="npm:widget", ranges=(Range(kind, tuple(given)),))).intervals
    assert [(interval.start, interval.end) for interval in found] == expected


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1", "'-1"),
        ("@scope/name", "'@scope/name"),
        ("  =1", "'  =1"),
        ("\tx", "'\tx"),
        ("a;=1", "a;'=1"),
        ("a\n=1", "a\n'=1"),
        ('a, "b" = c-d; e', 'a, "b" = c-d; e'),
        (("=1", "é"), '["=1","é"]'),
        (None, ""),
        (-1.5, "-1.5"),
    ],
)
def test_no_cell_is_a_formula(value, cell):
    text = "".join(csv_chunks({"name": str, "value": str}, [("x", value)]))
    assert list(csv.reader(io.StringIO(text, newline=""))) == [["name", "value"], ["x", cell]]


def test_every_revision_is_exported_with_its_standing(pipeline):
    snapshot = {"feed": "mirror", "snapshot": True, "allow_removals": True}
    a, b, old = (osv("GHSA-a", day=day, summary=title) for day, title in ((2, "A"), (2, "B"), (1, "old")))
    first = pipeline.run(a, osv("GO-1", summary="gone"), **snapshot)
    for records in ([b], [a], [a, old]):
        pipeline.run(records, **snapshot)

    def standings(as_of=None):
        found = pipeline.export("all_revisions", as_of=as_of)
        return {one["title"]: (one["standing"], [r["number"] for r in one["revisions"]]) for one in found}

    assert standings() == {
        "A": ("current", [1, 3]),
        "B": ("superseded", [2]),
        "old": ("stale", []),
        "gone": ("removed", [1, 2]),
    }
    assert standings(first.id) == {"A": ("current", [1]), "gone": ("current", [1])}
