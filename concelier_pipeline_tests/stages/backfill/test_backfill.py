import itertools
import json
import random

import pytest

from concelier_pipeline.feeds.live.spec import listed_feeds
from concelier_pipeline.model.errors import ConcelierError, NotFoundError
from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.queries.repositories import repositories
from concelier_pipeline.settings import Settings, load_settings
from concelier_pipeline.stages.backfill.stage import RewritesThePastError
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.git import Repository
from concelier_pipeline_tests.support.kills import Killed, dying_in_transaction
from concelier_pipeline_tests.support.matching import distro, report, verdicts
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, kev, osv

WIDGET = "pkg:npm/widget@2.5.0"


def advisory(fixed, name="GHSA-1", number=1, day=1):
    return osv(name, cve(number), package="widget", span=("0", fixed), day=day)


@pytest.fixture
def ours(tmp_path):
    return Repository(tmp_path / "ours")


@pytest.fixture
def theirs(tmp_path):
    return Repository(tmp_path / "theirs")


def changes(pipeline):
    return [
        (event["occurred_at"][:19], event["advisory_ids"][0], event["trace"]["change"])
        for event in pipeline.export("events")
    ]


def test_each_day_is_published_at_its_last_commit_and_commit_order_beats_dates(pipeline, ours, theirs):
    ours.commit("2025-03-01T09:00:00Z", {"a.json": advisory("2.0.0", day=9), "README.md": b"Advisories."})
    ours.commit("2025-03-01T10:00:00Z", {"b.json": osv("GHSA-2")})
    theirs.commit("2025-03-02", {"go.json": advisory("2.0.0", "GO-1")})
    ours.commit("2025-03-03T08:00:00Z", {"a.json": advisory("2.1.0", day=9)})
    ours.commit("2025-03-03T22:00:00-01:00", {"a.json": advisory("3.0.0", day=2)})
    ours.commit("2025-03-04", {"README.md": b"More."})
    ours.commit("2025-03-05", {"b.json": None})
    done = pipeline.backfill(ours=ours, theirs=theirs)
    assert (done.days, done.repositories["git:ours"].commits) == (4, 6)
    assert changes(pipeline) == [
        ("2025-03-01T09:00:00", "GHSA-1", "created"),
        ("2025-03-01T10:00:00", "GHSA-2", "created"),
        ("2025-03-02T12:00:00", "GO-1", "created"),
        ("2025-03-03T23:00:00", "GHSA-1", "revised"),
        ("2025-03-05T12:00:00", "GHSA-2", "removed"),
    ]
    assert (verdicts(pipeline, WIDGET, "2025-03-03"), verdicts(pipeline, WIDGET, "2025-03-04")) == (
        {},
        {cve(1): "disputed"},
    )
    assert verdicts(pipeline, WIDGET, "backfill-2025-03-03") == {cve(1): "disputed"}
    assert report(pipeline, WIDGET, as_of="2025-03-02").unchecked == ()
    with pytest.raises(NotFoundError):
        verdicts(pipeline, WIDGET, "2025-03-01")
    events = [*pipeline.export("events"), *pipeline.export("events", LINKSET_UPDATED)]
    assert all(event["trace"]["backfilled"] for event in events)

    digest = pipeline.state().digest
    assert (pipeline.run(replay=True).digest, pipeline.faults(), len(changes(pipeline))) == (digest, {}, 5)


def test_a_replay_keeps_commit_order_for_a_record_that_it_looks_at_again(embedded, ours):
    ours.commit("2025-03-01", {"a.json": advisory("2.0.0", day=9)})
    ours.commit("2025-03-02", {"a.json": {"id": "GHSA-1", "modified": "2025-01-10T00:00:00Z"}})
    ours.commit("2025-03-03", {"a.json": advisory("3.0.0", day=2)})
    embedded.backfill(ours=ours)
    embedded.run(replay=True)
    assert verdicts(embedded, WIDGET) == {cve(1): "affected"}


