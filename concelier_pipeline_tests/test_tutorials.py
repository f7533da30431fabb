"""The tutorials run as they are printed, and print what they show. `make tutorials` rewrites their outputs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.command import concelier, concelier_json, started
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.servers import free_port, program
from concelier_pipeline_tests.support.tutorials import run_steps, with_outputs

REWRITING = bool(os.environ.get("REWRITE_TUTORIALS"))


@pytest.fixture(autouse=True)
def empty_folder(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CONCELIER_HOME")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    # Decisions and judgments are signed with the account's name.
    monkeypatch.setenv("LOGNAME", "you")
    for variable in ("FORCE_COLOR", "COLUMNS"):
        monkeypatch.delenv(variable, raising=False)


def follow(name):
    file = CHECKOUT / "docs/tutorials" / name
    page = file.read_text()
    outputs = run_steps(page)
    assert len(outputs) == page.count("```sh\n") + page.count("```python\n") > 0
    if REWRITING:
        file.write_text(page := with_outputs(page, outputs))
    assert page == with_outputs(page, outputs), "If the output is right, `make tutorials` writes it into the page."
    assert page.count("```text\n") == sum(map(bool, outputs)), "An output on the page follows no step."
    return page


def test_the_data_scientists_tutorial(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    follow("data-scientist.md")
    assert Path("conflicts.png").read_bytes().startswith(b"\x89PNG")
    if REWRITING:
        shutil.copy("conflicts.png", CHECKOUT / "docs/images/tutorial-conflicts.png")


def test_the_operators_tutorial():
    follow("operator.md")


def test_the_product_security_tutorial():
    follow("product-security.md")


def test_the_curators_tutorial_and_its_steps_in_the_browser():
    tutorial = " ".join(follow("curator.md").split())

    def named(label):
        assert f"**{label}**" in tutorial
        return label

    with started("serve", "--port", str(free_port()), "--json") as server, browser_page() as page:
        page.goto(json.loads(server.stdout.readline())["signInUrl"])
        page.get_by_role("link", name=named("CVE-2099-1003")).first.click()
        page.get_by_label(named("Follow alpha")).first.check()
        form = page.locator("form.deciding").first
        form.get_by_label(named("Why")).fill("The feature came in 2.0.0.")
        form.get_by_label(named("Your name")).fill("you")
        form.get_by_role("button", name=named("Save the decision")).click()
        expect(page.get_by_role("status")).to_contain_text("the decision is saved")
        expect(page.get_by_text(named("Correct a package"), exact=True)).to_be_visible()
        expect(page.get_by_role("link", name=named("Duplicates"))).to_be_visible()
        page.get_by_role("link", name=named("Back to the list")).click()
        expect(page.locator("#results")).to_contain_text("Open conflicts")
        expect(page.get_by_role("link", name="CVE-2099-1003")).to_have_count(0)


def one_step(*shown):
    return "\n".join(["```sh", "step", "```", "", "```text", *shown, "```", ""])


PRINTED = ["35 added", "on 2024-01-02", "15 written", "at 2031-05-06 07:08:09 UTC"]


@pytest.mark.parametrize(
    ("shown", "corrected"),
    [
        (["36 added", *PRINTED[1:]], PRINTED),
        (["35 added", "on 2024-01-03", *PRINTED[2:]], PRINTED),
        (PRINTED[:3], PRINTED),
        ([*PRINTED, "done"], PRINTED),
        (["5 added", "..."], ["35 added", "..."]),
        (["...", "16 written", PRINTED[3]], ["...", *PRINTED[2:]]),
        (["...", "16 written", "..."], ["...", "15 written", "..."]),
    ],
)
def test_a_wrong_output_is_noticed_and_corrected(shown, corrected):
    assert with_outputs(one_step(*shown), [PRINTED]) == one_step(*corrected) != one_step(*shown)


def test_a_page_may_leave_lines_out_and_show_another_present():
    page = one_step("35 added", "...", "at 2027-01-01 00:00:00 UTC")
    assert with_outputs(page, [PRINTED]) == page


def test_a_step_that_fails_is_noticed():
    with pytest.raises(AssertionError):
        run_steps("```sh\nfalse\necho done\n```\n")


def test_the_examples_never_replace_a_file():
    Path("examples").mkdir()
    Path("examples/kev.json").write_text("mine")
    assert "examples already exists" in concelier("examples", status=1).stderr
    assert {file.name: file.read_text() for file in Path("examples").iterdir()} == {"kev.json": "mine"}


def test_the_example_histories_are_sound_and_the_same_for_every_user(monkeypatch):
    def tip(repository):
        git = [program("git"), f"--git-dir={repository}"]
        subprocess.run([*git, "fsck", "--strict"], check=True)
        return subprocess.check_output([*git, "rev-parse", "HEAD"])

    concelier("examples", "first")
    for variable, value in {"TZ": "Asia/Tokyo", "GIT_AUTHOR_NAME": "other", "GIT_DEFAULT_HASH": "sha256"}.items():
        monkeypatch.setenv(variable, value)
    assert "second/alpha.git" in concelier_json("examples", "second")
    assert tip("first/alpha.git") == tip("second/alpha.git")
