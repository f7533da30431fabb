import json
from concurrent.futures import ThreadPoolExecutor

from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.records import cve, osv


def test_commands_that_accept_at_once_lose_no_statement(embedded, tmp_path):
    flaws = [cve(number) for number in range(6)]
    embedded.run(*(osv(f"GHSA-{flaw}", flaw, package="widget") for flaw in flaws))
    file = tmp_path / "repository" / "vex.json"
    file.parent.mkdir()
    options = ["pkg:npm/widget@1.0.0", "--why", "Never called.", "--expires", "2099-01-01", "--vex", file]
    with ThreadPoolExecutor(len(flaws)) as pool:
        list(pool.map(lambda flaw: concelier("accept", flaw, *options), flaws))
    assert sorted(entry["vulnerability"]["name"] for entry in json.loads(file.read_text())["statements"]) == flaws
    assert list(file.parent.iterdir()) == [file]
