import json
from typing import get_args

import pytest

from concelier_pipeline.queries.search.filters import Search, Sort
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.api import problem
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, kev, osv

RECORDS = [
    osv("GHSA-1", cve(1), day=3, vector=CRITICAL, package="@acme/widget", published="2024-01-01T00:00:00Z"),
    osv("PYSEC-1", cve(1), day=2, vector=MEDIUM),
    osv("GHSA-2", cve(2), day=9, vector=HIGH, package="gadget", published="2024-06-01T00:00:00Z"),
    osv("GO-3", cve(3), day=5, vector=MEDIUM, published="2023-01-01T00:00:00Z"),
    {
        "dataType": "CVE_RECORD",
        "dataVersion": "5.1",
        "cveMetadata": {"cveId": cve(4), "state": "PUBLISHED"},
        "containers": {"cna": {"affected": [{"product": "tool", "cpes": ["cpe:2.3:a:acme:tool:1.0:*:*:*:*:*:*:*"]}]}},
    },
]


@pytest.fixture(scope="module")
def client(common_server, common_home):
    tenant = Pipeline(Settings(common_home)).another()
    tenant.run(*RECORDS)
    return common_server.client(tenant.tenant)


def numbers(page):
    return [int(item["advisoryId"][-4:]) for item in page["items"]]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({}, [2, 3, 1, 4]),
        ({"purl": ["pkg:npm/%40acme/widget@9.9.9"]}, [1]),
        ({"purl": ["pkg:npm/@acme/widget", "pkg:npm/gadget"]}, [2, 1]),
        ({"cpe": ["cpe:/a:ACME:tool"]}, [4]),
        ({"cve": cve(3).lower()}, [3]),
        ({"ghsa": "ghsa-2"}, [2]),
        ({"advisoryId": "PYSEC-1"}, [1]),
        ({"advisoryId": "PYSEC-404"}, []),
        ({"cve": cve(1), "ghsa": "GHSA-2"}, []),
        ({"source": "pysec"}, [1]),
        ({"source": "ghsa", "severityMax": 8}, [2]),
        ({"severityMin": 7.5}, [2, 1]),
        ({"severityMin": 5, "severityMax": 7.5}, [2, 3]),
        ({"publishedSince": "2024-01-01"}, [2, 1]),
        ({"modifiedSince": "2025-01-05T01:00:00+01:00"}, [2, 3]),
        ({"conflict": ["cvss-disagree", "status-disagree"]}, [1]),
        ({"sort": "modifiedAt asc"}, [4, 1, 3, 2]),
        ({"sort": "publishedAt"}, [2, 1, 3, 4]),
        ({"sort": "severity"}, [1, 2, 3, 4]),
        ({"sort": "source"}, [4, 1, 2, 3]),
        ({"sort": "advisoryId desc"}, [4, 3, 2, 1]),
    ],
)
def test_filters_and_sorts_in_the_query_and_in_the_body(client, asked, expected):
    page = client.get("/v1/lnm/linksets", params=asked).json()
    assert (numbers(page), page["total"]) == (expected, len(expected))
    assert client.post("/v1/lnm/linksets/search", json=asked).json() == page


def test_pages(client):
    pages = [client.get("/v1/lnm/linksets", params={"page": n, "pageSize": 3}).json() for n in (1, 2, 3)]
    assert [(numbers(page), page["total"]) for page in pages] == [([2, 3, 1], 4), ([4], 4), ([], 4)]
    assert "members" not in pages[0]["items"][0]
    assert client.get("/v1/lnm/linksets?includeObservations=true").json()["items"][0]["members"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it(client, encoding):
    body = json.dumps({"source": "go"}).encode(encoding)
    assert numbers(client.post("/v1/lnm/linksets/search", content=body).json()) == [3]


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("pageSize=201", "200"),
        ("page=0", "page"),
        ("severityMin=nan", "severityMin"),
        ("severitymin=9", "severityMin"),
        ("source=go&source=ghsa", "twice"),
        ("page_size=3", "pageSize"),
        ("sort=title", "sort"),
        ("purl=django", "pkg:"),
        ("cpe=cpe:2.3:a:*:*", "product"),
        ("modifiedSince=yesterday", "ISO 8601"),
        ("knownExploited=false", "leave it out"),
        ("&".join(["purl=pkg:npm/a"] * 101), "100"),
    ],
)
def test_a_wrong_search_names_its_cause(client, query, named):
    response = client.get(f"/v1/lnm/linksets?{query}")
    assert problem(response) == (400, "invalid_request")
    assert named in response.json()["message"]


@pytest.mark.parametrize("body", [{"page_size": 3}, {"pageSize": "3"}, {"purl": "pkg:npm/gadget"}, {"sources": "go"}])
def test_a_wrong_body_names_its_field(client, body):
    response = client.post("/v1/lnm/linksets/search", json=body)
    assert problem(response) == (400, "invalid_request")
    assert next(iter(body)) in response.json()["message"]


def filler(first, last):
    return [
        osv(f"GO-{n}", cve(n), day=10 + n % 9, vector=MEDIUM, published="2020-01-01T00:00:00Z")
        for n in range(first, last)
    ]


def test_known_exploited_and_few_matches_sort_as_many_do(pipeline):
    pipeline.run(*RECORDS, *filler(100, 150), kev([1, 2, 3, 4]))
    with pipeline.store() as store:
        for sort in get_args(Sort):
            everything = search(store, Search(sort=sort, page_size=200)).keys
            few = [search(store, Search(known_exploited=True, sort=sort, page=n, page_size=3)) for n in (1, 2)]
            assert [key for page in few for key in page.keys] == [key for key in everything if key < cve(5)]
            assert few[0].total == 4


SELECTIVE = [
    {},
    {"purl": ["pkg:npm/gadget"]},
    {"cpe": ["cpe:/a:acme:tool"]},
    {"cve": cve(1)},
    {"ghsa": "GHSA-2"},
    {"source": "pysec"},
    {"severity_min": 7},
    {"severity_max": 5},
    {"published_since": "2024-01-01"},
    {"modified_since": "2025-01-25"},
    {"conflict": ["cvss-disagree"]},
    {"known_exploited": True},
]


def test_no_filter_or_sort_does_more_work_in_a_larger_store(embedded):
    def steps():
        """SQLite's own count of the instructions that it ran."""
        counted = {}
        with embedded.store() as store:
            for number, asked in enumerate(SELECTIVE):
                for sort in get_args(Sort):
                    ticks = []
                    store._db.set_progress_handler(lambda ticks=ticks: ticks.append(1), 1)
                    assert search(store, Search(**asked, sort=sort, page_size=10)).keys
                    counted[number, sort] = len(ticks)
        return counted

    embedded.run(*RECORDS, osv("GO-5", day=28, database_specific={"severity": "LOW"}), kev([2]), *filler(100, 200))
    small = steps()
    embedded.run(*filler(200, 1000))
    assert {case: (small[case], count) for case, count in steps().items() if count > 1.2 * small[case]} == {}
