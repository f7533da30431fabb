"""A watch's kept SBOMs, its history and its past, and the undoing of changes."""

import gzip
import json

import pytest

from concelier_pipeline import Advisories, NotFoundError, UsageError
from concelier_pipeline.model.errors import OutdatedError
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.watch import put_watch
from concelier_pipeline.operations.watch_undo import undo_change
from concelier_pipeline.queries.watches.uploads import uploaded_files
from concelier_pipeline.store.judgment_log import NewEntry, append
from concelier_pipeline.store.tables import JUDGMENT_LOG
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.records import cve, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

A, B, WIDGET, GADGET, QUILL = cve(1), cve(2), "pkg:npm/widget@1.0.0", "pkg:npm/gadget@1.0.0", "pkg:pypi/quill@1.0"
RECORDS = osv("GHSA-a", A, package="widget"), osv("GHSA-b", B, package="gadget")


def standing(as_of=None, name="shop"):
    """Returns the ids of the open findings and of the suppressed ones, and what was not checked."""
    report = Advisories(as_of=as_of).watch_report(name)
    ids = ([finding["advisoryId"] for finding in report[part]] for part in ("findings", "suppressed"))
    return (*ids, [missed["component"] for missed in report["unchecked"]])


def test_the_history_has_every_sbom_and_run_and_survives_a_dump(pipeline, tmp_path, monkeypatch):
    pipeline.run_whole(*RECORDS)
    first = tmp_path / "1.json.gz"
    first.write_bytes(gzip.compress(json.dumps(cyclonedx(WIDGET)).encode()))
    for name in ("shop", "other"):
        Advisories().watch(name, first)
    pipeline.run()
    pipeline.run()
    pipeline.run(kev([1]))
    for number, purls in ((2, [GADGET]), (3, [GADGET, QUILL])):
        Advisories().watch("shop", saved(tmp_path / f"{number}.json", cyclonedx(*purls)))
        pipeline.run()
    assert Advisories().watch("shop", tmp_path / "3.json")["change"] is None
    Advisories().unwatch("shop")
    history = Advisories().watch_history("shop")
    assert [
        (
            step["pending"],
            [change["file"] for change in step["changes"]],
            [f"{finding['change']} {finding['advisoryId']} {finding['why']}" for finding in step["findings"]],
        )
        for step in history["steps"]
    ] == [
        (True, [None], []),
        (False, ["3.json"], []),
        (False, ["2.json"], [f"opened {B} sbom", f"closed {A} sbom"]),
        (False, [], [f"changed {A} kev"]),
        (False, ["1.json.gz"], [f"opened {A} sbom"]),
    ]
    concelier("dump", tmp_path / "all.zip")
    monkeypatch.delenv("CONCELIER_STORE_URL", raising=False)
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "restored"))
    concelier("restore", tmp_path / "all.zip")
    assert concelier_json("watch", "history", "shop") == history
    concelier("watch", "sbom", "shop", 1, "-o", tmp_path / "fetched")
    assert (tmp_path / "fetched").read_bytes() == first.read_bytes()
    assert "The watch has 3.json again." in concelier("watch", "undo", "shop").stdout


def test_the_past_has_the_sbom_product_judgments_and_advisories_of_its_time(embedded, tmp_path):
    embedded.run_whole(*RECORDS)
    too_early = now()
    vex = saved(tmp_path / "vex.json", openvex(statement(A, "pkg:npm/shop", WIDGET)))
    sbom = saved(tmp_path / "bom.json", cyclonedx(WIDGET, GADGET, QUILL))
    Advisories().watch("shop", sbom, vex=vex, product="pkg:npm/shop")
    run = embedded.run()
    Advisories().accept(B, why="Behind a login.", expires_at="2099-01-01", watch="shop")
    accepted = now()
    embedded.run(osv("GHSA-c", cve(3), package="widget"))
    Advisories().watch("shop", saved(sbom, cyclonedx(WIDGET)), product="pkg:npm/another")
    assert standing() == ([A, cve(3)], [], [])
    Advisories().unwatch("shop")
    embedded.run()
    assert (standing(run.id), standing(accepted)) == (([B], [A], [QUILL]), ([], [A, B], [QUILL]))
    assert concelier_json("watch", "show", "shop", "--as-of", run.id) == Advisories(as_of=run.id).watch_report("shop")
    for moment in (too_early, now()):
        with pytest.raises(NotFoundError, match="no SBOM of 'shop' was being watched"):
            standing(moment)