@pytest.mark.parametrize("seed", range(6))
def test_every_day_of_a_random_history_equals_a_fresh_load_of_its_files(embedded, tmp_path, ours, theirs, seed):
    """Records move between files, lie in several files and in both repositories, and have dates in any order."""
    chance, trees, days = random.Random(seed), {ours: {}, theirs: {}}, {}
    for day in (f"2025-03-{number:02}" for number in range(1, 11)):
        for hour in range(chance.randint(1, 3)):
            repository = chance.choice([ours, theirs]) if days else (ours, theirs, ours)[hour]
            edits = {}
            for path in chance.sample(["a.json", "b.json", "c/d.json", "c/e f!#.json"], 2):
                records = [
                    advisory(
                        f"{chance.randint(1, 3)}.0.0", f"GHSA-{number}", chance.randint(1, 2), chance.randint(1, 3)
                    )
                    for number in chance.sample(range(4), chance.randint(1, 2))
                ]
                edits[path] = None if path in trees[repository] and chance.random() < 0.4 else records
            repository.commit(f"{day}T0{hour}:00:00Z", edits)
            trees[repository] = {path: kept for path, kept in (trees[repository] | edits).items() if kept}
        days[day] = [records for tree in trees.values() for records in tree.values()]
    for repository in (ours, theirs):
        repository.commit("2025-04-01", {"last.json": osv("GHSA-last")})
    embedded.backfill("2025-03-04", ours=ours, theirs=theirs)
    embedded.backfill()
    for day, files in days.items():
        fresh = Pipeline(Settings(home=tmp_path / day))
        fresh.run(*files)
        members = [
            [linkset["members"] for linkset in tenant.export("linksets", as_of=as_of)]
            for tenant, as_of in ((fresh, None), (embedded, f"{day}T23:00:00Z"))
        ]
        assert members[0] == members[1], day


def test_a_broken_file_is_named_keeps_its_last_sound_copy_and_is_not_green(pipeline, ours):
    ours.commit("2025-03-01", {"a.json": advisory("2.0.0"), "b.json": osv("GHSA-2", package="other")})
    ours.commit("2025-03-02T08:00:00Z", {"a.json": advisory("2.1.0"), "b.json": b"{"})
    cut = ours.commit(
        "2025-03-02T09:00:00Z",
        {"a.json": json.dumps(advisory("3.0.0")).encode()[:-9], "b.json": osv("GHSA-2", package="other", day=2)},
    )
    ours.commit("2025-03-03", {"a.json": advisory("3.0.0")})
    observed = pipeline.backfill(ours=ours).observed
    assert observed.broken == 2
    assert any(
        line.startswith(f"git:ours/a.json in commit {cut[:12]}: not valid JSON") for line in observed.broken_versions
    )
    assert verdicts(pipeline, "pkg:npm/widget@2.0.5", "2025-03-03") == {cve(1): "affected"}
    assert [gap.component for gap in report(pipeline, WIDGET, "pkg:npm/other@9.0.0", as_of="2025-03-03").unchecked] == [
        WIDGET
    ]
    assert (report(pipeline, WIDGET).unchecked, verdicts(pipeline, WIDGET)) == ((), {cve(1): "affected"})


@pytest.mark.parametrize("content", [b"", b"[]", b"<html>Bad gateway</html>", b'{"error": "not found"}'])
def test_a_file_that_is_emptied_removes_nothing_until_it_is_deleted(embedded, ours, content):
    ours.commit("2025-03-01", {"a.json": advisory("3.0.0"), "b.json": osv("GHSA-2", package="other")})
    ours.commit("2025-03-02", {"a.json": content})
    ours.commit("2025-03-03", {"a.json": None})
    embedded.backfill(ours=ours)
    assert verdicts(embedded, WIDGET, "2025-03-03") == {cve(1): "affected"}
    assert report(embedded, "pkg:npm/widget@9.0.0", as_of="2025-03-03").unchecked
    assert (verdicts(embedded, WIDGET), report(embedded, WIDGET).unchecked) == ({}, ())


