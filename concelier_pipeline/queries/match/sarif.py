"""A match's report as SARIF 2.1.0, within what GitHub's code scanning takes."""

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
# GitHub wants a number, and turns it back into a band. A band may rest on a word alone, so these stand in for scores.
_SCORES = {"critical": "9.5", "high": "8.0", "medium": "5.5", "low": "2.0"}
_LEVELS = {"critical": "error", "high": "error", "low": "note", "none": "note"}
_NOT_CHECKED = "concelier/not-checked"
_NAME = re.compile(r"""pkg:[^\s"<?#@]*(?:@[^\s"<?#@]*)*|cpe:[^\s"<]+""")

Json = dict[str, Any]


class SourceFile(NamedTuple):
    """A file that the components are listed in, by its path in the repository."""

    path: str
    data: bytes = b""


def _text(words: str) -> Json:
    """In SARIF, square brackets make links, and braces placeholders."""
    return {"text": re.sub(r"[\\\[\]]", r"\\\g<0>", words[:_MOST_TEXT]).replace("{", "{{").replace("}", "}}")}


def _short(label: str) -> str:
    return found[0] if (found := _NAME.match(label)) else label


def _locations(places: Sequence[SourceFile]) -> Mapping[str, Json]:
    """By purl without its qualifiers, where it first stands. Any other is placed at the start of the first file."""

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
    band = max((one.band for one in findings if one.band), key=BANDS.index, default="unrated")
    tags = ["security", "vulnerability", *["known-exploited"] * any(one.known_exploited for one in findings)]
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
        # An SBOM's lines move each time that it is made, and the alert is to stay the same one.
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
    """Each with what it is about, and whether a gate fails on it."""
    by_reason = defaultdict(list)
    for one in report.unchecked:
        by_reason[one.reason, one.fails_gate or not report.checked].append(_short(one.component))
    for (reason, fails_gate), names in by_reason.items():
        yield reason, f"Not checked, since {reason}: {listed(names, 3)}", fails_gate
    yield from ((feed.name, f"The feed {feed.name} is past its age limit.", True) for feed in report.stale_feeds)


def sarif_of(report: MatchReport, places: Sequence[SourceFile]) -> Json:
    """Suppressed findings are left out, since GitHub would open alerts for them all the same."""
    locations, upgrades, gaps = _locations(places), report.fixing_versions(), list(_gaps(report))
    # GitHub shows no notification on an alert list, and an empty list would read as clean.
    results = [_result(_NOT_CHECKED, "warning", about, words, locations[""]) for about, words, fails in gaps if fails]
    rules = [
        {"id": _NOT_CHECKED}
        | dict.fromkeys(("shortDescription", "fullDescription", "help"), _text("Some packages could not be checked."))
    ] * bool(results)
    findings = sorted(report.findings, key=lambda one: one.gravity, reverse=True)
    if (room := _MOST_RESULTS - len(results)) < len(findings):
        gaps.append(("", f"Only the gravest {room:,} of {len(findings):,} findings are listed.", True))
    by_flaw = defaultdict(list)
    for one in findings[:room]:
        by_flaw[one.advisory_id].append(one)
        results.append(_of_finding(one, upgrades.get((one.purl, one.advisory_id)), locations[_short(one.purl)]))
    notes = [*(words for _, words, _ in gaps), *report.notices]
    notes += [f"The VEX statement on {one.advisory_id} is unused: {one.cause}." for one in report.unused_vex]
    driver = {
        "name": "Concelier",
        "version": version("concelier-pipeline"),
        "rules": [*rules, *map(_rule, by_flaw.values())],
    }
    notifications = [{"level": "warning", "message": _text(note)} for note in notes]
    invocation = {"executionSuccessful": True, "toolExecutionNotifications": notifications}
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
