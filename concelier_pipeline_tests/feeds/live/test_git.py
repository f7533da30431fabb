"""A git repository as a feed, which follows a backfill or starts at the present."""

import pytest

from concelier_pipeline.feeds.live.spec import parse_feeds
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.fetch.stage import fetch
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.stages.observe.ingest import Request, ingest
from concelier_pipeline_tests.support.git import Repository
from concelier_pipeline_tests.support.matching import report, verdicts
from concelier_pipeline_tests.support.records import cve, osv

WIDGET = "pkg:npm/widget@2.5.0"


def advisory(fixed, day=1):
    return osv("GHSA-1", cve(1), package="widget", span=("0", fixed), day=day)


@pytest.fixture
def ours(tmp_path):
    repository = Repository(tmp_path / "ours")
    repository.commit("2025-03-01", {"a.json": advisory("2.0.0", day=9), "b.json": osv("GHSA-2")})
    return repository


def follow(pipeline, place, **request):
    with pipeline.open() as run:
        specs = parse_feeds([f"git:ours={place}"], pipeline.settings.home).values()
        fetched = fetch(run, specs, request.get("allow_removals", False)).feeds["git:ours"]
        observed = ingest(run, Request(**request))
        link_and_publish(run)
        emit(run)
    return fetched, observed, run.id


@pytest.mark.parametrize("after_a_backfill", [True, False])
def test_new_commits_are_read_in_their_order_under_todays_date(pipeline, ours, after_a_backfill):
    if after_a_backfill:
        pipeline.backfill(ours=ours)
    fetched, observed, _ = follow(pipeline, ours)
    assert (fetched.outcome, observed.added) == (("unchanged", 0) if after_a_backfill else ("fetched", 2))
    ours.commit("2025-03-02", {"a.json": None, "moved.json": advisory("3.0.0", day=2), "b.json": None})
    _, observed, _ = follow(pipeline, ours)
    assert (observed.revised, observed.removed, verdicts(pipeline, WIDGET)) == (1, 1, {cve(1): "affected"})
    last = pipeline.export("events")[-1]
    assert (last["occurred_at"] > "2026", "backfilled" in last["trace"]) == (True, False)
    assert report(pipeline, WIDGET).unchecked == ()


@pytest.mark.parametrize("by_a_backfill", [True, False])
def test_a_rewritten_branch_is_named_and_loses_nothing(embedded, ours, by_a_backfill):
    ours.commit("2025-03-02", {"c.json": osv("GHSA-3")})
    embedded.backfill(ours=ours)
    past = embedded.export("linksets", as_of="2025-03-03")
    ours.git("reset", "--hard", "HEAD~")
    assert "older than the commit" in follow(embedded, ours)[0].warnings[0]
    ours.commit("2025-03-04", {"a.json": advisory("3.0.0")})
    if by_a_backfill:
        done = embedded.backfill()
        notices, observed = done.notices, done.observed
    else:
        fetched, observed, _ = follow(embedded, ours)
        notices = fetched.warnings
    assert "its branch was rewritten" in notices[0]
    assert "lacks 1 of the feed's records" in observed.held["git:ours"]
    assert (verdicts(embedded, WIDGET), embedded.export("linksets", as_of="2025-03-03")) == ({cve(1): "affected"}, past)

    ours.commit("2025-03-05", {"d.json": osv("GHSA-4")})
    assert follow(embedded, ours)[1].held
    assert len(embedded.members()) == 4
    assert follow(embedded, ours, allow_removals=True)[1].removed == 1
    assert "GHSA-3" not in embedded.members()


def test_a_merge_that_makes_the_last_commit_a_second_parent_is_no_rewrite(embedded, ours):
    ours.git("branch", "behind")
    ours.commit("2025-03-02", {"c.json": osv("GHSA-3")})
    embedded.backfill(ours=ours)
    ours.git("switch", "--quiet", "behind")
    ours.commit("2025-03-03", {"d.json": osv("GHSA-4")})
    ours.git("merge", "--message", "merge", "main", at="2025-03-04T12:00:00Z")
    done = embedded.backfill()
    assert (done.notices, done.observed.added, done.observed.removed) == ([], 1, 0)


def test_a_commit_that_removes_most_records_is_held_and_is_not_green(embedded, ours):
    ours.commit("2025-03-02", {"many.json": [osv(f"GHSA-x{n}", package=f"p{n}") for n in range(150)]})
    follow(embedded, ours)
    ours.commit("2025-03-03", {"many.json": None})
    assert "lacks 150" in follow(embedded, ours)[1].held["git:ours"]
    assert (len(embedded.members()), bool(report(embedded, WIDGET).unchecked)) == (152, True)
    ours.git("revert", "--no-edit", "HEAD", at="2025-03-04T12:00:00Z")
    assert not follow(embedded, ours)[1].held
    assert report(embedded, WIDGET).unchecked == ()


def test_a_record_stays_while_another_feed_has_it(embedded, ours):
    embedded.run(advisory("3.0.0", day=2), feed="mirror", snapshot=True)
    follow(embedded, ours)
    assert verdicts(embedded, WIDGET) == {}
    ours.commit("2025-03-02", {"a.json": None})
    follow(embedded, ours)
    assert verdicts(embedded, WIDGET) == {cve(1): "affected"}


def test_a_run_that_is_taken_back_is_read_again_by_the_next_fetch(embedded, ours):
    follow(embedded, ours)
    ours.commit("2025-03-02", {"a.json": advisory("3.0.0"), "b.json": None})
    *_, run_id = follow(embedded, ours)
    with embedded.open() as run:
        ingest(run, Request(take_back=(run_id,)))
        link_and_publish(run)
    assert verdicts(embedded, WIDGET) == {}
    assert follow(embedded, ours)[1].removed == 1
    assert (verdicts(embedded, WIDGET), report(embedded, WIDGET).unchecked) == ({cve(1): "affected"}, ())


def test_a_repository_is_fetched_over_http_and_its_password_is_never_shown(embedded, ours, home, service):
    ours.git("update-server-info")
    for file in (ours.folder / ".git").rglob("*"):
        if file.is_file():
            service.files[f"/ours.git/{file.relative_to(ours.folder / '.git')}"] = file.read_bytes()
    address = service.url.replace("://", "://reader:sesame-4711@")
    assert follow(embedded, f"{address}/ours.git")[1].added == 2
    error = follow(embedded, f"{address}/missing.git?token=sesame-4711")[0].error
    assert ("missing.git" in error, "sesame" in error) == (True, False)
    assert not any(b"sesame" in file.read_bytes() for file in home.rglob("*") if file.is_file())
