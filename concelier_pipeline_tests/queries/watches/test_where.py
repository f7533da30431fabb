"""Which watched products have a package or a flaw."""

import json
import random

import pytest

from concelier_pipeline import Advisories, NotFoundError, UsageError
from concelier_pipeline.operations.watch import put_watch
from concelier_pipeline.queries.watches import freshness
from concelier_pipeline.queries.watches.inventory import watches_with
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.store import tables
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.damage import damage
from concelier_pipeline_tests.support.matching import distro
from concelier_pipeline_tests.support.records import CRITICAL, cpe_match, cve, nvd_record, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, statement

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

A, B, OLD, NEW = cve(1), cve(2), "pkg:npm/widget@1.0.0", "pkg:npm/widget@2.0.0"
BINARY = "pkg:deb/debian/libheron1@1%3A1.2-1?distro=debian-12&upstream=heron"
RECORDS = (
    osv("GHSA-a", A, package="widget", vector=CRITICAL),
    distro("DSA-1-1", "Debian:12", "heron", "1:2-1", upstream=[B]),
    nvd_record(3, cpe_match("a:quill:pad")),
)


def watch(pipeline, name, *purls, statements=(), components=()):
    sbom = cyclonedx(*purls)
    sbom["components"] += components
    vex = {"vex.json": json.dumps(openvex(*statements)).encode()} if statements else {}
    with pipeline.store() as store:
        put_watch(store, name, json.dumps(sbom).encode(), vex, "curator")


def states(text):
    found = Advisories().where(text).dropna(subset="purl")
    return dict(zip(found.watch, found.state, strict=True))


def gaps(text):
    found = Advisories().where(text)
    return found[found.purl.isna()].watch.tolist()


def add_products(pipeline):
    pipeline.run_whole(*RECORDS)
    watch(pipeline, "open", OLD)
    watch(pipeline, "cleared", OLD, statements=[statement(A, OLD)])
    watch(pipeline, "fixed", NEW, "pkg:maven/org.example/Log4j-core@2.14.1", "pkg:rpm/redhat/java-1.8.0-openjdk@8")
    watch(pipeline, "image", BINARY)
    watch(pipeline, "device", components=[{"name": "Quill Pad", "cpe": "cpe:2.3:a:quill:pad:1.0"}])
    watch(pipeline, "vague", components=[{"type": "library", "name": "widget", "version": "1.0.0"}])


WIDGETS = {"open": "open", "cleared": "suppressed", "fixed": "unaffected", "vague": "unchecked"}
_ASKED = [
    (("idge", "WIDGET*", "widget.jar", "widget-*.jar", "'widget',", "pkg:npm/widget", A, "ghsa-A"), WIDGETS),
    ((NEW, "widget@2", "widget==2.0.0", "widget 2.x", "widget-2.0.*"), {"fixed": "unaffected"}),
    (("heron", "heron 1.2", "pkg:deb/debian/heron@1.2-1", BINARY, B, "DSA-1-1"), {"image": "open"}),
    (("cpe:2.3:a:quill:pad", "cpe:/a:quill:pad:1.0", "quill pad", cve(3)), {"device": "open"}),
    (("log4j-core-2.14.1.jar", "org.example:log4j-core", "log4j 2.14", "java-1.8.0-openjdk"), {"fixed": "unchecked"}),
    (("gadget", "pkg:npm/widge", "log4j 2.1", "pkg:npm/widget@3.0.0", "cpe:2.3:a:other:pen"), {}),
]
ANSWERS = {text: answer for texts, answer in _ASKED for text in texts}


def test_each_kind_of_question_has_one_answer_before_and_after_a_run(pipeline):
    add_products(pipeline)
    assert {text: states(text) for text in ANSWERS} == ANSWERS
    pipeline.run()
    assert {text: states(text) for text in ANSWERS} == ANSWERS
    assert (gaps("gadget"), gaps(A)) == (["vague"], ["fixed", "vague"])
    with pipeline.store() as store:
        assert watches_with(store, ["deb:debian/heron"]) == [("image", BINARY, "1:1.2-1", "12", "deb:debian/heron")]
    Advisories().unwatch("open")
    assert "open" not in states("widget")


def test_a_question_that_cannot_be_answered_is_an_error(embedded):
    add_products(embedded)
    for text in (cve(9), "GHSA-zzzz-zzzz-zzzz", "RHSA-2025:1234", A.replace("-", "\u2011"), f"https://nvd.example/{A}"):
        with pytest.raises(NotFoundError, match="not known which products"):
            Advisories().where(text)
    for text in (" ", "*", "a\nb", "pkg:maven/log4j", "cpe:nonsense"):
        with pytest.raises(UsageError):
            Advisories().where(text)
    for text in ("widget<2", "widget >= 1.0", "widget~=1.0", "widget@^1", "widget@latest", "wi*et", "widget@1,gadget"):
        with pytest.raises(UsageError, match="not one name"):
            Advisories().where(text)


