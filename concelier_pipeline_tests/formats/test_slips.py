"""What people mistype, and what newer or careless tools write, never reads as "not affected"."""

import json

import jsonschema_rs
import pytest

from concelier_pipeline.formats.reader import derive
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline_tests.formats.samples import cause, csaf, cve5, lnm, observe, osv, without
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.paths import FIXTURES
from concelier_pipeline_tests.test_manual import blocks

PAD = {"ecosystem": "PyPI", "name": "pad"}


def span(**ends):
    return [{"type": "ECOSYSTEM", "events": [{word: version} for word, version in ends.items()]}]


def test_the_fixtures_and_the_manuals_example_fit_the_published_schema():
    schema = schema_of("native-advisory")
    jsonschema_rs.meta.validate(schema)
    records = [record for file in FIXTURES.iterdir() for record in json.loads(file.read_text())]
    for record in [*records, json.loads(blocks("formats.md", "json")[0])]:
        jsonschema_rs.validate(schema, record)
        assert observe(record).warnings == ()
    for slip in (lnm(affects=[]), lnm(affected=[PAD | {"versions": ["<2.0"]}]), lnm(affected=[{"name": "pad"}])):
        with pytest.raises(jsonschema_rs.ValidationError):
            jsonschema_rs.validate(schema, slip)


@pytest.mark.parametrize(
    ("entry", "verdict"),
    [
        (PAD | {"ecosystem": "pip", "ranges": span(introduced="0", fixed="2.0")}, "affected"),
        ({"ecosystem": "pypi", "package": {"name": "pad"}, "versions": "1.5"}, "affected"),
        *(
            (PAD | {"versions": [text]}, "unknown")
            for text in ("<2.0", "*", "1.x", "1.0 - 2.0", "1.0,1.5", "^1", "all", "every")
        ),
        (PAD | {"versions": ["1.0"], "ranges": span(introduced="3", fixed="4"), "range": "<2"}, "unknown"),
        (PAD | {"versions": ["<2.0"], "ranges": span(introduced="3", fixed="4")}, "unknown"),
        (PAD | {"versions": ["1.0"], "fixed": "2.0"}, "unknown"),
        (PAD | {"ranges": span(introduced="2.0", fixed="1.0")}, "unknown"),
    ],
)
def test_a_slip_in_a_package_is_understood_or_makes_it_unknown(embedded, entry, verdict):
    observed = embedded.run(lnm(affected=[entry])).observed
    assert verdicts(embedded, "pkg:pypi/pad@1.5") == {"CVE-2099-0001": verdict}
    assert bool(observed.warnings) == (verdict == "unknown")


def test_a_range_among_the_versions_of_an_osv_record_is_unknown_too(embedded):
    embedded.run(osv(affected=[{"package": PAD, "versions": ["3.0", "<2.0"]}]))
    assert [verdicts(embedded, f"pkg:pypi/pad@{version}") for version in ("1.5", "3.0")] == [
        {"CVE-2099-0001": "unknown"},
        {"CVE-2099-0001": "affected"},
    ]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (without(lnm(affects=[PAD]), "affected"), "did you mean `affected`?"),
        (without(lnm(alias=["CVE-2099-0001"]), "aliases"), "did you mean `aliases`?"),
        (without(lnm(packages=[PAD]), "affected"), "'packages' is not read"),
        (lnm(affected=["pkg:pypi/pad"]), "a list of objects"),
        (lnm(affected=[PAD | {"ecosystem": "pypy"}]), "did you mean `PyPI`?"),
        (lnm(affected=[{"name": "pad", "versions": ["1"]}]), "names no package"),
        (lnm(affected=[{"purl": "pypi/pad"}]), "names no package"),
        (lnm(affected=[{"ecosystem": "Maven", "name": "log4j-core"}]), "needs the group"),
        (csaf(csaf_version="2.1"), "only 2.0 is read"),
        (cve5() | {"dataVersion": "6.0"}, "only version 5 is read"),
        (osv(schema_version="2.0.0"), "only version 1 is read"),
        (osv(affected=[{"package": "@{ecosystem=PyPI; name=pad}", "ranges": "System.Object[]"}]), "-Depth 100"),
        (osv(affected=" "), "nothing in `affected` can be read"),
    ],
)
def test_a_record_that_would_be_misread_is_refused_but_still_opens_where_it_is_stored(record, words):
    assert words in cause(record)
    assert derive(json.dumps(record).encode(), "stored").source == "stored"


def test_keys_of_ones_own_cost_nothing():
    assert observe(lnm(**{"x-team": {"name": "web"}, "description": "Long."})).warnings == ()
    assert observe(lnm(ticket="SEC-1")).warnings == ("the key 'ticket' is not read",)


@pytest.mark.parametrize("word", ["no", "false", "never"])
def test_withdrawn_no_withdraws_nothing(word):
    assert observe(lnm(withdrawn=word)).status == "active"
