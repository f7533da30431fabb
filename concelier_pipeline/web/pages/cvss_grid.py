"""Lays out CVSS vectors as a grid, with a column for each scorer's vector and a row for each metric."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.linking.scorers import Parties
from concelier_pipeline.model.severity import band_of_score

_LEVELS = {"N": "None", "L": "Low", "M": "Medium", "H": "High", "P": "Partial", "C": "Complete"}
# Maps each CVSS metric's abbreviation to its name, and to the words for its values.
_METRICS = {
    "AV": ("Attack vector", {"N": "Network", "A": "Adjacent", "L": "Local", "P": "Physical"}),
    "AC": ("Attack complexity", _LEVELS),
    "AT": ("Attack requirements", {"N": "None", "P": "Present"}),
    "Au": ("Authentication", {"N": "None", "S": "Single", "M": "Multiple"}),
    "PR": ("Privileges required", _LEVELS),
    "UI": ("User interaction", {"N": "None", "R": "Required", "P": "Passive", "A": "Active"}),
    "S": ("Scope", {"U": "Unchanged", "C": "Changed"}),
    "C": ("Confidentiality", _LEVELS),
    "I": ("Integrity", _LEVELS),
    "A": ("Availability", _LEVELS),
    "VC": ("Confidentiality", _LEVELS),
    "VI": ("Integrity", _LEVELS),
    "VA": ("Availability", _LEVELS),
    "SC": ("Confidentiality of other systems", _LEVELS),
    "SI": ("Integrity of other systems", _LEVELS),
    "SA": ("Availability of other systems", _LEVELS),
}


class Column(NamedTuple):
    scorer: str
    # The sources that only relay this score.
    relays: list[str]
    score: float
    band: str | None


class Row(NamedTuple):
    metric: str
    # The metric's value in each column. The value is an empty string for a score that has no vector.
    values: list[str]

    @property
    def differs(self) -> bool:
        return len(set(filter(None, self.values))) > 1


class Grid(NamedTuple):
    version: str
    columns: list[Column]
    rows: list[Row]


def cvss_grids(members: Sequence[ScopedMember]) -> list[Grid]:
    """Returns a grid for each CVSS version that the members use.

    `members` must be in order of precedence. A score that a mirror relays shares the column of the original score.
    """
    parties = Parties(members)
    stated: dict[str, dict[tuple[str, str, float], list[tuple[str, bool]]]] = defaultdict(lambda: defaultdict(list))
    for member in members:
        for severity in member.specific.severities if member.active else ():
            if severity.score is not None:
                name = (
                    member.observation.source
                    if severity.relays or severity.role not in ("CNA", "ADP")
                    else f"{severity.scorer} ({severity.role})"
                )
                stated[severity.system][
                    parties.of(member, severity), severity.base_vector or "", severity.score
                ].append((name, bool(severity.relays)))
    return [_grid(system, stated[system]) for system in ("cvssv3", "cvssv4", "cvssv2") if system in stated]


def _grid(system: str, stated: dict[tuple[str, str, float], list[tuple[str, bool]]]) -> Grid:
    columns = [
        Column(
            ", ".join(dict.fromkeys(name for name, relayed in names if not relayed)) or party,
            list(dict.fromkeys(name for name, relayed in names if relayed)),
            score,
            None if system == "cvssv2" else band_of_score(score),
        )
        for (party, _, score), names in stated.items()
    ]
    vectors = [dict(metric.split(":") for metric in vector.split("/") if metric) for _, vector, _ in stated]
    rows = [
        Row(name, [words.get(vector.get(metric, ""), "") for vector in vectors])
        for metric, (name, words) in _METRICS.items()
        if any(metric in vector for vector in vectors)
    ]
    return Grid(system[-1], columns, rows)
