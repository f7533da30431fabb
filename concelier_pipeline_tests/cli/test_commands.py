import json
import os
import resource
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest
from msgspec.structs import replace

from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import CACHE, OBSERVATIONS
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.paths import FIXTURES
from concelier_pipeline_tests.support.records import cve, osv, write

A = cve(1)


def test_a_run_sums_up_in_a_few_lines_and_a_second_changes_nothing():
    first = concelier("run", "--demo")
    assert "13 added" in first.stdout
    assert (len(first.stdout.splitlines()), first.stderr) == (6, "")
    second = concelier_json("run", FIXTURES, env=os.environ | {"TZ": "Asia/Tokyo", "PYTHONHASHSEED": "7"})
    assert second["digest"] in first.stdout
    assert {name: count for name, count in second["observations"].items() if count} == {"unchanged": 13}
    assert (second["linksets"], second["events"]) == (
        {"written": 0, "removed": 0, "total": 6},
        {"emitted": 0, "pending": 0},
    )


def test_ingest_leaves_the_rest_to_the_next_run():
    assert concelier_json("ingest", FIXTURES)["events"] == {"emitted": 0, "pending": 13}
    concelier("show", A, status=1)
    assert concelier_json("run")["events"] == {"emitted": 13, "pending": 0}


def test_broken_input_is_named_and_the_rest_is_kept(tmp_path):
    folder = write(tmp_path / "input", osv("GO-1"))
    (folder / "cut.json").write_text('{"id": "GO-2", "modif')
    with zipfile.ZipFile(folder / "cut.zip", "w") as archive:
        archive.writestr("a.json", json.dumps(osv("GO-3")))
    os.truncate(folder / "cut.zip", 60)
    done = concelier("run", folder, "--json", status=3)
    counts = json.loads(done.stdout)["observations"]
    assert (counts["added"], counts["rejected"]) == (1, 2)
    assert "cut.json" in done.stderr
    assert "cut.zip" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["run", "--demo", "--tenant", "../evil"], 2, "invalid tenant name"),
        (["run", "--demo", "--tenant", "Acme"], 2, "lower-case"),
        (["run", "--demo", "--source", "a:b"], 2, "invalid source name"),
        (["run", "no-such-folder"], 2, "no-such-folder"),
        (["run", "--snapshot", "mirror"], 2, "needs paths"),
        (["show", A], 1, "no tenant 'default'"),
        (["replay", "--tenant", "typo"], 1, "no tenant 'typo'"),
        (["verify"], 1, "no tenant"),
        (["export", "linksets"], 1, "no tenant"),
    ],
)
def test_a_mistake_gets_its_cause_and_makes_nothing(home, arguments, status, cause):
    done = concelier(*arguments, "--json", status=status)
    assert cause in done.stderr
    assert cause in json.loads(done.stdout)["error"]
    assert not home.exists()


def test_show_puts_each_side_of_a_disagreement_beside_its_sources(embedded):
    embedded.run(FIXTURES)
    lines = [" ".join(line.split()) for line in concelier("show", "acme-2099-1").stdout.splitlines()]
    assert lines[0].startswith(A)
    assert "acme ACME-2099-1 medium 5.3 v3 pkg:npm/example-widget >=1.2.0 <1.3.0 range" in lines
    assert {"critical ghsa, globex", "7.5 v3.1 C:H I:N A:N nvd"} <= set(lines)
    assert concelier_json("show", A) == embedded.show(A)


def test_an_ambiguous_id_gets_the_list(embedded):
    embedded.run(osv("GO-1", A, "BUG-1"), osv("GO-2", cve(2), "BUG-1"))
    assert concelier_json("show", "BUG-1", status=1)["choices"] == [A, cve(2)]


def test_upstream_text_reaches_the_terminal_as_text(tmp_path):
    nasty = "\x1b[2J\x9b31m\u202e[bold]x[/red]"
    folder = write(
        tmp_path / "in", osv("GO-1", summary=nasty, package=nasty, span=("0", nasty), vector="CVSS:3" + nasty)
    )
    (folder / f"{nasty.replace('/', '')}.json").write_text("{")
    ran, shown = concelier("run", folder, status=3), concelier("show", "GO-1")
    assert "[bold]x[/red]" in shown.stdout
    assert not set("\x1b\x9b\u202e") & set(ran.stdout + ran.stderr + shown.stdout)


@pytest.mark.parametrize(("what", "count"), [("observations", 13), ("linksets", 6), ("cache", 6), ("events", 13)])
def test_export_writes_json_lines_or_one_array(embedded, what, count):
    embedded.run(FIXTURES)
    lines = [json.loads(line) for line in concelier("export", what).stdout.splitlines()]
    assert len(lines) == count
    assert concelier_json("export", what) == lines


