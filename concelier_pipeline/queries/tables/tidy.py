"""Lists the tables that `Advisories`, `concelier export` and SQL offer. Each yields its rows in a fixed order."""

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.history.resolutions import Resolution, resolutions
from concelier_pipeline.queries.tables import changes, components, decisions, facts, findings, linksets, observations
from concelier_pipeline.queries.tables.columns import Tidy, columns_of
from concelier_pipeline.queries.tables.corrections import CorrectionLine, correction_lines
from concelier_pipeline.queries.tables.disputed_spans import DisputedSpanLine, disputed_span_lines
from concelier_pipeline.queries.tables.scoreboard import ScoreboardLine, scoreboard_lines

TABLES = {
    "observations": observations.CURRENT,
    "linksets": Tidy(columns_of(linksets.LinksetLine), linksets.linkset_lines),
    "members": Tidy(columns_of(linksets.MemberLine), linksets.member_lines),
    "scores": Tidy(columns_of(linksets.ScoreLine), linksets.score_lines),
    "ranges": Tidy(columns_of(linksets.RangeLine), linksets.range_lines),
    "conflicts": Tidy(columns_of(linksets.ConflictLine), linksets.conflict_lines),
    "disputed_spans": Tidy(columns_of(DisputedSpanLine), disputed_span_lines),
    "weaknesses": Tidy(columns_of(facts.WeaknessLine), facts.weakness_lines),
    "links": Tidy(columns_of(facts.LinkLine), facts.link_lines),
    "exploitation": Tidy(columns_of(facts.ExploitationLine), facts.exploitation_lines),
    "changes": Tidy(columns_of(changes.ChangeLine), changes.change_lines),
    "resolutions": Tidy(columns_of(Resolution), resolutions),
    "scoreboard": Tidy(columns_of(ScoreboardLine), scoreboard_lines),
    "decisions": Tidy(columns_of(decisions.DecisionLine), decisions.decision_lines),
    "corrections": Tidy(columns_of(CorrectionLine), correction_lines),
    "findings": Tidy(columns_of(findings.FindingLine), findings.finding_lines),
    "components": Tidy(columns_of(components.ComponentLine), components.component_lines),
    "epss": Tidy(columns_of(facts.EpssLine), facts.epss_lines),
    "upstream_records": observations.RECORDS,
}


def table_named(name: str) -> Tidy:
    if name not in TABLES:
        raise UsageError(f"there is no table {name!r}; the tables are: {', '.join(TABLES)}")
    return TABLES[name]
