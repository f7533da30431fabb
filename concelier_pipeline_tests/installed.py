"""An installation without extras, used from an empty folder. `.ci/try-wheel` makes one and runs this."""

import os
import signal
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from concelier_pipeline_tests.support.servers import free_port, listening, wait_until


@pytest.fixture
def installed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return os.environ["INSTALLED_CONCELIER"]


@contextmanager
def serving(*command):
    port = free_port()
    with subprocess.Popen([*command, "--port", str(port)]) as server:
        try:
            wait_until(lambda: listening(port), "the server")
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.send_signal(signal.SIGTERM)


def test_run_serve_and_ui_work(installed):
    assert "13 added" in subprocess.check_output([installed, "run", "--demo"], text=True)
    assert "restore" in subprocess.check_output([installed, "--help"], text=True)
    with serving(installed, "serve") as api:
        answer = api.get("/v1/lnm/linksets/ACME-2099-1", headers={"X-Stella-Tenant": "default"})
        assert answer.json()["advisoryId"] == "CVE-2099-0001"
        assert [api.get(path).status_code for path in ("/t/default/flaws/ACME-2099-1", "/style.css")] == [200, 200]
    with serving(installed, "ui") as ui:

        def assets():
            nodes = ui.post("/graphql", json={"query": "{ assetNodes { assetKey { path } } }"}).json()["data"]
            return {node["assetKey"]["path"][0] for node in nodes["assetNodes"]}

        assert wait_until(assets, "the assets") >= {"observations", "linksets", "linkset_cache", "emitted_events"}


def test_the_tutorials_examples_are_installed(installed):
    subprocess.run([installed, "examples"], check=True)
    assert "added" in subprocess.check_output([installed, "backfill", "alpha=examples/alpha.git"], text=True)


@pytest.mark.parametrize(
    ("variable", "scheme", "extra"),
    [
        ("CONCELIER_STORE_URL", "mongodb", "mongo"),
        ("CONCELIER_BUS_URL", "nats", "nats"),
        ("CONCELIER_BUS_URL", "redis", "redis"),
    ],
)
def test_a_missing_extra_is_named_with_its_install_command(installed, monkeypatch, variable, scheme, extra):
    monkeypatch.setenv(variable, f"{scheme}://127.0.0.1:{free_port()}")
    done = subprocess.run([installed, "run", "--demo"], capture_output=True, text=True)
    assert f'pip install ".[{extra}]"' in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
