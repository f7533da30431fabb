import gzip
import os
import zipfile

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.model.times import now
from concelier_pipeline.store.tables import EPSS
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.records import CRITICAL, cve, epss_text, kev, osv

MANY = {number: number / 1000 for number in range(1, 601)}


def day(number, scores):
    return InputFile(f"{number}.csv", epss_text(number, scores).encode())


def held(as_of=None):
    return Advisories(as_of=as_of).epss().set_index("cve").score.to_dict()


def test_a_day_is_joined_when_read_and_changes_nothing_else(pipeline):
    before = pipeline.run(osv("GHSA-a", cve(1)), osv("GHSA-b", cve(2)))
    linksets, cache = pipeline.export("linksets"), pipeline.export("cache")
    ran = pipeline.run(day(1, {1: 0.5, 9: 0.25}))
    assert (ran.digest, ran.emitted.emitted, ran.emitted.linkset_events, ran.epss.scores) == (before.digest, 0, 0, 2)
    assert (pipeline.export("linksets"), pipeline.export("cache")) == (linksets, cache)
    assert Advisories().show("GHSA-a")["epss"] == {"score": 0.5, "percentile": 0.25, "date": "2025-06-01"}
    assert Advisories().show(cve(2))["epss"] is None
    assert Advisories().linksets().epss.fillna(-1).tolist() == [0.5, -1]
    pipeline.run(day(2, {2: 0.75}))
    assert held() == {cve(2): 0.75}
    assert not pipeline.run(day(2, {2: 0.75})).epss.replaced


def test_only_the_newest_day_takes_up_room(pipeline):
    for number in (1, 2):
        pipeline.run(day(number + 2, MANY), day(number + 4, MANY), day(number, MANY))
        with pipeline.store() as store:
            assert store.count(EPSS) == 7


def test_an_older_day_replaces_nothing(embedded):
    embedded.run(day(2, {1: 0.5}))
    ran = embedded.run(day(1, {1: 0.9}))
    assert (held(), ran.observed.rejected) == ({cve(1): 0.5}, 0)
    assert "older than that of 2025-06-02" in ran.observed.warnings[0]


WHOLE = epss_text(2, MANY)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("".join(WHOLE.splitlines(True)[:2]), "no scores"),
        (WHOLE.splitlines(True)[0], "its columns"),
        ("".join(WHOLE.splitlines(True)[:-30]), "lacks 30 of the 600"),
        (WHOLE[:-3], "last line is cut short"),
        (WHOLE[:-12], "line 602 is cut short"),
        (WHOLE.replace("0.60000", "60"), "from 0 to 1"),
        (WHOLE.replace("0.60000", "nan"), "from 0 to 1"),
        (WHOLE + f"{cve(1)},0.9,0.9\n", "a second score"),
        (WHOLE.replace("2025-06", "2205-06"), "in the future"),
        (WHOLE.partition("\n")[2], "its day is unknown"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_file_is_rejected_and_replaces_nothing(embedded, text, cause):
    embedded.run(day(1, MANY))
    [rejection] = embedded.run(InputFile("scores.csv", text.encode())).observed.rejections
    assert cause in rejection
    assert Advisories().epss().date.tolist() == ["2025-06-01"] * 600


def test_a_day_that_really_has_fewer_can_be_let_in(embedded):
    embedded.run(day(1, MANY))
    embedded.run(day(2, {1: 0.5}), allow_removals=True)
    assert held() == {cve(1): 0.5}


SMALL = epss_text(1, {1: 0.00043, 2: 0.5})


@pytest.mark.parametrize(
    "data",
    [
        SMALL.rstrip().encode(),
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.encode("utf-16"),
        SMALL.replace("Z\n", "Z,\n").replace("0.00043", "4.30E-04").encode() + b",,\n",
        SMALL.replace(",", ";").replace("0.", "0,").encode(),
        "\n".join('"' + line.replace(",", '","') + '"' for line in SMALL.splitlines()).encode(),
        SMALL.partition("\n")[2].encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same(embedded, data):
    embedded.run(InputFile("epss_scores-2025-06-01.csv", data))
    assert held() == {cve(1): 0.00043, cve(2): 0.5}


def test_the_past_never_has_a_later_days_score(pipeline):
    before = pipeline.run_whole(osv("GHSA-a", cve(1), package="widget"))
    first, between = pipeline.run(day(1, {1: 0.1})), now()
    assert (held(before.id), held(first.id), held(between)) == ({}, {cve(1): 0.1}, {cve(1): 0.1})
    second, later = pipeline.run(day(2, {1: 0.2})), pipeline.run()
    assert [held(as_of) for as_of in (first.id, between, second.id, later.id)] == [{}, {}, *[{cve(1): 0.2}] * 2]
    then = Advisories(as_of=first.id)
    assert then.show(cve(1))["epss"] is None
    for table in (then.match("pkg:npm/widget@1.0.0"), then.search("widget"), then.sql("FROM linksets")):
        assert table.epss.isna().tolist() == [True]


def test_findings_go_by_known_exploitation_and_then_by_score(embedded):
    records = [osv(f"GHSA-{n}", cve(n), package="widget", vector=CRITICAL if n == 1 else None) for n in (1, 2, 3, 4)]
    embedded.run(*records, kev([4]), day(1, {2: 0.1, 3: 0.9, 4: 0.01}))
    expected = [cve(4), cve(3), cve(2), cve(1)]
    findings = concelier_json("match", "pkg:npm/widget@1.0.0")["findings"]
    assert [one["advisoryId"] for one in findings] == expected
    assert findings[1]["epss"] == {"score": 0.9, "percentile": 0.45, "date": "2025-06-01"}
    page = concelier("match", "pkg:npm/widget@1.0.0").stdout
    # People are shown the critical flaw before those that only have a higher EPSS score.
    assert sorted(expected, key=page.index) == [cve(4), cve(1), cve(3), cve(2)]
    assert "EPSS 90%" in page


def test_it_comes_in_a_folder_waits_after_an_ingest_and_survives_a_dump(any_store, tmp_path, request):
    (folder := tmp_path / "in").mkdir()
    (folder / "changes.csv").write_text("a.json,2025-01-01\n")
    with zipfile.ZipFile(folder / "saved.zip", "w") as archive:
        archive.writestr("scores.csv.gz", gzip.compress(SMALL.encode()))
    assert concelier_json("ingest", folder)["observations"]["skipped"] == 1
    assert (held(), concelier_json("status")["waiting"]["why"] is None) == ({}, False)
    assert "epss         2 scores of 2025-06-01" in concelier("run").stdout
    concelier("dump", tmp_path / "dump.zip")
    if any_store == "mongo":
        request.getfixturevalue("mongod").empty()
    elsewhere = {"env": os.environ | {"CONCELIER_HOME": str(tmp_path / "elsewhere")}}
    concelier("restore", tmp_path / "dump.zip", **elsewhere)
    assert concelier_json("status", **elsewhere)["epssDate"] == "2025-06-01"
    assert [row["score"] for row in concelier_json("export", "epss", **elsewhere)] == [0.00043, 0.5]
