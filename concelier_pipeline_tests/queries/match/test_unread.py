"""Input that was not read leaves the packages that it may concern unchecked, and no others."""

import gzip
import json
import os
import re

import pytest
import yaml

from concelier_pipeline import Advisories
from concelier_pipeline.formats.files.clues import clues_in
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.model.problems import rejected
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.stages.observe.read.intake import InputBatch, begin_intake, read_delivery
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.feed_servers import Service, as_json, publish_osv, zipped
from concelier_pipeline_tests.support.matching import database, distro, entry, report
from concelier_pipeline_tests.support.records import CRITICAL, cpe_match, epss_text, kev, nvd_record, osv, write
from concelier_pipeline_tests.support.released import SECOND_RELEASE, Release
from concelier_pipeline_tests.support.sboms import cyclonedx, saved

QUILL, OTHER, NPM = "pkg:pypi/quill@1.0", "pkg:pypi/other@1.0", "pkg:npm/widget@1.0.0"
PYPI = database("PYSEC", "PyPI")
RECORD = distro("PYSEC-quill", "PyPI", "Quill", "2.0", vector=CRITICAL)
TEXT = json.dumps(RECORD)
AFTER_THE_PACKAGE, BEFORE_THE_PACKAGE = TEXT[: TEXT.index("ranges")], TEXT[: TEXT.index("package")]


def file(text, name="PYSEC-quill.json"):
    return InputFile(name, text.encode())


def unchecked(pipeline, *purls, **options):
    gaps = report(pipeline, *(purls or (QUILL, OTHER, NPM)), **options).unchecked
    assert all(gap.fails_gate for gap in gaps)
    return [gap.component for gap in gaps]


@pytest.fixture
def covered(pipeline):
    pipeline.run(database("GHSA", "npm"), feed="npm", snapshot=True)
    pipeline.run_whole(PYPI)
    return pipeline


@pytest.fixture
def embedded_covered(embedded):
    embedded.run(database("GHSA", "npm"), feed="npm", snapshot=True)
    embedded.run_whole(PYPI)
    return embedded


def test_a_record_leaves_the_package_in_its_bytes_unchecked_until_a_good_copy_is_published(covered):
    broken = covered.run_whole(PYPI, file(AFTER_THE_PACKAGE))
    assert unchecked(covered) == [QUILL]
    with covered.open() as run:
        observe(run, [InputBatch([file(json.dumps(PYPI), "0.json"), file(TEXT)], "database", snapshot=True)])
    assert unchecked(covered) == [QUILL]
    covered.run()
    assert (unchecked(covered), len(report(covered, QUILL).findings)) == ([], 1)
    assert unchecked(covered, as_of=broken.id) == [QUILL]


@pytest.mark.parametrize(
    ("unread", "expected"),
    [
        (file(BEFORE_THE_PACKAGE), [QUILL, OTHER]),
        (file(TEXT[: TEXT.index("Quill") + 2]), [QUILL, OTHER]),
        (file(""), [QUILL, OTHER]),
        (file('{"message": "rate limit exceeded"}'), [QUILL, OTHER]),
        (file(f"[{TEXT},", "all.json"), [QUILL, OTHER]),
        (file(f"{json.dumps(PYPI[0])}\n{AFTER_THE_PACKAGE}", "all.jsonl"), [QUILL, OTHER]),
        (file(f"{AFTER_THE_PACKAGE}\n{json.dumps(PYPI[0])}\n", "all.jsonl"), [QUILL]),
        (file(json.dumps([PYPI[0], RECORD | {"schema_version": "2.0.0"}]), "all.json"), [QUILL]),
        (file(json.dumps([RECORD, PYPI[0]])[len(TEXT) - 20 :], "all.json"), [QUILL, OTHER]),
        (file(json.dumps([RECORD, PYPI[0]])[len(TEXT) + 3 :], "all.json"), [QUILL, OTHER]),
        (file(json.dumps(PYPI[0]) + BEFORE_THE_PACKAGE, "all.json"), [QUILL, OTHER]),
        (file(yaml.safe_dump(PYPI[:1]) + '- id: "PYSEC-qu', "all.yaml"), [QUILL, OTHER]),
        (file(yaml.safe_dump(PYPI[0]) + '---\nid: "PYSEC-qu', "all.yaml"), [QUILL, OTHER]),
        (file("---\n" + yaml.safe_dump(RECORD) + 'summary: "A fl', "PYSEC-quill.yaml"), [QUILL]),
        (file("# Our advisories", "README"), []),
        (file(epss_text(1, {1: 0.5}) + "CVE-2099-0002,0.", "epss.csv"), []),
        (file(json.dumps(kev([1]) | {"vulnerabilities": [{}]}), "kev.json"), []),
    ],
    ids=lambda value: getattr(value, "data", b"")[-25:].decode() or None,
)
def test_what_a_snapshots_bad_file_may_concern(embedded_covered, unread, expected):
    embedded_covered.run_whole(PYPI, unread)
    assert unchecked(embedded_covered) == expected