def test_a_catalogue_loses_entries_only_when_it_is_whole(embedded, ours):
    for day, catalogue in enumerate([kev([1, 2], day=9), kev([1]) | {"count": 2}, kev([1, 3], day=2)], 1):
        ours.commit(f"2025-03-0{day}", {"kev.json": catalogue})
    embedded.backfill(ours=ours)
    assert changes(embedded)[2:] == [
        ("2025-03-03T12:00:00", cve(2), "removed"),
        ("2025-03-03T12:00:00", cve(3), "created"),
    ]


def test_commits_with_wrong_clocks_keep_their_order_and_are_named(embedded, ours):
    dates = ["2025-03-02", "2025-03-01", "2099-01-01", "2025-03-03", "2025-03-09", *(["2025-03-04"] * 3), "2025-03-10"]
    for number, day in enumerate(dates):
        ours.commit(day, {f"{number}.json": osv(f"GHSA-{number}")})
    [notice] = embedded.backfill(ours=ours).notices
    assert [at[8:10] for at, _, _ in changes(embedded)] == ["02", "02", "03", "03", "09", "09", "09", "09", "10"]
    assert "take a neighbour's time: 4, such as" in notice


def test_a_shallow_clone_is_named(embedded, ours, tmp_path):
    for day in (1, 2):
        ours.commit(f"2025-03-0{day}", {f"{day}.json": osv(f"GHSA-{day}")})
    ours.git("clone", "--quiet", "--depth=1", ours.folder.as_uri(), tmp_path / "shallow")
    assert "git fetch --unshallow" in embedded.backfill(ours=tmp_path / "shallow").notices[0]


@pytest.mark.parametrize(("npm_days", "is_checked"), [(1, False), (4, True)])
def test_a_repository_vouches_for_what_it_holds_however_slowly_that_came(embedded, ours, npm_days, is_checked):
    for day in range(1, 9):
        files = {f"py{day}.json": [distro(f"GHSA-py{day}-{n}", "PyPI", f"p{n}", "2.0") for n in range(6)]}
        if day > 8 - npm_days:
            files[f"npm{day}.json"] = [osv(f"GHSA-npm{day}-{n}", package=f"p{n}") for n in range(5)]
        ours.commit(f"2025-03-0{day}", files)
    embedded.backfill(ours=ours)
    assert (report(embedded, WIDGET).unchecked == ()) == is_checked


@pytest.mark.parametrize(
    "edits",
    [
        {"a.json": {"id": "GHSA-1", "modified": "2025-01-10T00:00:00Z"}},
        {"a.json": None, "moved/a.json": {}},
        {"a.json": None, "moved/a.json": b'{"id": "GHSA-1", "aff'},
    ],
)
def test_a_stub_or_a_damaged_move_keeps_the_record_until_its_file_is_deleted(embedded, ours, edits):
    ours.commit("2025-03-01", {"a.json": advisory("3.0.0"), "b.json": osv("GHSA-2", package="other")})
    ours.commit("2025-03-02", edits)
    ours.commit("2025-03-03", {list(edits)[-1]: None})
    embedded.backfill(ours=ours)
    assert (verdicts(embedded, WIDGET, "2025-03-03"), verdicts(embedded, WIDGET)) == ({cve(1): "affected"}, {})
    assert report(embedded, WIDGET).unchecked == ()


