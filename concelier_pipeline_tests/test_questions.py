"""The manual's code for analysis, on invented records, on none, and on real ones."""

import json
import re
import zipfile
from collections import defaultdict
from contextlib import redirect_stdout
from io import StringIO
from statistics import mean

from concelier_pipeline.model.reading import InputFile
from concelier_pipeline_tests.support.paths import CHECKOUT, shared
from concelier_pipeline_tests.support.records import (
    CRITICAL,
    HIGH,
    MEDIUM,
    OTHER_HIGH,
    cve,
    cve_record,
    epss_text,
    kev,
    nvd_record,
    osv,
)

PAGES = ("how-to/analyse.md", "how-to/questions.md", "reference/python.md")
TEXT = "".join((CHECKOUT / "docs" / page).read_text() for page in PAGES)
SETUP, *_ = BLOCKS = re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL)


def answer(heading):
    """What the first code under a heading prints, with single spaces."""
    code = re.search(rf"\n## [^\n]*{heading}.*?```python\n(.*?)```", TEXT, re.DOTALL)[1]
    with redirect_stdout(StringIO()) as printed:
        exec(SETUP + code, {})
    return " ".join(printed.getvalue().split())


def cwes(*numbers):
    return {"database_specific": {"cwe_ids": [f"CWE-{number}" for number in numbers]}}


def test_scores_and_weaknesses(pipeline):
    pipeline.run_whole(
        osv("GHSA-a", cve(1), vector=CRITICAL, package="widget", published="2025-01-11", **cwes(79)),
        osv(cve(1), vector=HIGH, published="2025-01-01", **cwes(20)),
        osv("PYSEC-1", cve(1), package="widget", span=("0", "1.0.0")),
        osv("GHSA-b", cve(2), vector=HIGH, published="2025-01-01", **cwes(79, 80)),
        osv(cve(2), vector=OTHER_HIGH, published="2025-01-01", **cwes(79)),
        *(osv("GHSA-c", cve(3), vector=MEDIUM), osv(cve(3), vector=CRITICAL)),
        *(osv("GHSA-d", cve(4), vector=HIGH), osv(cve(4), vector=HIGH)),
        kev([1]),
        InputFile("scores.csv", epss_text(1, {1: 0.5, 2: 0.1, 3: 0.2, 4: 0.9}).encode()),
    )
    assert answer("Which CWEs") == "cwe disputed compared CWE-20 1 1 CWE-79 1 2 CWE-80 0 1"
    assert answer("exploited more") == "disputed flaws kev ssvc epss False 1 0.0000 NaN 0.9 True 3 0.3333 NaN 0.2"
    assert answer("cross a band") == "2 of 4 cross a band; GHSA is the higher in 1"
    assert answer("disagree on versions") == "a b compared disputed share ghsa pysec 1 1 1.0"
    assert answer("Which CVSS metric").startswith("metric A 3 C 2 I 2 AC 0")
    assert answer("Which known-exploited").startswith(f"linkset {cve(1)} cvss-disagree, range-disagree, severity-d")
    assert answer("one flaw").endswith(f"{cve(1)} disputed pysec unaffected {cve(1)} disputed ghsa affected")


def test_disagreement_on_versions_counts_only_flaws_with_a_shared_package(embedded):
    embedded.run(
        *(osv(f"GHSA-{number}", cve(number), package="widget") for number in (1, 2, 3)),
        osv("PYSEC-1", cve(1), package="widget", span=("0", "1.0.0")),
        osv("PYSEC-2", cve(2), package="widget"),
        osv("PYSEC-3", cve(3), package="gadget"),
        osv("GO-1", cve(1), package="widget"),
    )
    assert answer("disagree on versions").endswith("ghsa go 1 0 0.0 ghsa pysec 2 1 0.5 go pysec 1 1 1.0")