def test_each_undo_goes_one_change_back_and_deletes_nothing(pipeline, tmp_path):
    pipeline.run_whole(*RECORDS)
    sbom, vex = saved(tmp_path / "bom.json", cyclonedx(WIDGET, GADGET)), tmp_path / "vex.json"
    with pipeline.store() as store:
        first_vex = json.dumps(openvex(statement(A, WIDGET))).encode()
        put_watch(store, "shop", sbom.read_bytes(), {vex.name: first_vex}, "first uploader")
    Advisories().accept(B, why="Behind a login.", expires_at="2099-01-01", watch="shop")
    assert (
        Advisories().watch("shop", vex=saved(vex, openvex()))["change"]["summary"] == "Replaced the VEX file vex.json."
    )
    Advisories().watch("shop", saved(sbom, cyclonedx(GADGET)))
    Advisories().unwatch("shop")
    pipeline.run()
    Advisories().watch("shop", saved(sbom, cyclonedx(QUILL)))
    with pipeline.store() as store:
        logged = store.find(JUDGMENT_LOG, order=["number"])
        with pytest.raises(OutdatedError):
            undo_change(store, "shop", "curator", 4)
    Advisories().undo_watch("shop")
    assert Advisories().watches() == []
    for expected in (([], [B], []), ([A], [B], []), ([], [A, B], [])):
        Advisories().undo_watch("shop")
        assert standing() == expected
    with pytest.raises(UsageError, match="no change to undo"):
        Advisories().undo_watch("shop")
    pipeline.run()
    assert (pipeline.faults(), Advisories().judgments().state.tolist()) == ({}, ["standing"])
    assert Advisories().where("widget").state.tolist() == ["suppressed"]
    with pipeline.store() as store:
        assert store.find(JUDGMENT_LOG, order=["number"])[: len(logged)] == logged
        assert uploaded_files(store, "shop").vex[0].uploaded_by == "first uploader"


def test_an_undo_revives_no_judgment_that_was_withdrawn_meanwhile(embedded, tmp_path):
    embedded.run_whole(*RECORDS)
    for name in ("shop", "other"):
        Advisories().watch(name, saved(tmp_path / "bom.json", cyclonedx(WIDGET)))
    made = Advisories().accept(A, why="Behind a login.", expires_at="2099-01-01", watch=["shop", "other"])
    Advisories().unwatch("shop")
    Advisories().withdraw_judgment(made["id"], why="It needs no login.")
    assert "Left out 1 judgment" in Advisories().undo_watch("shop")["change"]["summary"]
    assert standing() == ([A], [], [])


def test_an_undo_drops_no_judgment_that_was_made_since(embedded, tmp_path):
    embedded.run_whole(*RECORDS)
    sbom = saved(tmp_path / "bom.json", cyclonedx(WIDGET))
    Advisories().watch("shop", sbom)
    Advisories().unwatch("shop")
    Advisories().watch("shop", sbom)
    Advisories().accept(A, why="Behind a login.", expires_at="2099-01-01", watch="shop")
    with pytest.raises(UsageError, match="withdraw for good"):
        Advisories().undo_watch("shop")
    assert standing() == ([], [A], [])


_JUDGED = {"id": A, "analysis": {"state": "not_affected"}, "affects": [{"ref": WIDGET}]}
SBOMS = [
    cyclonedx(WIDGET),
    cyclonedx(WIDGET, vulnerabilities=[]),
    cyclonedx(WIDGET, vulnerabilities=[{"id": A, "affects": [{"ref": WIDGET}]}]),
    {"spdxVersion": "SPDX-2.3", "packages": []},
]
VEX_DOCUMENTS = [
    openvex(statement(A, WIDGET)),
    cyclonedx(vulnerabilities=[_JUDGED]),
    cyclonedx(WIDGET, vulnerabilities=[_JUDGED]),
    {"document": {"csaf_version": "2.0"}, "vulnerabilities": [{"cve": A, "product_status": {}}]},
]


def test_a_file_in_the_wrong_field_is_refused_with_its_cause(embedded, tmp_path):
    embedded.run_whole(*RECORDS)
    sbom, wrong = saved(tmp_path / "bom.json", cyclonedx(WIDGET, GADGET, vulnerabilities=[_JUDGED])), tmp_path / "x"
    for document in SBOMS:
        with pytest.raises(UsageError, match="x: this is an SBOM, and not a VEX document"):
            Advisories().watch("shop", sbom, vex=saved(wrong, document))
        with pytest.raises(UsageError, match="this is an SBOM"):
            Advisories().match(WIDGET, vex=wrong)
    for document in VEX_DOCUMENTS:
        with pytest.raises(UsageError, match="x: this is a VEX document, and not an SBOM"):
            Advisories().watch("shop", saved(wrong, document))
    assert Advisories().watches() == []
    Advisories().watch("shop", sbom, vex=sbom)
    # Release 0.2 stored such a file, and the watch must go on working.
    with embedded.store() as store:
        append(store, [NewEntry("shop", "old.json", json.dumps(SBOMS[1]).encode())], "curator")
    assert standing() == ([B], [A], [])
