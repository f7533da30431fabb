"""Builds what the UI shows for each materialization: its data version, counts by source and what changed."""

from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg

from concelier_pipeline.defs.display.markdown import bullets, literal, signed, table
from concelier_pipeline.defs.display.page_links import PageLinks
from concelier_pipeline.defs.display.picture import pair_chart
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.queries.overview import Overview
from concelier_pipeline.queries.run_changes import Changed
from concelier_pipeline.queries.sides import sides_of
from concelier_pipeline.queries.watches.progress import progress_made
from concelier_pipeline.stages.emit.stage import Emitted
from concelier_pipeline.stages.epss.stage import Scored
from concelier_pipeline.stages.findings.stage import Watched
from concelier_pipeline.stages.reports import Cached, Linked, Observed
from concelier_pipeline.store.epss import EpssState
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import TenantState, load_state
from concelier_pipeline.store.tables import FINDINGS, MATCHED_WATCHES

ROW_COUNT = "dagster/row_count"

_MOST_PAIRS = 200
_MOST_SIDES = 5


class Shown(NamedTuple):
    data_version: str
    metadata: dict[str, Any]


def _version(*inputs: object) -> str:
    return sha256_hex(canonical_json(inputs))


def _changes(**counts: int) -> str:
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items() if count) or "nothing"