def test_cnas_and_who_yields(embedded):
    embedded.run(
        *(cve_record(n, vector=CRITICAL if n % 2 else MEDIUM, cna=("low", "high")[n % 2]) for n in range(1, 41)),
        *(nvd_record(n, vector=HIGH) for n in range(1, 41)),
    )
    assert answer("Which CNA") == "mean size scorer high 2.3 20 low -2.2 20"
    embedded.run(nvd_record(1, vector=CRITICAL))
    assert answer("Who yields").startswith("changed_by kept_by cve 0 2 nvd 2 0 2 of 2 were measured")


def test_all_of_it_runs_on_a_tenant_without_conflicts(embedded):
    embedded.run(osv("GHSA-a", cve(1)))
    with redirect_stdout(StringIO()) as printed:
        exec("".join(BLOCKS), {})
    assert "0 of 0 cross a band" in printed.getvalue()


def raw_records(archive):
    with zipfile.ZipFile(shared(archive)) as files:
        for name in files.namelist():
            texts = files.read(name).splitlines() if name.endswith(".jsonl") else [files.read(name)]
            yield from map(json.loads, texts)


def test_two_answers_agree_with_a_plain_reading_of_real_records(embedded):
    of_nvd = {record["id"]: record for record in raw_records("corpus/wider/nvd-overlap.zip")}
    of_cve = [one for one in raw_records("corpus/full/cve5-vulnrichment.zip") if one["cveMetadata"]["cveId"] in of_nvd]
    gaps, disputed = defaultdict(list), defaultdict(set)
    for record in of_cve:
        name, cna = record["cveMetadata"]["cveId"], record["containers"]["cna"]
        metrics = [one for key in ("cvssMetricV31", "cvssMetricV30") for one in of_nvd[name]["metrics"].get(key, [])]
        theirs = [one["cvssData"]["baseScore"] for one in metrics if one["source"] == "nvd@nist.gov"]
        own = [
            one[key]["baseScore"] for one in cna.get("metrics", []) for key in ("cvssV3_1", "cvssV3_0") if key in one
        ]
        if own and theirs:
            gaps[cna["providerMetadata"]["shortName"]].append(max(own) - max(theirs))
        by_author = defaultdict(set)
        for container in (cna, *record["containers"].get("adp", [])):
            for one in (one for problem in container.get("problemTypes", []) for one in problem["descriptions"]):
                found = re.findall(r"CWE-\d+", (one.get("cweId") or one["description"]).replace("CWE ", "CWE-"))
                by_author[container["providerMetadata"]["shortName"]].update(found)
        for weakness in of_nvd[name].get("weaknesses", []):
            by_author[weakness["source"]].update(re.findall(r"CWE-\d+", str(weakness["description"])))
        for named in by_author.values():
            for cwe in named if any(other and other.isdisjoint(named) for other in by_author.values()) else ():
                disputed[cwe].add(name)

    embedded.run(of_cve, [of_nvd[record["cveMetadata"]["cveId"]] for record in of_cve])
    ranked = sorted(((mean(one), cna, len(one)) for cna, one in gaps.items() if len(one) >= 20), reverse=True)
    assert ranked
    assert answer("Which CNA").endswith(" ".join(f"{cna} {gap:.2f} {count}" for gap, cna, count in ranked))
    most = sorted(disputed, key=lambda cwe: (-len(disputed[cwe]), cwe))[:5]
    assert re.findall(r"(CWE-\d+) (\d+)", answer("Which CWEs")) == [(cwe, str(len(disputed[cwe]))) for cwe in most]


def test_who_moved_in_real_edits(embedded):
    """The edited records are set among those of the corpus that are about the same CVEs."""
    embedded.run(shared("corpus/revisions/before"))
    flaws = set(embedded.members())
    others = [one for one in raw_records("corpus/full/osv-cve.zip") if one["id"] in flaws]
    embedded.run(others)
    embedded.run(shared("corpus/revisions/after"))
    assert re.fullmatch(r"changed_by kept_by .*ghsa [1-9]\d* 0 .*osv 0 [1-9]\d* .*", answer("Who yields"))
