"""The real daemon and a real broker."""

import json
import subprocess
import zipfile

import psutil

from concelier_pipeline.model.event import FINDING_UPDATED, topic_of
from concelier_pipeline_tests.support.brokers import Redis
from concelier_pipeline_tests.support.command import CONCELIER, concelier, concelier_json
from concelier_pipeline_tests.support.matching import distro
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.records import cve, write
from concelier_pipeline_tests.support.sboms import openvex, saved, statement
from concelier_pipeline_tests.support.servers import wait_until


def test_an_advisory_in_the_inbox_opens_one_finding_and_a_statement_closes_it(home, tmp_path, monkeypatch):
    sbom = zipfile.ZipFile(shared("corpus/other/sboms.zip")).extract("maven-dropwizard.cdx.json", tmp_path)
    broker = Redis(tmp_path / "broker").start()
    monkeypatch.setenv("CONCELIER_BUS_URL", broker.url)

    def settled_events():
        wait_until(lambda: not concelier_json("watch", "list")[0]["pending"], "the sensor's run", 300)
        return broker.events(topic_of(FINDING_UPDATED))

    command = [*CONCELIER, "daemon", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
        try:
            inbox = json.loads(daemon.stdout.readline())["inbox"]
            concelier("watch", "add", "shop", sbom)
            assert settled_events() == []
            write(home / inbox / "default", distro("GHSA-a", "Maven", "org.yaml:snakeyaml", "99", cve(1)))
            [opened] = wait_until(settled_events, "the finding", 300)
            assert (opened["change"], opened["why"], opened["finding"]["advisory_id"]) == ("opened", "advisory", cve(1))
            children = psutil.Process(daemon.pid).children()
            assert not [one for child in children for one in child.net_connections() if one.status == "LISTEN"]
            vex = saved(tmp_path / "vex.json", openvex(statement("GHSA-a", opened["finding"]["purl"])))
            concelier("watch", "vex", "shop", vex)
            [closed] = wait_until(lambda: settled_events()[1:], "the event that closes it", 300)
            assert (closed["change"], closed["why"], closed["finding_id"]) == ("closed", "vex", opened["finding_id"])
        finally:
            daemon.terminate()
            broker.kill()
