"""Search by text. The other filters are tested through the API."""

from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from concelier_pipeline import Advisories, UsageError
from concelier_pipeline.queries.search.filters import checked_search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.api import serving
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, epss_text, osv

LONG = " ".join(f"word{n}" for n in range(3000))
RECORDS = [
    osv("GHSA-a", cve(1), summary="SQL injection in Café", package="@shop/cart-api", vector=CRITICAL, day=3),
    osv(cve(1), details="The login form trusts its input.", vector=MEDIUM, database_specific={"cwe_ids": ["CWE-89"]}),
    osv("GHSA-b", cve(2), summary="Command injection", details=f"Like {cve(1)}, NOT in MySQL. 远程代码执行", day=2),
    osv("GHSA-c", cve(3), summary="Overflow", details=f"Of 0001 bytes, unlike {cve(9)}. {LONG}"),
]
ANSWERS = {
    "injection": [1, 2],
    "INJECTION sql": [1],
    "inject": [],
    "cafe": [1],
    "CAFÉ": [1],
    "login cart": [1],
    "@shop/cart-api": [1],
    "代码": [2],
    "not": [2],
    "-injection": [1, 2],
    '"sql" OR overflow*': [],
    "***": [],
    "  ": [1, 2, 3],
    "ghsa-B": [2],
    cve(1): [1],
    f"of {cve(1)}": [],
    cve(9): [3],
    "cwe-89": [1],
    LONG: [3],
    LONG + " x": [],
}


def found(text="", as_of=None, **filters):
    return [int(name[-4:]) for name in Advisories(as_of=as_of).search(text, **filters).linkset]


def test_every_store_and_the_past_find_the_same(pipeline):
    ran = pipeline.run(*RECORDS)
    for as_of in (None, ran.id):
        assert {text[-30:]: found(text, as_of) for text in ANSWERS} == {text[-30:]: ANSWERS[text] for text in ANSWERS}
        assert found("injection", as_of, cwe=89) == found("", as_of, conflict="any", severity_min=9) == [1]
        assert found("injection", as_of, source="ghsa", sort="advisoryId desc", page_size=1) == [2]
        assert found("", as_of, modified_since=date(2025, 1, 2), kind="flaw") == [1, 2]


def test_the_index_follows_edits_and_removals_and_keeps_tenants_apart(pipeline):
    snapshot = {"feed": "mirror", "snapshot": True, "allow_removals": True}
    first = pipeline.run(*RECORDS, **snapshot)
    pipeline.another().run(osv("GHSA-z", cve(7), summary="injection"))
    pipeline.run(osv("GHSA-b", cve(2), summary="Traversal", day=9), osv("GHSA-d", cve(4)), **snapshot)
    assert [found(word) for word in ("injection", "overflow", "traversal")] == [[], [], [2]]
    assert found("injection", first.id) == [1, 2]
    assert pipeline.faults() == {}


def test_a_flaw_is_not_found_by_what_its_bundle_says_of_another(embedded):
    embedded.run(samples.csaf())
    assert Advisories().search("runs given").linkset.tolist() == [cve(1)]


def test_any_text_is_a_query(pipeline):
    pipeline.run(*RECORDS)
    with pipeline.store() as store:

        @settings(max_examples=60)
        @given(st.text(st.characters() | st.sampled_from('"*^:-(){}\\ \0\udcff')))
        def check(text):
            assert search(store, checked_search(q=f"overflow {text} zzz")).total == 0

        check()


@pytest.mark.parametrize("wrong", [{"cwe": "XSS"}, {"conflict": "severity"}, {"cwes": "CWE-79"}, {"page": 0}])
def test_a_wrong_filter_is_refused(embedded, wrong):
    embedded.run(*RECORDS)
    with pytest.raises(UsageError):
        found(**wrong)


def test_the_command_and_the_api_agree_and_have_epss(embedded, tmp_path):
    (scores := tmp_path / "scores.csv").write_text(epss_text(1, {1: 0.5}))
    embedded.run(*RECORDS, scores)
    answer = concelier_json("search", "sql", "injection", "--cwe", "CWE-89", "--conflict", "severity-disagree")
    assert [(one["advisoryId"], one["epss"]["score"]) for one in answer["items"]] == [(cve(1), 0.5)]
    page = concelier("search", "--conflict", "severity-disagree").stdout
    assert [line.split()[:2] for line in page.splitlines()[3:5]] == [["critical", "ghsa"], ["medium", "osv"]]
    with serving() as server:
        client, asked = server.client(), {"q": "sql injection", "cwe": ["89"]}
        assert client.get("/v1/lnm/linksets", params=asked).json() == answer
        assert client.post("/v1/lnm/linksets/search", json=asked).json() == answer
        path = f"/v1/lnm/linksets/{cve(1)}?includeObservations=true"
        one = client.get(path)
        assert one.json()["descriptions"][0]["text"] == "The login form trusts its input."
        scores.write_text(epss_text(2, {1: 0.75}))
        embedded.run(scores)
        assert client.get(path, headers={"If-None-Match": one.headers["ETag"]}).json()["epss"]["score"] == 0.75