@pytest.mark.parametrize("text", [BEFORE_THE_PACKAGE, "", "<html>Bad gateway</html>", "{}"])
def test_an_earlier_copy_tells_the_packages(embedded_covered, text):
    embedded_covered.run_whole(PYPI, file(TEXT))
    embedded_covered.run_whole(PYPI, file(text))
    assert unchecked(embedded_covered) == [QUILL]


def test_a_plain_file_that_names_nothing_may_concern_every_ecosystem(embedded_covered):
    embedded_covered.run(file(BEFORE_THE_PACKAGE))
    assert unchecked(embedded_covered) == [QUILL, OTHER, NPM]


def test_a_whole_read_without_the_bad_file_settles_it(embedded_covered):
    embedded_covered.run_whole(PYPI, file(BEFORE_THE_PACKAGE))
    embedded_covered.run_whole(PYPI)
    assert unchecked(embedded_covered) == []


def test_a_path_that_is_reused_for_another_package_mends_nothing(covered):
    covered.run(file(AFTER_THE_PACKAGE, "new.json"))
    covered.run(file(json.dumps(PYPI[1])[:-1], "new.json"))
    assert unchecked(covered, QUILL, "pkg:pypi/p1@3") == [QUILL, "pkg:pypi/p1@3"]
    covered.run(file(json.dumps(PYPI[1]), "new.json"))
    assert unchecked(covered, QUILL, "pkg:pypi/p1@3") == [QUILL]
    covered.run(file(TEXT, "new.json"))
    assert unchecked(covered) == []


@pytest.mark.parametrize("ecosystem", ["PyPI.", "\uff30\uff59\uff30\uff29"])
def test_a_record_whose_ecosystem_is_typed_oddly_is_still_consulted(embedded_covered, ecosystem):
    embedded_covered.run(distro("PYSEC-quill", ecosystem, "Quill", "2.0"))
    assert len(report(embedded_covered, QUILL).findings) == 1


def test_a_compressed_file_of_no_bytes_is_not_an_empty_list(embedded_covered, tmp_path):
    (path := tmp_path / "new.jsonl.gz").write_bytes(b"")
    embedded_covered.run_whole(PYPI, path)
    assert unchecked(embedded_covered) == [QUILL, OTHER]
    path.write_bytes(gzip.compress(b""))
    embedded_covered.run_whole(PYPI, path)
    assert unchecked(embedded_covered) == []


@pytest.mark.parametrize(
    ("flawed", "expected"), [([PYPI, file(AFTER_THE_PACKAGE)], [QUILL]), ([PYPI[:50]], [QUILL, OTHER])]
)
def test_taking_back_the_run_that_settled_a_problem_opens_it_again(covered, flawed, expected):
    covered.run_whole(*flawed)
    mending = covered.run_whole(PYPI, file(TEXT))
    assert unchecked(covered) == []
    with covered.open() as run:
        observe(run, mistakes=[mending.id])
    covered.run()
    assert unchecked(covered) == expected