def test_a_stopped_backfill_is_not_green_on_later_days_and_outlasts_a_new_policy(embedded, ours, theirs, home):
    for day in (2, 3, 9):
        ours.commit(f"2025-03-0{day}", {f"{day}.json": advisory("2.0.0", f"GHSA-{day}")})
    theirs.commit("2025-03-01", {"README.md": b"Nothing yet."})
    theirs.commit("2025-03-08", {"data/a.json": advisory("3.0.0", "GO-1")})
    embedded.backfill("2025-03-04", ours=ours, theirs=theirs)
    assert [len(report(embedded, WIDGET, as_of=day).stale_feeds) for day in ("2025-03-05", "2025-03-06")] == [0, 1]
    with pytest.raises(RewritesThePastError, match="another folder"):
        embedded.backfill(ours=f"{ours}#:2.json")

    with (home / "concelier.toml").open("a") as file:
        file.write("ranks = { go = 1 }\n")
    embedded.settings = load_settings()
    embedded.run()
    assert (embedded.backfill().days, report(embedded, WIDGET, as_of="2025-06-01").stale_feeds) == (2, ())


def test_settings_with_dotted_keys_are_not_broken(embedded, ours, home):
    ours.commit("2025-03-01", {"a.json": osv("GHSA-1")})
    home.mkdir(exist_ok=True)
    (home / "concelier.toml").write_text('tenants.other.covers = ["npm"]\nworkers = 1\n')
    embedded.backfill(ours=ours)
    assert (load_settings().workers, load_settings().of_tenant("other").covers) == (1, ("npm",))


def test_a_public_name_reads_its_own_branch_and_folder_and_merges_count_when_they_land(embedded, ours):
    ours.commit("2025-03-01", {"Cargo.json": osv("GHSA-main")})
    ours.git("switch", "--quiet", "--orphan", "osv")
    ours.commit("2025-03-01", {"crates/a.json": osv("RUSTSEC-1"), "tests/fixture.json": osv("RUSTSEC-test")})
    ours.git("switch", "--quiet", "--create", "proposal")
    ours.commit("2025-03-02", {"crates/b.json": osv("RUSTSEC-2")})
    ours.git("switch", "--quiet", "osv")
    ours.git("merge", "--no-ff", "--message", "merge", "proposal", at="2025-03-09T12:00:00Z")
    ours.git("switch", "--quiet", "main")
    embedded.backfill(rustsec=ours)
    assert [(at[:10], name) for at, name, _ in changes(embedded)] == [
        ("2025-03-01", "RUSTSEC-1"),
        ("2025-03-09", "RUSTSEC-2"),
    ]
    other = embedded.another()
    other.backfill(mine=f"{ours}#osv:tests")
    assert list(other.members()) == ["RUSTSEC-test"]


@pytest.mark.parametrize(
    ("place", "cause"),
    [
        ("{folder}/missing", "no such file or folder"),
        ("{folder}/..", "does not appear to be a git repository"),
        ("{folder}#release", "no branch 'release'. Its branches: main"),
        ("{folder}#:data", "no folder 'data'"),
        ("{folder}#:docs", "holds no advisory"),
        ("ext://sh", "must be a path"),
        *((f"http://localhost:sesame{mark}x@127.0.0.1:9/r.git", "^(?!.*sesame).*Percent-encode") for mark in "/#["),
    ],
)
def test_a_wrong_repository_is_named_before_anything_is_written(embedded, ours, theirs, home, place, cause):
    ours.commit("2025-03-01", {"a.json": osv("GHSA-1")})
    theirs.commit("2025-03-01", {"a.json": osv("GO-1"), "docs/index.json": {"title": "Manual"}})
    with pytest.raises(ConcelierError, match=cause):
        embedded.backfill(ours=ours, theirs=place.format(folder=theirs))
    assert (embedded.state().revisions, (home / "concelier.toml").exists()) == (0, False)


