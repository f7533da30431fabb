"""The tables that `Advisories` and `concelier export` offer. Each gives a line at a time, in a fixed order."""

from concelier_pipeline.queries.tables import linksets, observations
from concelier_pipeline.queries.tables.columns import Tidy, columns_of

TABLES = {
    "observations": observations.CURRENT,
    "linksets": Tidy(columns_of(linksets.LinksetLine), linksets.linkset_lines),
    "members": Tidy(columns_of(linksets.MemberLine), linksets.member_lines),
    "scores": Tidy(columns_of(linksets.ScoreLine), linksets.score_lines),
    "ranges": Tidy(columns_of(linksets.RangeLine), linksets.range_lines),
    "conflicts": Tidy(columns_of(linksets.ConflictLine), linksets.conflict_lines),
}
