import json
import zipfile

import jsonschema_rs
import pytest

from concelier_pipeline import Advisories, UsageError
from concelier_pipeline.operations import osv_mirror
from concelier_pipeline_tests.formats.samples import EVERY_FORMAT
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import cve_record, database, entry, product_statuses
from concelier_pipeline_tests.support.paths import FIXTURES, shared
from concelier_pipeline_tests.support.records import CRITICAL, cve, denial, osv

pytestmark = pytest.mark.filterwarnings("ignore:These hold only some records", "ignore:Statements that OSV cannot")

A = cve(1)
ONLY_FIRST = {"type": "SEMVER", "events": [{"introduced": "1.0.0"}, {"last_affected": "1.0.0"}]}
SLOPPY = osv(
    "ACME-1/b c", vector=CRITICAL, own_key=1, published="2025-01-01", urls=["https://e.example/a b[1]#c#d"]
) | {
    "affected": [
        entry("pip", "Quill", "2.0", severity=[{"type": "CVSS_V3", "score": CRITICAL}]),
        entry(
            "npm",
            "widget",
            "2.0.0",
            ranges=[{"type": "GIT", "events": [{"introduced": "abc"}]}, ONLY_FIRST],
            versions=["1.0.0"],
        ),
    ],
    "credits": ["someone"],
}


def files(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def records(folder, ecosystem="*"):
    archives = map(zipfile.ZipFile, folder.glob(f"{ecosystem}/all.zip"))
    return {name[:-5]: json.loads(archive.read(name)) for archive in archives for name in archive.namelist()}


def verdicts(tenant, purls):
    findings = Advisories(tenant).match_report(purls)["findings"]
    return [(one["purl"], one["verdict"]) for one in findings]


def test_our_own_feed_reads_it_and_finds_the_same(pipeline, tmp_path):
    changes = [{"at": "2.5.0", "status": "unaffected"}]
    stated = cve_record(
        cve(2),
        {"version": "1.0.0", "lessThanOrEqual": "1.2.0", "versionType": "semver", "status": "affected"},
        {"version": "2.0.0", "lessThan": "3.0.0", "versionType": "semver", "status": "affected", "changes": changes},
        {"version": "4.0.0", "status": "affected"},
    )
    stated["containers"]["cna"]["affected"][0]["defaultStatus"] = "unaffected"
    fixed = [("cpe:/o:redhat:enterprise_linux:9::baseos", "pkg:rpm/redhat/heron@2-1.el9")]
    pipeline.run(stated, product_statuses({cve(3): {"fixed": fixed}}), SLOPPY)
    concelier("export", "osv", "-o", tmp_path / "mirror")
    concelier("run", "--feed", f"osv={tmp_path / 'mirror'}", "--tenant", "copy")
    purls = [f"pkg:npm/widget@{version}" for version in ("0.9.0", "1.0.0", "1.2.0", "1.3.0", "2.4.0", "2.5.0", "4.0.0")]
    purls += ["pkg:pypi/quill@1.0", *(f"pkg:rpm/redhat/heron@{number}-1.el9" for number in (1, 2))]
    assert verdicts("copy", purls) == verdicts("default", purls)
    assert len(verdicts("copy", purls)) == 7


def test_every_record_fits_osvs_schema(embedded, tmp_path):
    schema = json.loads(shared("corpus/specs/osv/schema.json").read_text())
    real = [shared(f"corpus/full/{name}.zip") for name in ("pypa", "cve5-go", "redhat-csaf", "rustsec", "haskell")]
    embedded.run(FIXTURES, SLOPPY, *(record() for record in EVERY_FORMAT), *real)
    Advisories().export_osv(tmp_path / "mirror")
    validator, written = jsonschema_rs.validator_for(schema, validate_formats=True), records(tmp_path / "mirror")
    assert len(written) > 3000
    assert [(name, error.message) for name, one in written.items() for error in validator.iter_errors(one)] == []


def test_it_credits_each_source_and_names_what_it_lacks(embedded, tmp_path):
    by_commit = cve_record(A, {"version": "0", "lessThan": "a" * 40, "versionType": "git", "status": "affected"})
    embedded.run_whole(*database("PYSEC", "PyPI"), osv("GHSA-a", package="widget"), by_commit)
    summary = concelier_json("export", "osv", "-o", tmp_path / "mirror", "--osv-scanner")
    ecosystems = {"PyPI": 100, "npm": 2}
    assert summary == {"records": 102, "ecosystems": ecosystems, "notCovered": ["npm"], "leftOut": 1, "removed": 0}
    written = files(tmp_path / "mirror")
    assert [name for name in sorted(written) if name.startswith("osv-")] == [
        "osv-scalibr/PyPI/all.zip",
        "osv-scanner/PyPI/all.zip",
    ]
    assert f"{A},pkg:npm/widget," in written["left-out.csv"].decode()
    assert b"https://github.com/advisories\n  Records: 1\n  Licence: CC-BY-4.0" in written["LICENSES.txt"]


def test_a_flaw_that_is_decided_away_is_withdrawn(embedded, tmp_path):
    embedded.run(osv("GHSA-a", A, package="widget"), denial("PYSEC-1", A))
    [decision] = Advisories().decide(A, "status-disagree", prefer="pysec", why="No flaw.")
    Advisories().export_osv(tmp_path / "mirror")
    assert records(tmp_path / "mirror", "npm")["GHSA-a"]["withdrawn"] == decision["at"]


def test_it_is_whole_or_as_it_was_and_replaces_nothing_else(embedded, tmp_path, monkeypatch):
    folder = tmp_path / "out/mirror"
    first = embedded.run(osv("GHSA-a", package="widget"), SLOPPY)
    Advisories().export_osv(folder)
    before = files(folder.parent)
    embedded.run(osv("GHSA-b", package="widget"))
    with monkeypatch.context() as patch:
        patch.setattr(osv_mirror, "_licences", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            Advisories().export_osv(folder)
    assert files(folder.parent) == before
    Advisories().export_osv(folder)
    assert "GHSA-b" in records(folder)
    Advisories(as_of=first.id).export_osv(folder)
    assert files(folder.parent) == before
    (folder / "notes.txt").write_text("mine")
    for other in (folder, tmp_path):
        with pytest.raises(UsageError, match="no part of an earlier export"):
            Advisories().export_osv(other)


@pytest.mark.parametrize("mine", ["npm/notes.txt", "npm/ACME-9.json", "npm/old/all.zip", "osv-scanner/Go/all.zip"])
def test_a_file_of_the_users_in_a_subfolder_is_never_deleted(embedded, tmp_path, mine):
    folder = tmp_path / "mirror"
    embedded.run_whole(osv("GHSA-a", package="widget"))
    for _ in range(2):
        Advisories().export_osv(folder, osv_scanner=True)
    (folder / mine).parent.mkdir(exist_ok=True)
    (folder / mine).write_text("mine")
    before = files(folder)
    with pytest.raises(UsageError, match="no part of an earlier export"):
        Advisories().export_osv(folder)
    assert files(folder) == before
