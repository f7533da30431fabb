"""Reads NVD's `configurations`, and CVE 5's `cpeApplicability`, which has the same shape."""

from concelier_pipeline.formats.ranges.cpe import BOUNDS, cpe_interval
from concelier_pipeline.formats.values.fields import Fields, Json
from concelier_pipeline.model.observation import Configuration, CpeMatch, CpeNode
from concelier_pipeline.packages.identity.cpes import parse_cpe


def read_configurations(fields: Fields, parent: Json, key: str) -> list[Configuration]:
    return [
        Configuration(tuple(_node(fields, node) for node in fields.children(stated, "nodes")), *_operator_flags(stated))
        for stated in fields.children(parent, key)
    ]


def _operator_flags(stated: Json) -> tuple[bool, bool]:
    """Returns whether the operator is AND, and whether the result is negated. An absent operator means OR."""
    return str(stated.get("operator")).upper() == "AND", stated.get("negate") is True


def _node(fields: Fields, stated: Json) -> CpeNode:
    matches = []
    for match in fields.children(stated, "cpeMatch"):
        criteria = fields.text(match, "criteria")
        if criteria and parse_cpe(criteria):
            bounds = {key: text for key in BOUNDS if key in match and (text := fields.text(match, key))}
            interval = cpe_interval(bounds) if bounds else None
            matches.append(CpeMatch(criteria, match.get("vulnerable") is not False, bounds, interval))
        else:
            fields.drop("criteria", criteria, "a CPE 2.3 name")
    return CpeNode(tuple(matches), *_operator_flags(stated))
