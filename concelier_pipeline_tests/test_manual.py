"""The manual's commands run as they stand, on the bundled advisories, and its reference and index are current."""

import json
import os
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.paths import CHECKOUT, FIXTURES
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.servers import free_port, program

PAGES = {page.name: page for page in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]}

# CI itself runs make, and the UI has tests of its own.
RUN_ELSEWHERE = re.compile(r"(make|source|concelier ui|sudo)\b")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


def as_script(page, port, run_id):
    stand_ins = {
        # The real services are never asked.
        r"--feed osv:PyPI --feed kev": "--demo",
        r"2025-03-": "2099-03-",
        r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": run_id,
        r"revoke ID": r"""revoke $(concelier token list --json | grep -oP '"id":"\\K[^"]+' | tail -n 1)""",
        r":8000": f":{port}",
        r"^curl ": "curl --fail --silent --noproxy '*' ",
        r"^concelier serve.*": f"serve {port}",
    }
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if not RUN_ELSEWHERE.match(line)]
    for pattern, stand_in in stand_ins.items():
        lines = [re.sub(pattern, stand_in, line) for line in lines]
    serve = """
        stop() { if [ -n "${server:-}" ]; then kill $server; wait $server || true; fi; }
        serve() {
            stop; concelier serve --port $1 & server=$!
            curl --silent --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused http://127.0.0.1:$1/health
        }
        trap stop EXIT
    """
    return "\n".join(["set -euxo pipefail", serve, *lines])


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "back-up.md",
        "events.md",
        "load-advisories.md",
        "receive-events.md",
        "repair.md",
        "serve-api.md",
        "upgrade.md",
        "commands.md",
        "check.md",
        "code-scanning.md",
        "share-vex.md",
        "gate.md",
        "history.md",
        "inventory.md",
        "links.md",
        "match.md",
        "operations.md",
        "analyse.md",
        "dataset.md",
        "duplicates.md",
        "ranking.md",
        "scoreboard.md",
        "research.md",
        "search.md",
        "corrections.md",
        "decisions.md",
        "scanners.md",
        "troubleshooting.md",
        "vex.md",
        "watching.md",
    ],
)
def test_the_commands_of_a_page_run(page, tmp_path, monkeypatch):
    program("curl")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONCELIER_HOME")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    runs = {tenant: Pipeline(load_settings(), tenant).run_whole(FIXTURES) for tenant in ("default", "demo", "acme")}
    Path("ranking.toml").write_text(blocks("ranking.md", "toml")[0])
    # Most pages gate on the SBOM, so it is clean. A judgment needs a finding.
    version = "1.0.0" if page in ("vex.md", "share-vex.md") else "9.0.0"
    component = {"type": "library", "name": "example-widget", "purl": f"pkg:npm/example-widget@{version}"}
    Path("bom.json").write_text(json.dumps({"bomFormat": "CycloneDX", "specVersion": "1.5", "components": [component]}))
    zipfile.ZipFile("advisories.zip", "w").close()
    script = as_script(page, free_port(), runs["default"].id)
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "+ concelier" in done.stderr


def test_the_readme_shows_what_the_command_prints(embedded):
    embedded.run(FIXTURES)
    printed = "\n".join(line.rstrip() for line in concelier("show", "CVE-2099-0001").stdout.splitlines())
    assert blocks("README.md", "text")[0].strip() in printed


@pytest.mark.parametrize("page", ["commands.md", "settings.md"])
def test_the_generated_reference_is_current(page):
    current_text = runpy.run_path(str(CHECKOUT / "docs/write_reference.py"))["current_text"]
    assert PAGES[page].read_text() == current_text(PAGES[page]), "run `make reference`"


def test_the_example_of_settings_loads(home):
    home.mkdir()
    (home / "concelier.toml").write_text(blocks("settings.md", "toml")[0])
    assert load_settings().policy("acme").rank_of("csaf-redhat.com") == 1


def test_the_index_lists_every_page_once():
    """`make docs` builds the site's navigation from these lists, and checks every link."""
    listed = re.findall(r"^- \[[^]]+\]\(([^)]+)\)", PAGES["index.md"].read_text(), re.MULTILINE)
    pages = {*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")} - {PAGES["index.md"]}
    assert sorted((CHECKOUT / "docs" / target).resolve() for target in listed) == sorted(map(Path.resolve, pages))
