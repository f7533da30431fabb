"""Writes a match's report as SARIF 2.1.0, within the limits of GitHub's code scanning."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from concelier_pipeline.model.canonical import decode_text, sha256_hex
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.model.text import listed
from concelier_pipeline.queries.match.report import Finding, MatchReport

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST_RESULTS, _MOST_TEXT = 25_000, 1000
# GitHub wants a score, which it turns back into a band. A band may come from a word such as "high" with no score, so
# each band is given a representative score.
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}
_LEVELS = {"critical": "error", "high": "error", "low": "note", "none": "note"}
_NOT_CHECKED = "concelier/not-checked"
_NAME = re.compile(r"""pkg:[^\s"<?#@]*(?:@[^\s"<?#@]*)*|cpe:[^\s"<]+""")

Json = dict[str, Any]


class SourceFile(NamedTuple):
    """Holds a file that lists the components, with its path in the repository."""

    path: str
    data: bytes = b""


def _text(words: str) -> Json:
    """Returns a SARIF message. Square brackets would make links and braces placeholders, so both are escaped."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", words[:_MOST_TEXT]).replace("{", "{{").replace("}", "}}")}


def _short(label: str) -> str:
    return found[0] if (found := _NAME.match(label)) else label


def _locations(places: Sequence[SourceFile]) -> Mapping[str, Json]:
    """Maps each purl, without its qualifiers, to the line where it first appears.

    A purl that appears in none of the files is placed at the start of the first file.
    """

    def location(path: str, line: int) -> Json:
        region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 1}
        return {"physicalLocation": {"artifactLocation": {"uri": quote(path, errors="replace")}, "region": region}}

    found: dict[str, Json] = defaultdict(lambda: location(places[0].path, 1))
    for path, data in places:
        with suppress(ValueError):
            for number, line in enumerate(decode_text(data).split("\n"), 1):
                for name in _NAME.findall(line):
                    if name not in found:
                        found[name] = location(path, number)
    return found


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


def _result(rule: str, level: str, about: str, words: str, location: Json) -> Json:
    return {
        "ruleId": rule,
        "level": level,
        "message": _text(words),
        "locations": [location],
        # An SBOM's lines move each time that it is generated, so the fingerprint that identifies the alert has no line.
        "partialFingerprints": {"primaryLocationLineHash": sha256_hex(f"{rule} {about}".encode())[:32]},
    }


def _of_finding(finding: Finding, upgrade: str | None, location: Json) -> Json:
    says = listed((f"{claim.source}: {claim.verdict}" for claim in finding.claims), 6, "; ")
    words = f"{unquote(_short(finding.purl))} and {finding.advisory_id}: {finding.verdict} ({says})."
    words += " It is known to be exploited." * finding.known_exploited + f" Upgrade to {upgrade}." * bool(upgrade)
    words += f" {finding.packaging}" * bool(finding.packaging)
    return _result(
        finding.advisory_id, _LEVELS.get(finding.band or "", "warning"), _short(finding.purl), words, location
    )


def _gaps(report: MatchReport) -> Iterator[tuple[str, str, bool]]:
    """Yields each gap in the check as its subject, its message, and whether a gate fails on it."""
    by_reason = defaultdict(list)
    for unchecked in report.unchecked:
        by_reason[unchecked.reason, unchecked.fails_gate or not report.checked].append(_short(unchecked.component))
    for (reason, fails_gate), names in by_reason.items():
        yield reason, f"Not checked, since {reason}: {listed(names, 3)}", fails_gate
    yield from ((feed.name, f"The feed {feed.name} is past its age limit.", True) for feed in report.stale_feeds)


def sarif_of(report: MatchReport, places: Sequence[SourceFile]) -> Json:
    """Returns the SARIF log. Suppressed findings are left out, since GitHub would still open alerts for them."""
    locations, upgrades, gaps = _locations(places), report.fixing_versions(), list(_gaps(report))
    # GitHub's list of alerts shows no notifications, and an empty list would look clean. So gaps become results too.
    results = [_result(_NOT_CHECKED, "warning", about, words, locations[""]) for about, words, fails in gaps if fails]
    rules = [
        {"id": _NOT_CHECKED}
        | dict.fromkeys(("shortDescription", "fullDescription", "help"), _text("Some packages could not be checked."))
    ] * bool(results)
    findings = sorted(report.findings, key=lambda finding: finding.gravity, reverse=True)
    if (room := _MOST_RESULTS - len(results)) < len(findings):
        gaps.append(("", f"Only the gravest {room:,} of {len(findings):,} findings are listed.", True))
    by_flaw = defaultdict(list)
    for finding in findings[:room]:
        by_flaw[finding.advisory_id].append(finding)
        results.append(
            _of_finding(finding, upgrades.get((finding.purl, finding.advisory_id)), locations[_short(finding.purl)])
        )
    notes = [*(words for _, words, _ in gaps), *report.notices]
    notes += [f"The VEX statement on {unused.advisory_id} is unused: {unused.cause}." for unused in report.unused_vex]
    driver = {
        "name": "Concelier",
        "version": version("concelier-pipeline"),
        "rules": [*rules, *map(_rule, by_flaw.values())],
    }
    notifications = [{"level": "warning", "message": _text(note)} for note in notes]
    invocation = {"executionSuccessful": True, "toolExecutionNotifications": notifications}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
