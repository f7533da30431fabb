"""One real `concelier ui`, with its daemon and web server. The last test stops it."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from concelier_pipeline.defs.instance.opening import open_instance
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.queries.events import released_events
from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.command import CONCELIER, concelier, concelier_json
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv, write
from concelier_pipeline_tests.support.servers import free_port, wait_until

pytestmark = pytest.mark.xdist_group("ui")

MARKUP = "ACME-<img src=x>[click](https:example.org)"
RUNS = """query ($filter: RunsFilter) {
    runsOrError(filter: $filter) { ... on Runs { results { status runConfig tags { key value } } } }
}"""
BACKFILL = """mutation ($params: LaunchBackfillParams!) {
    launchPartitionBackfill(backfillParams: $params) { ... on LaunchBackfillSuccess { backfillId } }
}"""
AUTOMATION = """{ repositoriesOrError { ... on RepositoryConnection { nodes {
    sensors { name state: sensorState { status } }
    schedules { name state: scheduleState { status } }
} } } }"""


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    home, own_home, port = folder / "home", folder / "own-dagster-home", free_port()
    own_home.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("CONCELIER_", "OTEL_"))}
    environment |= {"CONCELIER_HOME": str(home), "DAGSTER_HOME": str(own_home)}
    marked = osv(MARKUP, vector=CRITICAL), osv("PYSEC-2", MARKUP, vector=MEDIUM)
    files = write(folder / "input", osv("GHSA-1", cve(1), vector=CRITICAL), *marked)
    first = concelier_json("run", files, env=environment)
    command = [*CONCELIER, "ui", "--port", str(port), "--pages-port", str(free_port()), "--json"]
    with subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            announced = json.loads(process.stdout.readline())
            settings = Settings(home)
            yield SimpleNamespace(
                url=announced["url"], pages=announced["pagesUrl"], port=port, process=process,
                first_run=first["runId"], settings=settings, environment=environment, own_home=own_home,
                sign_in=announced["signInUrl"],
            )  # fmt: skip
        finally:
            process.terminate()


def ask(ui, query, **variables):
    answer = httpx.post(f"{ui.url}/graphql", json={"query": query, "variables": variables}, timeout=60, trust_env=False)
    assert "errors" not in answer.json(), answer.text
    # Tests poll with this, and must leave the daemon some of the processor.
    time.sleep(0.3)
    return next(iter(answer.json()["data"].values()))


def runs(ui, key, value):
    """By tenant, the status of the runs with this tag."""
    found = ask(ui, RUNS, filter={"tags": [{"key": key, "value": value}]})["results"]
    return {tag["value"]: run["status"] for run in found for tag in run["tags"] if tag["key"] == "dagster/partition"}


def test_it_shows_earlier_runs_with_the_automation_on(ui):
    assert [run["status"] for run in ask(ui, RUNS, filter={"runIds": [ui.first_run]})["results"]] == ["SUCCESS"]
    (repository,) = ask(ui, AUTOMATION)["nodes"]
    states = {one["name"]: one["state"]["status"] for one in repository["sensors"] + repository["schedules"]}
    assert [states[name] for name in ("observation_hash_sensor", "inbox_sensor", "full_rebuild")] == ["RUNNING"] * 3


def test_it_listens_on_loopback_only_and_refuses_a_second_daemon(ui):
    sockets = (one for child in psutil.Process(ui.process.pid).children(recursive=True) for one in _sockets(child))
    assert {"http://{}:{}".format(*one.laddr) for one in sockets if one.status == "LISTEN"} == {ui.url, ui.pages}
    assert "already running" in concelier("ui", "--port", free_port(), env=ui.environment, status=1).stderr
    assert "Choose another with --port" in concelier("ui", "--port", ui.port, status=1).stderr


def _sockets(process):
    with suppress(psutil.NoSuchProcess):
        return process.net_connections()
    return []


def test_a_dropped_file_becomes_a_conflict_in_the_cache_and_an_event_on_the_bus(ui):
    pipeline, other = Pipeline(ui.settings), Pipeline(ui.settings, "ingested")
    # A run that is killed first must not hold up its tenant's queue.
    with pipeline.open() as run, run.lease(), subprocess.Popen([*CONCELIER, "run"], env=ui.environment) as killed:
        wait_until(lambda: ask(ui, RUNS, filter={"statuses": ["STARTED"]})["results"], "the run to start")
        killed.kill()
    assert pipeline.conflicts(cve(1)) == {}
    write(ui.settings.home / "inbox/default", osv("PYSEC-1", cve(1), vector=MEDIUM))
    other.ingest(osv("GHSA-3"))

    wait_until(lambda: runs(ui, "dagster/sensor_name", "inbox_sensor") == {"default": "SUCCESS"}, "the inbox run", 300)
    (entry,) = [entry for entry in pipeline.export("cache") if entry["advisoryId"] == cve(1)]
    assert {"field": "severity", "reason": "severity-disagree", "values": ["critical", "medium"]} in entry["conflicts"]
    with pipeline.store() as store:
        (event,) = released_events(store, OBSERVATION_UPDATED, after=3, limit=10)
    assert json.loads(event.body)["advisory_ids"] == ["PYSEC-1", cve(1)]

    wait_until(
        lambda: runs(ui, "dagster/sensor_name", "observation_hash_sensor") == {"ingested": "SUCCESS"}, "a run", 300
    )
    assert other.members() == {"GHSA-3": {"GHSA-3"}}


def test_a_backfill_over_a_good_and_a_broken_tenant_finishes_the_good_one(ui):
    good = Pipeline(ui.settings, "good")
    good.run(osv("GHSA-4"))
    before = good.state()
    (ui.settings.home / "tenants/broken.sqlite").write_bytes(b"no database" * 100)
    with open_instance(ui.settings) as instance:
        wait_until(lambda: {"broken", "good"} <= set(instance.get_dynamic_partitions("tenant")), "both tenants")
    repository = {"repositoryName": "__repository__", "repositoryLocationName": "concelier_pipeline.definitions"}
    selector = {"partitionSetName": "replay_partition_set", "repositorySelector": repository}
    backfill = ask(ui, BACKFILL, params={"selector": selector, "partitionNames": ["broken", "good"]})["backfillId"]

    def outcomes():
        found = runs(ui, "dagster/backfill", backfill)
        return len(found) == 2 and set(found.values()) <= {"SUCCESS", "FAILURE"} and found

    assert wait_until(outcomes, "the backfill", 300) == {"broken": "FAILURE", "good": "SUCCESS"}
    after = good.state()
    assert after.published_build > before.published_build
    assert (after.digest, after.released) == (before.digest, before.released)
    for run in ask(ui, RUNS, filter={"tags": [{"key": "dagster/backfill", "value": backfill}]})["results"]:
        assert run["runConfig"]["ops"]["observations"]["config"]["replay"]


def test_chromium_opens_the_lineage_graph_and_a_materialization(ui):
    expect.set_options(timeout=90_000)
    with browser_page() as page:
        page.goto(f"{ui.url}/asset-groups")
        for asset in ("observations", "linksets", "linkset_cache", "emitted_events"):
            expect(page.locator("foreignObject").get_by_text(asset, exact=True)).to_be_visible()

        page.goto(f"{ui.url}/assets/linksets?view=partitions&partition=default")
        expect(page.get_by_role("cell", name="severity-disagree", exact=True)).to_be_visible()
        expect(page.get_by_role("link", name=MARKUP, exact=True).first).to_be_visible()
        page.wait_for_function("image => image.naturalWidth > 0", arg=page.get_by_alt_text("bars").element_handle())
        assert page.locator("img[src='x'], a[href^='https:example.org']").count() == 0


def test_from_a_materialization_to_a_decision_that_a_revision_reopens(ui, tmp_path):
    def run(*records):
        concelier("run", write(tmp_path / "input", *records), "--tenant", "curated", env=ui.environment)

    def match():
        found = concelier_json("match", "pkg:npm/widget@2.5.0", "--tenant", "curated", env=ui.environment)
        return [one["verdict"] for one in found["findings"]], len(found["suppressed"])

    run(osv("GHSA-5", cve(5), package="widget"), osv("GO-5", cve(5), package="widget", span=("0", "3.0.0")))
    assert match() == (["disputed"], 0)
    expect.set_options(timeout=90_000)
    with browser_page(1280) as page:
        page.goto(f"{ui.url}/assets/linksets?view=partitions&partition=curated")
        link = page.get_by_role("link", name=cve(5), exact=True).last
        cell = link.locator("xpath=ancestor::table[1]").bounding_box()
        assert cell["x"] + cell["width"] <= 1280
        flaw = link.get_attribute("href")
        page.goto(ui.sign_in)
        page.goto(flaw)
        conflict = page.locator("#range-disagree")
        conflict.get_by_text("Decide", exact=True).click()
        conflict.get_by_label("Follow ghsa").check()
        conflict.get_by_label("Why").fill("The fix was backported.")
        conflict.get_by_label("Your name").fill("curator")
        conflict.get_by_role("button", name="Save the decision").click()
        expect(conflict).to_contain_text("Decided: follow ghsa")
        assert match() == ([], 1)
        run(osv("GHSA-5", cve(5), day=2, package="widget", span=("0", "2.1.0")))
        page.reload()
        expect(conflict).to_contain_text("Reopened: follow ghsa")
    assert match() == (["disputed"], 0)


def test_sigterm_ends_it_with_all_its_children(ui):
    children = psutil.Process(ui.process.pid).children(recursive=True)
    assert len(children) >= 4
    ui.process.send_signal(signal.SIGTERM)
    assert ui.process.wait(60) == 0
    wait_until(lambda: not any(map(_is_alive, children)), "the children to end", 10)
    assert list(ui.own_home.iterdir()) == []


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
