"""No command passes on a control code from an advisory, a file's name or an SBOM, even through a pipe."""

import json
import re
import subprocess

from concelier_pipeline.model.reading import InputFile
from concelier_pipeline_tests.support.command import CONCELIER, concelier, concelier_json
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv
from concelier_pipeline_tests.support.sboms import cyclonedx

CODES = "a\x1b[2J\x07\x08\r\x7f\x9b2J\x85\u202e\u2066z"
RAW = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202e\u2066]")


def test_every_command_escapes_control_codes(embedded, tmp_path):
    texts = {"summary": CODES, "details": CODES, "urls": [f"https://e.example/{CODES}"]}
    embedded.run(
        osv("GHSA-a", cve(1), vector=CRITICAL, package="widget", span=("0", f"2.0.0{CODES}"), **texts),
        osv("GO-1", cve(1), vector=MEDIUM, package=CODES, **texts),
        InputFile(f"{CODES}.json", b"{"),
    )
    sbom = tmp_path / "bom.json"
    sbom.write_text(json.dumps(cyclonedx("pkg:npm/widget@1.0.0", f"pkg:npm/{CODES}@1", f"pkg:{CODES}")))
    concelier("watch", "add", "shop", sbom)
    summaries = "FROM (SELECT DISTINCT record ->> 'summary' AS title FROM upstream_records)"
    query = f'SELECT title AS "{CODES}", [title] AS list {summaries}'
    for command in [
        ["decide", cve(1), "--reason", "severity-disagree", "--acknowledge", "--why", CODES],
        *(["sql", query, "--format", form] for form in ("table", "csv", "json")),
        ["sql", f"SELECT title::INTEGER {summaries}"],
        ["events", "tail"],
        ["export", "observations"],
        ["export", "upstream_records", "--format", "csv"],
        ["show", cve(1)],
        ["show", cve(1), "--json"],
        ["show", CODES],
        ["search"],
        ["history", cve(1)],
        ["status"],
        ["match", "--sbom", sbom],
        ["match", "--sbom", sbom, "--format", "sarif"],
        ["watch", "show", "shop"],
    ]:
        done = subprocess.run([*CONCELIER, *command], capture_output=True)
        printed = (done.stdout + done.stderr).decode().replace("\r\n", "\n")
        assert "2J" in printed, (command, printed)
        assert not RAW.search(printed), command
    assert concelier_json("sql", summaries) == [{"title": CODES}]
