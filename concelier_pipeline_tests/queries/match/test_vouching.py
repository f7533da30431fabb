"""A database is whole only if a feed, a snapshot or the settings vouch for it. No number of records does."""

import json
import zipfile

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.stages.observe.read.intake import InputBatch
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import database, distro, report
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.records import cpe_match, nvd_record, write
from concelier_pipeline_tests.support.released import SECOND_RELEASE, Release

CLEAN, FLAWED = "pkg:pypi/clean@1.0", "pkg:pypi/p1@1.0"
PAD, BELOW_2 = "cpe:2.3:a:quill:pad", cpe_match("a:quill:pad", EndExcluding="2.0")
PYPI = database("PYSEC", "PyPI")


def is_checked(pipeline, purl=CLEAN, **options):
    return bool(report(pipeline, purl, **options).checked)


def test_plain_files_give_findings_but_check_no_package(pipeline):
    plain = pipeline.run(PYPI, database("GHSA", "PyPI"))
    found = report(pipeline, CLEAN, FLAWED, "pkg:pypi/p1@9")
    assert (len(found.findings), found.checked, found.coverage[0].extent) == (2, 0, "part")
    assert all(gap.fails_gate and "--snapshot NAME" in gap.reason for gap in found.unchecked)
    # The snapshot changes no record, and is published all the same.
    pipeline.run_whole(PYPI)
    assert (is_checked(pipeline), is_checked(pipeline, as_of=plain.id)) == (True, False)


def test_the_first_files_of_a_real_database_do_not_pass_the_gate(tmp_path):
    with zipfile.ZipFile(shared("corpus/full/pypa.zip")) as archive:
        archive.extractall(tmp_path / "some", sorted(name for name in archive.namelist() if "PYSEC" in name)[:110])
    concelier("run", tmp_path / "some")
    refusal = concelier("match", "pkg:pypi/django@2.2.0", "--fail-on", "low", status=3).stderr
    assert "`concelier run --feed osv:PyPI --tenant default`" in refusal


def test_cpes_are_checked_only_against_a_whole_nvd(embedded):
    embedded.run(nvd_record(1, BELOW_2))
    [gap] = report(embedded, f"{PAD}:3.0").unchecked
    assert (gap.fails_gate, "--feed nvd" in gap.reason) == (True, True)
    assert len(report(embedded, f"{PAD}:1.0").findings) == 1
    embedded.run_whole(nvd_record(1, BELOW_2))
    assert is_checked(embedded, f"{PAD}:3.0")


def test_a_snapshot_vouches_only_for_the_database_that_it_holds(embedded):
    embedded.run(database("GHSA-m", "Maven"))
    embedded.run_whole(PYPI, distro("GHSA-stray", "npm", "widget", "1"), nvd_record(1, BELOW_2))
    others = "pkg:maven/org.example/log@1", "pkg:npm/clean@1.0.0", f"{PAD}:3.0"
    assert [gap.component for gap in report(embedded, CLEAN, *others).unchecked] == list(others)


def test_a_snapshot_with_an_archive_that_does_not_open_vouches_for_nothing(embedded, tmp_path):
    (tmp_path / "rest.zip").write_bytes(b"PK\x03\x04 and no more")
    embedded.run_whole(PYPI, tmp_path / "rest.zip")
    concelier("dismiss", "--all")
    embedded.run()
    assert not is_checked(embedded)


def test_a_snapshot_counts_only_once_it_is_published(embedded):
    embedded.run(PYPI[:3])
    with embedded.open() as run:
        observe(run, [InputBatch([InputFile("all.json", json.dumps(PYPI).encode())], "pypa", snapshot=True)])
    assert not is_checked(embedded)
    embedded.run()
    assert is_checked(embedded)


def test_taking_back_a_snapshot_takes_back_its_word(embedded):
    embedded.run(PYPI[:3])
    mistake = embedded.run_whole(PYPI)
    with embedded.open() as run:
        observe(run, mistakes=[mistake.id])
    embedded.run()
    assert not is_checked(embedded)


@pytest.mark.filterwarnings("ignore:These hold only some records")
@pytest.mark.parametrize("is_whole", [False, True])
def test_a_mirror_is_as_whole_as_the_tenant_that_wrote_it(embedded, tmp_path, is_whole):
    embedded.run(PYPI, feed="pypa" if is_whole else "files", snapshot=is_whole)
    mirror = tmp_path / "mirror"
    Advisories().export_osv(mirror)
    ways = {
        "feed": ["--feed", f"osv:PyPI={mirror}"],
        "folder": ["--feed", f"folder:copy={mirror / 'PyPI'}"],
        "snapshot": [mirror / "PyPI/all.zip", "--snapshot", "copy"],
    }
    for tenant, arguments in ways.items():
        concelier("run", *arguments, "--tenant", tenant)
        found = Advisories(tenant).match_report([CLEAN, FLAWED])
        assert (found["checked"], len(found["findings"])) == (2 * is_whole, 1), tenant


def test_a_tenant_of_the_second_release_is_upgraded_in_one_step(any_store, tmp_path):
    release, folder = Release(SECOND_RELEASE, tmp_path / "release"), write(tmp_path / "pypi", *PYPI)
    release.run("run", folder, "--tenant", "plain")
    earlier = release.json("run", folder, "--snapshot", "pypa", "--tenant", "snapshot")["runId"]
    release.run("match", CLEAN, "--fail-on", "low", "--tenant", "plain")

    assert "`concelier run --tenant plain`" in concelier("match", CLEAN, "--tenant", "plain", status=1).stderr
    upgraded = concelier_json("run", folder, "--snapshot", "pypa", "--tenant", "plain")
    assert upgraded["observations"]["unchanged"] == len(PYPI)
    concelier("run", "--tenant", "snapshot")
    for tenant in ("plain", "snapshot"):
        concelier("match", CLEAN, "--fail-on", "low", "--tenant", tenant)
    past = concelier("match", CLEAN, "--fail-on", "low", "--tenant", "snapshot", "--as-of", earlier, status=3)
    assert "did not record which databases were whole" in past.stderr