def _greatest_first(counts: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def of_observations(report: Observed, state: TenantState, changed: list[Changed], links: PageLinks) -> Shown:
    records = {source: source_state.records for source, source_state in state.sources.items()}
    changes = report.changes_by_source
    rows = ((literal(source), count, changes.get(source) or "") for source, count in _greatest_first(records))
    counts = ("added", "revised", "removed", "stale", "rederived", "rejected")
    metadata = {
        ROW_COUNT: sum(records.values()),
        "changed": _changes(**{name: getattr(report, name) for name in counts}),
        **_changed("changed advisories", changed, sum(changes.values()), links),
        "by source": table(("source", "records>", "changed>"), rows),
        "records read": report.read,
        "records rejected": report.rejected,
    }
    problems = [("rejected", line) for line in report.rejections] + [("warning", line) for line in report.warnings]
    problems += [("held", f"{feed}: {cause}") for feed, cause in report.held.items()]
    if problems:
        metadata["first problems"] = table(("kind", "cause"), ((kind, literal(line)) for kind, line in problems))
    return Shown(_version(state.observation_sum, state.reader_version), metadata)


def _changed(name: str, changes: list[Changed], total: int, links: PageLinks) -> dict[str, Any]:
    more = [f"and {total - len(changes):,} more, which `concelier events` lists"] * (total > len(changes))
    return bullets(name, [*(f"{links.flaw(change.advisory_id)} {literal(change.how)}" for change in changes), *more])


def _describe_conflict(linkset: Linkset, links: PageLinks) -> str:
    """Returns a line of Markdown that tells who says what in the linkset's most serious conflict.

    For a severity conflict, the line gives each scorer's CVSS score, provided that there are scores and that no
    scorer's rating is only a word such as "high".
    """
    conflict, consequence = linkset.ranked_conflicts[0]
    is_by_word = any(claim.basis == "word" for claim in linkset.claims)
    has_scores = (
        conflict.reason == "severity-disagree" and not is_by_word and any(claim.cvss for claim in linkset.claims)
    )
    sides = sides_of(linkset, "cvss-disagree" if has_scores else conflict.reason)
    values = ((side.values[0].split()[0] if has_scores else side.values[0], side.who) for side in sides)
    notes = ["known exploited"] * linkset.known_exploited + [consequence.in_words]
    stated = (f"**{literal(shortened(value))}** {literal(shortened(who, 200))}" for value, who in values)
    statements = listed(stated, _MOST_SIDES, "; ")
    return f"{links.flaw(linkset.advisory_id)} {', '.join(notes)}: {statements}"


def of_linksets(
    report: Linked, state: TenantState, overview: Overview, changed: list[Changed], links: PageLinks
) -> Shown:
    def counted(kind: str) -> Any:
        rows = ((literal(name), count, signed(change)) for name, (count, change) in overview.counts(kind).items())
        return table((kind, "linksets>", "change>"), rows)

    pairs = overview.pairs()
    picture, caption = pair_chart(pairs)
    shares = (
        (literal(f"{pair.one} v {pair.other}"), pair.both_rate, pair.apart, f"{pair.apart / pair.both_rate:.0%}")
        for pair in pairs
    )
    return Shown(
        # The same observations, policy and rules give the same bytes, as the determinism check confirms.
        _version(state.observation_sum, state.reader_version, state.linked_policy, state.linked_rules),
        {
            ROW_COUNT: overview.tally.get("linksets", 0),
            "changed": _changes(linksets_published=report.written, linksets_removed=report.removed),
            **_changed("changed advisories", changed, report.written + report.removed, links),
            "pages": dg.MetadataValue.url(links.front),
            "with a conflict": overview.tally.get("conflicted", 0),
            "conflicts by reason": counted("reason"),
            "how often ratings differ": picture,
            "how to read the bars": caption,
            "how to read the lists": dg.MetadataValue.md(
                "The disagreements below were open at the time of this run; decided ones are left out. "
                f"[The pages]({links.front}) show which are open now."
            ),
            **bullets("gravest disagreements", [_describe_conflict(linkset, links) for linkset in overview.gravest]),
            **bullets("widest disagreements", [_describe_conflict(linkset, links) for linkset in overview.widest]),
            "by pair of scorers": table(("pair", "flaws both rate>", "differ>", "share>"), islice(shares, _MOST_PAIRS)),
            "by source": counted("source"),
        },
    )


def of_cache(report: Cached, state: TenantState) -> Shown:
    rows = ((literal(source), count) for source, count in _greatest_first(report.by_source))
    return Shown(
        state.digest,
        {
            ROW_COUNT: state.tally.get("linksets", 0),
            "changed": _changes(entries_added=report.entries_written, entries_replaced=report.entries_replaced),
            "by source": table(("leading source", "entries written>"), rows),
            "entries written": report.entries_written + report.entries_replaced,
        },
    )


def of_findings(report: Watched, store: Store, changed: list[Changed], links: PageLinks) -> Shown:
    return Shown(
        _version(load_state(store).finding_events, progress_made(store)),
        {
            ROW_COUNT: store.count(FINDINGS),
            "changed": _changes(opened=report.opened, changed=report.changed, closed=report.closed),
            **_changed("changed findings", changed, report.opened + report.changed + report.closed, links),
            "watches": store.count(MATCHED_WATCHES),
            "pages": dg.MetadataValue.url(f"{links.front}watches"),
        },
    )


def of_events(report: Emitted, state: TenantState) -> Shown:
    totals = _greatest_first(state.released_by_source)
    rows = ((literal(source), count, signed(report.by_source.get(source, 0))) for source, count in totals)
    return Shown(
        _version(state.released, state.digest),
        {
            ROW_COUNT: state.released.get(OBSERVATION_UPDATED, 0),
            "changed": _changes(
                observation_events=report.emitted,
                linkset_events=report.linkset_events,
                finding_events=report.finding_events,
            ),
            "by source": table(("source", "events>", "change>"), rows),
            "events pending": report.pending,
            "messages": _changes(sent=report.messages.sent, waiting=report.messages.waiting),
        },
    )


def of_epss(report: Scored, state: EpssState) -> Shown:
    return Shown(
        _version(state.current and state.current.hash),
        {
            ROW_COUNT: report.scores,
            "changed": "the whole day" if report.replaced else "nothing",
            "day": report.date or "none yet: add the feed epss, or run on its file",
            "model": report.model or "unknown",
        },
    )


def of_tables(files: dict[str, Path]) -> Shown:
    from pyarrow.parquet import read_metadata

    folder = files["linksets"].parent
    rows = ((literal(name), read_metadata(file).num_rows, file.stat().st_size) for name, file in files.items())
    return Shown(
        folder.name, {"path": dg.MetadataValue.path(folder), "files": table(("table", "rows>", "bytes>"), rows)}
    )