def test_an_empty_answer_says_what_it_does_not_rule_out(embedded):
    embedded.run_whole(*RECORDS, osv("GHSA-bare", cve(5)))
    watch(embedded, "uncovered", "pkg:deb/ubuntu/libssl3@3.0.2?distro=ubuntu-22.04")
    watch(embedded, "covered", "pkg:deb/debian/libssl3@3.0.2?distro=debian-12")
    watch(embedded, "named", BINARY)
    for _ in ("before the run", "after it"):
        assert gaps("openssl") == ["covered", "uncovered"]
        embedded.run()
    for text, notice in (("log4shell", "taken for a package's name"), (cve(5), "No record names a package")):
        with pytest.warns(UserWarning, match=notice):
            Advisories().where(text)


def test_an_advisory_without_a_cve_is_found_by_the_id_that_it_passes_on(embedded):
    embedded.run_whole(osv("GHSA-a", package="other"), osv("GO-1", package="widget", upstream=["GHSA-a"]))
    watch(embedded, "shop", OLD)
    embedded.run()
    assert states("GHSA-a") == {"shop": "open"}


@pytest.mark.parametrize("naming", [{"related": [B]}, {"urls": [f"https://example.org/{B}"]}], ids=["related", "link"])
def test_an_erratum_and_its_cve_lead_to_each_other_however_it_names_the_cve(embedded, naming):
    embedded.run_whole(distro("DSA-1-1", "Debian:12", "heron", "1:2-1", **naming), osv("GHSA-b", B, package="widget"))
    watch(embedded, "image", BINARY, NEW)
    for _ in ("before the run", "after it"):
        assert [list(Advisories().where(text).open[0]) for text in (B, "DSA-1-1")] == [[B], [B]]
        embedded.run()


def test_outdated_findings_are_matched_afresh_or_named(embedded, monkeypatch):
    embedded.run_whole(*RECORDS)
    watch(embedded, "shop", NEW)
    embedded.run()
    embedded.ingest(osv("GHSA-b", cve(4), package="widget", span=("0", "3.0.0")))
    with embedded.open() as run:
        link_and_publish(run)
    watch(embedded, "new", OLD)
    assert states(cve(4)) == {"shop": "open", "new": "open"}
    assert Advisories().watches()[0]["open"] == 2
    monkeypatch.setattr(freshness, "MOST_MATCHED_AFRESH", 0)
    assert states(cve(4)) == {"shop": "pending", "new": "pending"}
    assert {Advisories().watches()[0][count] for count in ("open", "knownExploited", "checked")} == {None}


def test_the_list_and_the_table_do_not_pass_off_old_findings_as_current(embedded, monkeypatch):
    def counted_and_stored():
        return Advisories().watches()[0]["open"], Advisories().sql("SELECT state FROM findings").state.tolist()

    embedded.run_whole(*RECORDS, osv("GO-1", A, package="widget", span=("0", "0.5.0")))
    Advisories().decide(A, "range-disagree", prefer="go", why="Backported.")
    for name in ("shop", "gone"):
        watch(embedded, name, OLD)
    embedded.run()
    Advisories().unwatch("gone")
    assert counted_and_stored() == (0, ["suppressed"])
    Advisories().withdraw(A, "range-disagree", why="It was not.")
    assert counted_and_stored() == (1, ["suppressed", "unchecked"])
    Advisories().accept(A, why="Behind a login.", expires_at="2099-01-01", watch="shop")
    embedded.run()
    assert counted_and_stored() == (0, ["suppressed"])
    for module in ("snapshot.decisions", "queries.watches.freshness"):
        monkeypatch.setattr(f"concelier_pipeline.{module}.now", lambda: "2099-02-01T00:00:00.000000Z")
    assert counted_and_stored() == (1, ["suppressed", "unchecked"])


def test_a_stale_feed_is_named(embedded, home):
    add_products(embedded)
    (home / "concelier.toml").write_text('[tenants.default]\nfeeds = ["osv:npm=mirror"]')
    with pytest.warns(UserWarning, match="osv:npm is past its age limit"):
        Advisories().where(A)


def test_the_commands_name_the_watches_and_a_damaged_one(embedded):
    add_products(embedded)
    embedded.run()
    Advisories().accept(A, why="Behind a login.", expires_at="2099-01-01", watch="open")
    printed = concelier("where", A).stdout
    assert f"suppressed as an accepted risk: {A} (critical)" in printed
    assert "Suppressed: cleared, open" in concelier("show", A).stdout
    assert Advisories().show(A)["watches"] == concelier_json("where", A)
    damage(embedded, tables.JUDGMENT_LOG, "data", random.Random(0))
    assert embedded.run(full=True).watched.damaged
    assert any(watch["isDamaged"] for watch in concelier_json("where", "gadget", status=3)["unchecked"])


def test_the_table_has_every_component_now_and_in_the_past(embedded):
    add_products(embedded)
    before = embedded.run()
    watch(embedded, "image", NEW)
    query = "SELECT state, name, version, source_package FROM components WHERE watch = 'image'"
    assert Advisories().sql(query).fillna("").to_numpy().tolist() == [["pending", "widget", "2.0.0", ""]]
    then = Advisories(as_of=before.id).components().set_index("watch")
    assert then.loc["image", ["name", "version", "source_package"]].tolist() == ["libheron1", "1:1.2-1", "heron"]
    now = Advisories().components().set_index("watch")
    assert (len(now), now.state["vague"], now.cpe["device"]) == (8, "unchecked", "cpe:2.3:a:quill:pad:1.0")
