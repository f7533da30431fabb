"""A product-security engineer's whole job: a real server, a browser, a CI job without a store, and a webhook."""

import os

from concelier_pipeline_tests.support.api import serving
from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import distro
from concelier_pipeline_tests.support.records import CRITICAL, cve, kev, write
from concelier_pipeline_tests.support.sboms import cyclonedx, saved
from concelier_pipeline_tests.support.webhook import running_webhook

BINARIES = [
    "pkg:deb/debian/heron@2.1-1?distro=debian-12",
    "pkg:deb/debian/libheron2@1%3A2.1-1?upstream=heron%402.1-1&distro=debian-12",
]


def test_a_judgment_on_a_page_changes_a_remote_gate_until_kev_reopens_it(home, tmp_path):
    sbom, job = saved(tmp_path / "bom.json", cyclonedx(*BINARIES)), tmp_path / "ci"
    job.mkdir()
    debian = write(tmp_path / "debian", distro("DEBIAN-1", "Debian:12", "heron", "2.1-2", cve(1), vector=CRITICAL))
    with running_webhook() as webhook:
        home.mkdir()
        (home / "concelier.toml").write_text(f'[tenants.default]\nnotify = ["{webhook.url}"]\n')
        for name in ("shop", "till"):
            concelier("watch", "add", name, sbom)
        concelier("run", debian, "--snapshot", "debian")
        assert len(webhook.take()) == 1
        writer = concelier_json("token", "create", "--tenant", "default", "--write", "--name", "security")["token"]
        reader = concelier_json("token", "create", "--tenant", "default")["token"]

        with serving() as server, browser_page() as page:
            variables = {name: value for name, value in os.environ.items() if name != "CONCELIER_HOME"}

            def gate(watch, status):
                options = "--server", server.url, "--sbom", sbom, "--watch", watch, "--fail-on", "high"
                client = {"env": variables | {"CONCELIER_TOKEN": reader}, "cwd": job}
                return concelier_json("match", *options, status=status, **client)

            assert gate("shop", 4)["gate"]["passed"] is False

            page.goto(f"{server.url}/t/default/watches/shop")
            page.locator("input[name=token]").fill(writer)
            page.get_by_role("button", name="Sign in").click()
            page.get_by_role("link", name="Accept or rule out").first.click()
            assert "Other watches that have this flaw: till" in page.inner_text("main")
            page.get_by_role("link", name="List their findings too").click()
            assert not page.get_by_label("Also in till").is_checked()
            page.get_by_label("We are affected").check()
            page.get_by_label("Why").fill("It listens on <b>loopback</b> only.")
            page.get_by_role("button", name="Save the judgment").click()
            assert "needs an expiry" in page.get_by_role("alert").inner_text()
            page.get_by_label("Expires on").fill("2099-01-01")
            page.get_by_role("button", name="Save the judgment").click()
            judgments = page.inner_text("#judgments")
            assert "Saved: judgment 1" in judgments
            assert "It listens on <b>loopback</b> only." in judgments

            passed = gate("shop", 0)
            assert [(found["vex"]["status"], found["vex"]["author"]) for found in passed["suppressed"]] == [
                ("affected", "security")
            ] * 2
            gate("till", 4)
            concelier("watch", "remove", "till")
            concelier("run")
            assert webhook.take() == []

            concelier("run", write(tmp_path / "kev", kev([1])))
            concelier("notify", "send")
            [message] = webhook.take()
            assert "Reopened in shop (the flaw is now known to be exploited)" in message
            assert len(gate("shop", 4)["findings"]) == 2
            page.reload()
            assert "Reopened, because the flaw is now known to be exploited" in page.inner_text("#judgments")
    assert list(job.iterdir()) == []