@pytest.mark.parametrize("lost", [r"all\.zip", r"PYSEC-new"])
def test_news_that_a_failed_fetch_saw_listed_leave_the_ecosystem_unchecked(embedded, lost):
    news = [distro(f"PYSEC-new{number}", "PyPI", "other", "2.0", day=2) for number in range(6)]
    with Service() as service:
        feed = f"osv:PyPI={service.url}"
        publish_osv(service, PYPI)
        concelier("run", "--feed", feed)
        service.files.clear()
        concelier("run", "--feed", feed, status=3)
        assert unchecked(embedded, QUILL) == []
        # Where a record has left the listing, the fetch asks for the archive.
        records = [*PYPI[lost != "PYSEC-new" :], *news]
        publish_osv(service, records)
        service.files = {name: data for name, data in service.files.items() if not re.search(lost, name)}
        concelier("run", "--feed", feed, status=3)
        assert unchecked(embedded, QUILL) == [QUILL]
        publish_osv(service, records)
        concelier("run", "--feed", feed)
        assert (unchecked(embedded), len(report(embedded, OTHER).findings)) == ([NPM], 6)


def test_a_dismissal_does_not_hold_for_a_later_edition_of_a_listed_file(embedded):
    with Service() as service:
        feed = f"osv:PyPI={service.url}"
        publish_osv(service, [*PYPI, RECORD])
        concelier("run", "--feed", feed)
        for month in (2, 3):
            publish_osv(service, [*PYPI, RECORD | {"modified": f"2025-0{month}-01T00:00:00Z"}], archive=False)
            service.files["/PyPI/PYSEC-quill.json"] = TEXT.encode()
            concelier("run", "--feed", feed)
            assert unchecked(embedded, QUILL, OTHER) == [QUILL]
            concelier("dismiss", "--all")
            concelier("run", "--feed", feed)
            assert unchecked(embedded, QUILL, OTHER) == []


def test_a_good_copy_settles_nothing_if_its_run_is_killed(embedded_covered):
    embedded_covered.run_whole(PYPI, file(AFTER_THE_PACKAGE))
    with embedded_covered.open() as run, run.lease():
        read_delivery(run, begin_intake(run), InputBatch([file(TEXT)], "database"), Observed())
    embedded_covered.run()
    assert unchecked(embedded_covered) == [QUILL]


def test_a_snapshot_that_lacks_much_of_its_feed_may_lack_new_records_too(embedded_covered):
    embedded_covered.run_whole(PYPI[:50])
    assert unchecked(embedded_covered) == [QUILL, OTHER]
    embedded_covered.run_whole(PYPI[:50], allow_removals=True)
    assert unchecked(embedded_covered) == []


def test_an_unread_record_of_nvd_leaves_its_products_unchecked(embedded):
    pad, pen = (nvd_record(n, cpe_match(f"a:quill:{name}", EndExcluding="2.0")) for n, name in ((1, "pad"), (2, "pen")))
    newer = json.dumps(nvd_record(3, cpe_match("a:quill:pad", EndExcluding="4.0")))
    embedded.run_whole(pad, pen, file(newer[:-3], "3.json"))
    assert unchecked(embedded, "cpe:2.3:a:quill:pad:3.0", "cpe:2.3:a:quill:pen:3.0") == ["cpe:2.3:a:quill:pad:3.0"]


@pytest.mark.parametrize("write_out", [json.dumps, lambda value: json.dumps(value, indent=2), yaml.safe_dump])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_no_cut_makes_a_record_pass_for_one_about_another_package(write_out, encoding):
    data = write_out(osv("PYSEC-1", affected=[entry("PyPI", "Quill_Pad", "2.0")])).encode(encoding)
    clues = [clues_in(rejected("a", "cut short", data[:end])) for end in range(len(data) + 1)]
    assert {found.tags for found in clues if found.names_its_packages} == {("p pypi:quill-pad",)}