def test_a_failed_check_fails_verify_and_the_run_and_replay_mends_it(embedded):
    embedded.run(FIXTURES)
    assert concelier_json("verify")["ok"]
    with embedded.store() as store:
        store.delete(CACHE, OneOf("linkset", [A]))
    assert f"{A}: it has no cache entry" in concelier("verify", status=1).stdout
    assert f"{A}: it has no cache entry" in concelier("run", status=1).stderr
    concelier("replay")
    concelier("verify")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_read_as_people_save_them(embedded, home, encoding):
    embedded.run(FIXTURES)
    (home / "concelier.toml").write_bytes("[tenants.default.ranks]\r\nacme = 0\r\n".encode(encoding))
    concelier("run")
    assert embedded.show(A)["source"] == "acme"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cache_tll_seconds = 5", "cache_tll_seconds"),
        ("workers = ", "Invalid value"),
        ("[tenants.A]", "invalid tenant"),
    ],
)
def test_a_mistake_in_the_settings_is_named(home, text, cause):
    home.mkdir()
    (home / "concelier.toml").write_text(text)
    assert cause in concelier("run", status=2).stderr


def test_a_store_from_a_newer_release_is_left_alone(embedded, home):
    embedded.run(FIXTURES)
    file = home / "tenants/default.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    for command in (["run", "--demo"], ["show", A]):
        assert "newer release" in concelier(*command, status=1).stderr
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    ("file", "cause"), [("tenants/default.sqlite", "move it aside"), ("dagster/history/runs.db", "may be deleted")]
)
def test_a_damaged_database_is_named_with_the_way_out(home, file, cause):
    (home / file).parent.mkdir(parents=True)
    (home / file).write_text("no database" * 100)
    assert cause in concelier("run", "--demo", status=1).stderr


def test_a_damaged_value_is_named_with_the_way_out(embedded):
    embedded.run(osv("GO-1"))
    with embedded.store() as store:
        store.put(OBSERVATIONS, [replace(row, derived=b"junk") for row in store.find(OBSERVATIONS)])
    assert "`concelier replay` mends what" in concelier("show", "GO-1", status=1).stderr


@pytest.mark.parametrize("command", ["run", "match", "show", "history"])
def test_an_argument_that_is_not_valid_text_gets_a_message(embedded, command):
    embedded.run(osv("GO-1"))
    status = 2 if command in ("run", "match") else 1
    assert concelier_json(command, os.fsdecode(b"pkg:npm/\xff@1"), status=status)["error"]


def test_a_full_disk_gets_a_message_and_loses_nothing(embedded, tmp_path):
    concelier("run", "--demo")
    before = embedded.export("linksets")
    folder = write(tmp_path / "in", [osv(f"GO-{n}", details=os.urandom(2000).hex()) for n in range(2000)])

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))

    assert "default.sqlite" in concelier("run", folder, status=1, preexec_fn=small_disk).stderr
    assert embedded.export("linksets") == before
    assert concelier_json("run", folder)["events"]["emitted"] == 2000


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [(["show", A], {"univers"}), (["match", "pkg:npm/nothing@1"], {"rich.table", "concelier_pipeline.snapshot.view"})],
)
def test_a_question_starts_without_the_heavy_libraries(embedded, arguments, unneeded):
    embedded.run(FIXTURES)
    command = [sys.executable, "-X", "importtime", "-m", "concelier_pipeline", *arguments]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "typer" in imported
    assert not imported & {"dagster", "pandas", "fastapi", "httpx", "pymongo", *unneeded}


def test_status_counts_by_source_and_says_what_waits(embedded, tmp_path):
    folder = write(tmp_path / "in", osv("GO-1"), osv("GO-2"))
    (folder / "cut.json").write_text('{"id": ')
    embedded.run(folder)
    assert "Nothing is waiting" in concelier("status").stdout
    embedded.ingest(osv("GHSA-a"))
    status = concelier_json("status")
    assert [
        (one["source"], one["records"], one["rejected"], bool(one["lastArrival"])) for one in status["sources"]
    ] == [
        ("(unknown)", 0, 1, False),
        ("ghsa", 1, 0, True),
        ("go", 2, 0, True),
    ]
    assert (status["waiting"]["revisions"], status["waiting"]["events"]) == (1, 1)
    shown = concelier("status").stdout
    assert "A run is due, since observations changed" in shown
    assert f"rejected: {folder}/cut.json: " in shown


def test_a_missing_tenant_is_told_with_those_that_exist(embedded):
    embedded.run(osv("GO-1"))
    assert "choose from: default" in concelier("status", "--tenant", "typo", status=1).stderr


def test_show_gives_the_band_of_a_score_that_the_records_word_does_not_name(embedded):
    vector = "CVSS:3.0/AV:L/AC:H/PR:N/UI:N/S:U/C:L/I:L/A:L"
    embedded.run(osv("GHSA-a", A, vector=vector, database_specific={"severity": "LOW"}), osv(A, vector=vector))
    assert concelier("show", A).stdout.count("(v3: medium)") == 1