def test_it_continues_and_refuses_to_rewrite_the_past(pipeline, ours, theirs, tmp_path):
    pipeline.run()
    for day in (1, 2, 3):
        ours.commit(f"2025-03-0{day}", {f"{day}.json": advisory("2.0.0", f"GHSA-{day}", day)})
    theirs.commit("2025-03-01", {"a.json": osv("GO-1")})
    assert (pipeline.backfill("2025-03-02", ours=ours).days, listed_feeds(pipeline.settings, "default")) == (2, {})
    assert [feed.name for feed in report(pipeline, WIDGET).stale_feeds] == ["git:ours"]
    assert len(pipeline.export("linksets", as_of="2099-01-01")) == 2
    with pytest.raises(RewritesThePastError, match=r"git:theirs has unread commits from 2025-03-01.*new tenant"):
        pipeline.backfill("2025-02-01", theirs=theirs)

    assert (pipeline.backfill().days, list(listed_feeds(pipeline.settings, "default"))) == (1, ["git:ours"])
    assert (pipeline.backfill().days, report(pipeline, WIDGET).stale_feeds) == (0, ())
    pipeline.run(osv("GO-2"))
    ours.commit("2025-03-04", {"4.json": osv("GHSA-4")})
    with pytest.raises(RewritesThePastError, match="ordinary runs have already written"):
        pipeline.backfill()


@pytest.mark.parametrize("finished_by_a_run", [False, True])
def test_dying_in_each_transaction_in_turn_loses_and_misdates_nothing(embedded, ours, finished_by_a_run):
    ours.commit("2025-03-01", {"a.json": advisory("2.0.0"), "b.json": osv("GHSA-2")})
    ours.commit("2025-03-02", {"a.json": advisory("3.0.0"), "b.json": None})

    def outcome(tenant):
        linked = [(event["occurred_at"], event["change"]) for event in tenant.export("events", LINKSET_UPDATED)]
        with tenant.store() as store:
            return changes(tenant), linked, repositories(store), verdicts(tenant, WIDGET, "2025-03-03")

    embedded.backfill(ours=ours)
    expected = outcome(embedded)
    for number in itertools.count(int(finished_by_a_run), 2):
        tenant = embedded.another()
        try:
            with dying_in_transaction(tenant, number):
                tenant.backfill(ours=ours)
            break
        except Killed:
            if finished_by_a_run:
                tenant.run()
            tenant.backfill(ours=ours)
        assert outcome(tenant) == expected, number
    assert number > 30


def test_the_command_a_dump_and_the_feed_that_follows(any_store, ours, tmp_path, home, monkeypatch):
    ours.commit("2025-03-01", {"a.json": advisory("2.0.0"), "b.json": osv("GHSA-2")})
    ours.commit("2025-03-02", {"a.json": advisory("3.0.0")})
    ours.git("bundle", "create", tmp_path / "our #1.bundle", "main")
    home.mkdir()
    (home / "concelier.toml").write_text("# Ours.\nworkers = 1\n")
    first = concelier_json("backfill", "ours=our #1.bundle", "--until", "2025-03-01", cwd=tmp_path)
    assert (first["days"], first["reachedPresent"]) == (1, False)
    assert "past its age limit" in concelier("match", WIDGET, "--fail-on", "low", status=3).stderr
    for printed in (concelier("status").stdout, concelier("run").stderr):
        assert "A backfill has stopped at 2025-03-01" in printed
        assert "`concelier backfill --tenant default` continues it" in " ".join(printed.split())
        assert "Nothing is waiting" not in printed
    assert "from 2025-03-02 to 2025-03-02" in concelier("backfill", f"ours={ours}").stdout
    assert concelier_json("status")["waiting"]["backfill"] is None
    settings = f'# Ours.\nworkers = 1\n\n[tenants.default]\nfeeds = ["git:ours={ours.folder.as_uri()}"]\n'
    assert (home / "concelier.toml").read_text() == settings

    concelier("dump", tmp_path / "dump.zip")
    monkeypatch.delenv("CONCELIER_STORE_URL", raising=False)
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "restored"))
    concelier("restore", tmp_path / "dump.zip")
    concelier("match", WIDGET, "--as-of", "2025-03-02", "--fail-on", "low")
    ours.commit("2025-03-03", {"b.json": None})
    assert concelier_json("run", "--feed", f"git:ours={ours}")["observations"]["removed"] == 1
    concelier("verify")
