"""Writes a match's report as SARIF 2.1.0, within the limits of GitHub's code scanning."""

import re
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.packages.identity.purls import readable_purl
from concelier_pipeline.queries.gate.result import GateGap
from concelier_pipeline.queries.gate.rule import gaps_of
from concelier_pipeline.queries.match.report import Finding, MatchReport
from concelier_pipeline.queries.match.sarif_locations import FileLine, Locations, SourceFile, without_qualifiers

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST_RESULTS, _MOST_TEXT = 25_000, 1000
# GitHub wants a score, which it turns back into a band. A band may come from a word such as "high" with no score, so
# each band is given a representative score.
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}
_LEVELS = {"critical": "error", "high": "error", "low": "note", "none": "note"}
_NOT_CHECKED = "concelier/not-checked"

Json = dict[str, Any]


def _text(words: str) -> Json:
    """Returns a SARIF message. Square brackets would make links and braces placeholders, so both are escaped."""
    return {
        "text": re.sub(r"[\\\[\]]", r"\\\g<0>", shortened(words, _MOST_TEXT - 1)).replace("{", "{{").replace("}", "}}")
    }


def _rule(findings: list[Finding]) -> Json:
    name, title = findings[0].advisory_id, findings[0].title or findings[0].advisory_id
    band = max((finding.band for finding in findings if finding.band), key=BANDS.index, default="unrated")
    tags = ["security", "vulnerability", *["known-exploited"] * any(finding.known_exploited for finding in findings)]
    return {
        "id": name,
        "shortDescription": _text(f"{name}: {title}" if title != name else name),
        "fullDescription": _text(title),
        "help": _text(f"{title}\nSeverity: {band}. `concelier show {name}` has what each source says."),
        "properties": {"tags": tags} | ({"security-severity": _SCORES[band]} if band in _SCORES else {}),
    }


def _result(rule: str, level: str, about: str, words: str, line: FileLine) -> Json:
    region = {"startLine": line.number, "startColumn": 1, "endLine": line.number, "endColumn": 1}
    location = {"artifactLocation": {"uri": quote(line.path, errors="replace")}, "region": region}
    result = {"ruleId": rule, "level": level, "message": _text(words), "locations": [{"physicalLocation": location}]}
    # GitHub's upload action makes the fingerprint of a committed line itself, and warns of any other. But an SBOM's
    # lines change each time that it is generated, so there the fingerprint that identifies the alert has to be ours.
    fingerprints = {"primaryLocationLineHash": sha256_hex(f"{rule} {about}".encode())[:32]}
    return result if line.is_committed else result | {"partialFingerprints": fingerprints}


def _of_finding(finding: Finding, upgrade: str | None, line: FileLine) -> Json:
    says, package = listed((f"{claim.source}: {claim.verdict}" for claim in finding.claims), 6, "; "), finding.purl
    words = f"{unquote(without_qualifiers(package))} and {finding.advisory_id}: {finding.verdict} ({says})."
    words += " It is known to be exploited." * finding.known_exploited + f" Upgrade to {upgrade}." * bool(upgrade)
    words += f" {finding.packaging}" * bool(finding.packaging) + (f" {finding.vex.in_words}" if finding.vex else "")
    words += "".join(f" {correction.in_words}" for correction in finding.corrections)
    level = _LEVELS.get(finding.band or "", "warning")
    return _result(finding.advisory_id, level, without_qualifiers(package), words, line)


def _gap_in_words(gap: GateGap) -> str:
    examples = ", ".join(readable_purl(without_qualifiers(component)) for component in gap.examples)
    return f"{gap.message[:1].upper()}{gap.message[1:]}." + f" For example: {examples}" * bool(examples)


def _is_accepted(suppressed: Finding) -> bool:
    """Tells whether a finding is suppressed by an acceptance of its risk."""
    return bool(suppressed.vex and suppressed.vex.accepted and suppressed.vex.clears)


def _invocation(report: MatchReport, notes: list[str]) -> Json:
    notes = [*notes, *report.notices]
    notes += [f"The VEX statement on {unused.advisory_id} is unused: {unused.cause}." for unused in report.unused_vex]
    notifications = [{"level": "warning", "message": _text(note)} for note in notes]
    invocation: Json = {"executionSuccessful": True, "toolExecutionNotifications": notifications}
    if report.gate:
        gate = {key: value for key, value in msgspec.to_builtins(report.gate).items() if key != "findings"}
        invocation |= {"exitCode": report.gate.exit_status, "properties": {"gate": gate}}
    return invocation


def sarif_of(report: MatchReport, sboms: Sequence[SourceFile], committed: Sequence[SourceFile] = ()) -> Json:
    """Returns the SARIF log.

    An accepted risk is a result with a suppression, since the flaw is still there. Other suppressed findings do not
    affect the product, and are left out.
    """
    locations, upgrades = Locations(sboms, committed), report.fixing_versions()
    gaps = dict.fromkeys((*gaps_of(report), *(report.gate.gaps if report.gate else ())))
    notes = list(map(_gap_in_words, gaps))
    # GitHub's list of alerts shows no notifications, and an empty list would look clean. So gaps become results too.
    results = [_result(_NOT_CHECKED, "warning", gap.subject, _gap_in_words(gap), locations.start) for gap in gaps]
    rules = [
        {"id": _NOT_CHECKED}
        | dict.fromkeys(("shortDescription", "fullDescription", "help"), _text("Some packages could not be checked."))
    ] * bool(results)
    harmless = (unchecked for unchecked in report.unchecked if not unchecked.fails_gate and report.checked)
    notes += [f"Not checked, since {reason}." for reason in dict.fromkeys(unchecked.reason for unchecked in harmless)]
    findings = sorted(report.findings, key=lambda finding: finding.urgency, reverse=True)
    findings += filter(_is_accepted, report.suppressed)
    if (room := _MOST_RESULTS - len(results)) < len(findings):
        notes.append(f"Only the gravest {room:,} of {len(findings):,} findings are listed.")
    by_flaw = defaultdict(list)
    for number, finding in enumerate(findings[:room]):
        by_flaw[finding.advisory_id].append(finding)
        result = _of_finding(finding, upgrades.get((finding.purl, finding.advisory_id)), locations.of(finding.purl))
        if finding.vex and number >= len(report.findings):
            justification = shortened(finding.vex.in_words, _MOST_TEXT - 1)
            result["suppressions"] = [{"kind": "external", "status": "accepted", "justification": justification}]
        results.append(result)
    driver = {
        "name": "Concelier",
        "version": version("concelier-pipeline"),
        "rules": [*rules, *map(_rule, by_flaw.values())],
    }
    run = {"tool": {"driver": driver}, "invocations": [_invocation(report, notes)], "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
