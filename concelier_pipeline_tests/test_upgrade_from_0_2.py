"""Release 0.2.0 writes a tenant with decisions, watches and VEX, and today's code opens it whole."""

import random

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.event import EVENT_TYPES, FINDING_UPDATED, LINKSET_UPDATED
from concelier_pipeline.store.packing import lacks_checksum
from concelier_pipeline.store.tables import LINKSETS, OBSERVATIONS, TABLES, UPSTREAM
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.damage import cells, flipped, in_the_file, overwrite
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, kev, osv, write
from concelier_pipeline_tests.support.released import SECOND_RELEASE, Release
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

WIDGET = "pkg:npm/widget@5.0.0"
RECORDS = [
    *(osv(f"GHSA-{n}", cve(n), package="widget", span=("0", "9.0.0"), vector=CRITICAL) for n in range(1, 5)),
    osv("GO-1", cve(1), package="widget", span=("0", "2.0.0"), vector=MEDIUM),
]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    return Release(SECOND_RELEASE, tmp_path_factory.mktemp("release"))


def judge(release, folder):
    """Clears three of the four flaws: by a decision, by a VEX document and by `accept`."""
    release.run("run", write(folder / "npm", *RECORDS), "--snapshot", "npm")
    release.run("decide", cve(1), "--reason", "range-disagree", "--prefer", "go", "--why", "We read the fix.")
    for action in ("--acknowledge", "--withdraw"):
        release.run("decide", cve(1), "--reason", "severity-disagree", action, "--why", "Seen.")
    vex = saved(folder / "ours.json", openvex(statement(cve(4), WIDGET)))
    release.run("watch", "add", "shop", saved(folder / "bom.json", cyclonedx(WIDGET)), "--vex", vex)
    release.run("watch", "vex", "shop", saved(vex, openvex(statement(cve(2), WIDGET))))
    release.run("accept", cve(3), WIDGET, "--watch", "shop", "--why", "Never called.", "--expires", "2099-01-01")
    release.run("run")


def judgments(ask):
    """Returns all that no upgrade may change. `ask` runs a command of either release, and gives its JSON.

    The upgrade ranks the one conflict anew, so only the linkset events of the first run are compared.
    """
    report, [watch] = ask("watch", "show", "shop"), ask("watch", "list")
    events = {event_type: ask("events", "tail", "--after", 0, "--type", event_type) for event_type in EVENT_TYPES}
    columns = "watch, state, purl, linkset, suppressed_by, author, expires_at, since, finding_id"
    return {
        "open": [finding["advisoryId"] for finding in report["findings"]],
        "suppressed": sorted(finding["advisoryId"] for finding in report["suppressed"]),
        "watch": [watch[name] for name in ("name", "changedAt", "open", "suppressed")],
        "vex": [name for name in watch["vex"] if name != "accepted.openvex.json"],
        "decisions": ask(
            "sql", "SELECT COLUMNS(lambda name: name NOT IN ('record', 'spans', 'batch')) FROM decisions ORDER BY id"
        ),
        "findings": ask("sql", f"SELECT {columns} FROM findings ORDER BY linkset"),
        "events": events | {LINKSET_UPDATED: events[LINKSET_UPDATED][:4]},
    }


def require_inventory_and_history(folder):
    [hit] = concelier_json("where", cve(4))["items"]
    assert (hit["watch"], hit["state"]) == ("shop", "open")
    assert concelier("watch", "sbom", "shop", 1).stdout == (folder / "bom.json").read_text()
    steps = concelier_json("watch", "history", "shop")["steps"]
    assert [(step["opened"], len(step["changes"]), step["pending"]) for step in steps] == [(1, 0, False), (0, 1, False)]