def test_the_gate_fails_on_a_feeds_truncated_record_until_it_is_dismissed(tmp_path):
    with Service() as service:
        members = {f"{record['id']}.json": as_json(record) for record in PYPI}
        service.files["/PyPI/all.zip"] = zipped(members | {"PYSEC-quill.json": AFTER_THE_PACKAGE.encode()})
        concelier("run", "--feed", f"osv:PyPI={service.url}")
    concelier("match", OTHER, "--fail-on", "low")
    sarif = concelier("match", QUILL, OTHER, "--fail-on", "low", "--format", "sarif", status=3).stdout
    [result] = json.loads(sarif)["runs"][0]["results"]
    assert "PYSEC-quill.json" in result["message"]["text"]
    with pytest.warns(match="only some records"):
        Advisories().export_osv(tmp_path / "mirror")

    another_home = os.environ | {"CONCELIER_HOME": str(tmp_path / "restored")}
    concelier("dump", tmp_path / "dump.zip")
    concelier("restore", tmp_path / "dump.zip", env=another_home)
    concelier("run", env=another_home)
    concelier("match", QUILL, "--fail-on", "low", status=3, env=another_home)

    [rejection] = concelier_json("status")["rejections"]
    concelier("dismiss", rejection["name"])
    concelier("match", QUILL, "--fail-on", "low")


def test_a_listed_file_that_cannot_be_fetched_leaves_its_package_unchecked():
    with Service() as service:
        feed = f"osv:PyPI={service.url}"
        publish_osv(service, [*PYPI, RECORD], "PyPI")
        concelier("run", "--feed", feed)
        publish_osv(service, [*PYPI, RECORD | {"modified": "2025-02-01T00:00:00Z"}], "PyPI", archive=False)
        newer = service.files.pop("/PyPI/PYSEC-quill.json")
        concelier("run", "--feed", feed)
        assert [gap["component"] for gap in Advisories().match_report([QUILL, OTHER])["unchecked"]] == [QUILL]
        assert Advisories().unread()["outcome"].tolist() == ["unfetched"]
        service.files["/PyPI/PYSEC-quill.json"] = newer
        concelier("run", "--feed", feed)
        assert Advisories().match_report([QUILL, OTHER])["unchecked"] == []


def test_a_watch_is_told_when_its_package_goes_unchecked_and_when_it_is_checked_again(covered, tmp_path):
    for name, purl in (("shop", QUILL), ("blog", OTHER)):
        Advisories().watch(name, saved(tmp_path / "bom.json", cyclonedx(purl)))
    covered.run()
    covered.run_whole(PYPI, file(AFTER_THE_PACKAGE))
    covered.run_whole(PYPI)
    events = covered.export("events", FINDING_UPDATED)
    told = [(event["watch"], event["change"], event["why"], event["finding"]["verdict"]) for event in events]
    assert told == [("shop", "opened", "coverage", "unchecked"), ("shop", "closed", "coverage", "unchecked")]
    assert covered.faults() == {}


def test_what_the_second_release_did_not_read_is_still_known_after_the_upgrade(any_store, tmp_path):
    release, folder = Release(SECOND_RELEASE, tmp_path / "release"), write(tmp_path / "npm", *database("GHSA", "npm"))
    with Service() as service:
        publish_osv(service, [*PYPI, RECORD], "PyPI")
        members = {name[6:]: data for name, data in service.files.items() if name.endswith(".json")}
        cut = json.dumps(PYPI[1]).partition("ranges")[0].encode()
        service.files["/PyPI/all.zip"] = zipped(members | {"PYSEC-cut.json": cut.replace(b"PYSEC-1", b"PYSEC-cut")})
        release.run("run", folder, "--snapshot", "npm")
        release.run("run", "--feed", f"osv:PyPI={service.url}")
        publish_osv(service, [*PYPI, RECORD | {"modified": "2025-02-01T00:00:00Z"}], "PyPI", archive=False)
        del service.files["/PyPI/PYSEC-quill.json"]
        release.run("run", "--feed", f"osv:PyPI={service.url}")
    for path in sorted(folder.iterdir())[50:]:
        path.unlink()
    release.run("run", folder, "--snapshot", "npm", status=3)

    concelier("run")
    gaps = Advisories().match_report([QUILL, OTHER, "pkg:pypi/p1@3", NPM])["unchecked"]
    assert [gap["component"] for gap in gaps] == [QUILL, "pkg:pypi/p1@3", NPM]