def test_decisions_watches_and_vex_survive_the_upgrade_and_a_dump(release, pipeline, tmp_path, monkeypatch):
    judge(release, tmp_path)
    release.run("dump", tmp_path / "old.zip")
    before = judgments(release.json)
    assert (before["open"], before["suppressed"], len(before["decisions"])) == ([cve(4)], [cve(1), cve(2), cve(3)], 2)

    assert concelier_json("run")["damage"] == {"mended": 0, "lost": 0}
    assert (judgments(concelier_json), pipeline.faults()) == (before, {})
    require_inventory_and_history(tmp_path)
    with pipeline.store() as store:
        # MongoDB holds these as documents for other tools, and upstream records are checked by their hashes.
        for table in set(TABLES) - {UPSTREAM, LINKSETS, OBSERVATIONS}:
            assert all(found.has_checksum for page in store.inspect(table) for found in page), table.name
        for table in set(TABLES) - {UPSTREAM}:
            values = [getattr(row, column) for row in store.find(table) for column in table.compressed]
            assert not any(map(lacks_checksum, values)), table.name

    monkeypatch.delenv("CONCELIER_STORE_URL", raising=False)
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "restored"))
    concelier("restore", tmp_path / "old.zip")
    require_inventory_and_history(tmp_path)
    concelier("run")
    assert judgments(concelier_json) == before


def test_earlier_acceptances_get_their_true_status_and_reopen(release, embedded, tmp_path, monkeypatch):
    release.run("run", write(tmp_path / "npm", *RECORDS), "--snapshot", "npm")
    release.run("watch", "add", "shop", saved(tmp_path / "bom.json", cyclonedx(WIDGET)))
    for number, options in ((2, []), (3, []), (4, ["--justification", "vulnerable_code_not_present"])):
        stated = "--why", "We ARE affected.", "--expires", "2099-01-01", "--author", "first"
        release.run("accept", cve(number), WIDGET, "--watch", "shop", *stated, *options)
    release.run("run", write(tmp_path / "kev", kev([3, 4])))
    release.run("dump", tmp_path / "old.zip")

    def migrated():
        return Advisories().judgments()[["linkset", "status", "state", "author"]].to_numpy().tolist()

    expected = [
        [cve(2), "affected", "standing", "first"],
        [cve(3), "affected", "reopened", "first"],
        [cve(4), "not_affected", "standing", "first"],
    ]
    embedded.run()
    event = embedded.export("events", FINDING_UPDATED)[-1]
    assert (migrated(), event["change"], event["why"], event["finding"]["advisory_id"]) == (
        expected,
        "opened",
        "kev",
        cve(3),
    )
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "restored"))
    concelier("restore", tmp_path / "old.zip")
    assert migrated() == expected


@pytest.mark.parametrize("spared", ["nothing", "advisory_observations"])
def test_the_upgrade_mends_damaged_values_that_were_stored_without_a_checksum(release, embedded, tmp_path, spared):
    release.run("run", write(tmp_path / "npm", *RECORDS), "--snapshot", "npm")
    chance = random.Random(0)
    columns = {
        "advisory_observations": "derived",
        "advisory_linksets": "body",
        "advisory_linkset_cache": "packed",
        "observation_events": "packed",
    }
    columns.pop(spared, None)
    values = [cell for table, column in columns.items() for cell in cells(embedded, table) if cell.column == column]
    for cell in values:
        overwrite(embedded, cell, flipped(cell.value, chance))
    in_the_file(embedded, "UPDATE advisory_linksets SET packed = substr(packed, 1, 20) WHERE rowid = 1")
    in_the_file(embedded, "UPDATE advisory_observations SET packed = substr(packed, 1, 20) WHERE rowid = 1")
    embedded.run()
    assert (embedded.faults(), len(verdicts(embedded, WIDGET))) == ({}, 4)


def test_a_record_that_the_upgrade_cannot_read_again_clears_no_version(release, embedded, tmp_path):
    release.run("run", write(tmp_path / "npm", *RECORDS), "--snapshot", "npm")
    in_the_file(embedded, "UPDATE upstream_records SET data = substr(data, 1, 20)")
    embedded.run()
    assert verdicts(embedded, WIDGET) == dict.fromkeys(map(cve, range(1, 5)), "unknown")
    embedded.run(*RECORDS, feed="npm", snapshot=True)
    embedded.run(replay=True)
    assert verdicts(embedded, WIDGET)[cve(2)] == "affected"
