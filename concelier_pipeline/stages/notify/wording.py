"""Words the messages. Upstream and users' text enters a message only through `inert`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from concelier_pipeline.model.addresses import flaw_path, tenant_path
from concelier_pipeline.model.destination import Destination
from concelier_pipeline.model.message import Message, Paragraph, inert
from concelier_pipeline.model.severity import BANDS, band_rank
from concelier_pipeline.model.text import counted, first_few, listed
from concelier_pipeline.model.watch import WatchedFinding, WatchSummary
from concelier_pipeline.model.worsening import VERDICTS
from concelier_pipeline.packages.identity.purls import split_purl
from concelier_pipeline.queries.match.report import StaleFeed
from concelier_pipeline.stages.notify.news import Item, News

# A message has at most this many paragraphs of each kind, and a line names at most this many watches or packages.
_MOST_PARAGRAPHS, _MOST_NAMED = 5, 3
_HEADINGS = {"new": "New", "reopened": "Reopened", "worse": "Worse"}
_DOUBTS = {"disputed": "; the sources disagree", "unknown": "; it may be affected"}


class Links(NamedTuple):
    """Builds links to the pages. Without `pages_url` there are none, since no other address is known to reach them."""

    pages_url: str | None
    tenant: str

    def _to(self, path: str) -> str | None:
        return self.pages_url.rstrip("/") + path if self.pages_url else None

    def front(self) -> str | None:
        return self._to(tenant_path(self.tenant))

    def flaw(self, advisory_id: str) -> str | None:
        return self._to(flaw_path(self.tenant, advisory_id))

    def watches(self, names: Iterable[str]) -> str | None:
        """Returns the link to the watch's page or, for several watches, to the list of watches."""
        first, *others = set(names) or {""}
        return self._to(f"{tenant_path(self.tenant)}watches" + (f"/{first}" if first and not others else ""))


def _gravity(finding: WatchedFinding) -> tuple[bool, int, int]:
    return finding.known_exploited, band_rank(finding.band), VERDICTS.index(finding.verdict)


def _gravest(items: list[Item]) -> WatchedFinding:
    return max((item.finding for item in items), key=_gravity)


def _grouped(items: Iterable[Item], key: Callable[[Item], object]) -> list[list[Item]]:
    """Groups findings by the key. The group with the most serious finding comes first."""
    groups = defaultdict(list)
    for item in sorted(items, key=lambda item: (item.finding.advisory_id, item.watch, item.finding.purl)):
        groups[key(item)].append(item)
    return sorted(groups.values(), key=lambda group: _gravity(_gravest(group)), reverse=True)


def _by_flaw(items: Iterable[Item]) -> list[list[Item]]:
    return _grouped(items, lambda item: item.finding.advisory_id)


def _breakdown(findings: list[WatchedFinding]) -> str:
    bands = Counter(finding.band for finding in findings)
    by_band = ", ".join(f"{bands[band]:,} {_band(band)}" for band in (*reversed(BANDS), None) if bands[band])
    exploited = sum(finding.known_exploited for finding in findings)
    return by_band + (f"; {exploited:,} known exploited" if exploited else "")


def _band(band: str | None) -> str:
    return "rated none" if band == "none" else band or "unrated"


def _names(names: Iterable[str]) -> str:
    return listed(names, _MOST_NAMED).replace(", and ", " and ")


def _package(purl: str) -> str:
    # A component that has no purl is named by its CPE.
    with suppress(ValueError):
        parts = split_purl(purl)
        is_named_by_path = parts.type in ("npm", "golang", "composer", "swift", "github")
        return inert(f"{parts.path if is_named_by_path else parts.path.rpartition('/')[2]} {parts.version or ''}")
    return inert(purl)


def _places(items: list[Item]) -> str:
    """Returns a line that says what happened to a flaw's findings, in which watches, and in which packages."""
    first = items[0]
    cause = f" ({inert(first.cause, 120)})" if first.cause else ""
    fixes = {item.finding.fixed_in for item in items}
    fix = f"; fixed in {_names(map(inert, first.finding.fixed_in))}" if len(fixes) == 1 and all(fixes) else ""
    watches, packages = _names(item.watch for item in items), _names(_package(item.finding.purl) for item in items)
    return f"{_HEADINGS[first.kind]} in {watches}{cause}: {packages}{fix}{_DOUBTS.get(first.finding.verdict, '')}"


def _flaw(items: list[Item], links: Links) -> Paragraph:
    gravest = _gravest(items)
    flaw, title = gravest.advisory_id or "", f": {inert(gravest.title, 100)}" if gravest.title else ""
    heading = f"{inert(flaw)}, {_band(gravest.band)}{', known exploited' * gravest.known_exploited}{title}"
    groups = _grouped(items, lambda item: (item.kind, item.cause, item.finding.verdict))
    rest = [f"And {counted(count, 'more finding')}"] if (count := sum(map(len, groups[_MOST_NAMED:]))) else []
    return Paragraph((heading, *map(_places, groups[:_MOST_NAMED]), *rest), links.flaw(flaw))


def _new_watch(items: list[Item], summary: WatchSummary, links: Links) -> Paragraph:
    watch, findings = items[0].watch, [item.finding for item in items]
    gravest = ", ".join(inert(flaw[0].finding.advisory_id or "") for flaw in _by_flaw(items)[:_MOST_NAMED])
    unchecked = sum(summary.unchecked.values())
    lines = (
        f"New watch {watch}: {counted(len(findings), 'finding')} ({_breakdown(findings)})",
        f"Gravest: {gravest}" + (f". Not checked: {counted(unchecked, 'component')}" if unchecked else ""),
    )
    return Paragraph(lines, links.watches([watch]))


def _coverage(news: News, links: Links) -> list[Paragraph]:
    by_cause = defaultdict(list)
    for item in news.of_kind("coverage lost"):
        by_cause[inert(item.finding.purl), inert(item.finding.reason or "", 160)].append(item.watch)
    paragraphs = [
        Paragraph((f"Coverage of {place} is lost in {_names(sorted(watches))}: {reason}",), links.watches(watches))
        for (place, reason), watches in sorted(by_cause.items())
    ]
    if watches := sorted(item.watch for item in news.of_kind("no longer checked")):
        line = f"{counted(len(watches), 'finding')} in {_names(watches)} closed for lack of coverage, not by a fix"
        paragraphs.insert(0, Paragraph((line,), links.watches(watches)))
    return paragraphs


def message_of_news(news: News, summaries: dict[str, WatchSummary], links: Links) -> Message:
    changed = news.of_kind("new", "reopened", "worse")
    flaws, new_watches = _by_flaw(changed), _grouped(news.of_kind("of a new watch"), lambda item: item.watch)
    listed_flaws = [_flaw(items, links) for items in flaws[:_MOST_PARAGRAPHS]]
    listed_watches = [_new_watch(items, summaries[items[0].watch], links) for items in new_watches[:_MOST_PARAGRAPHS]]
    coverage, watches = _coverage(news, links), {item.watch for item in news.items.values()}
    command = f"concelier watch {f'show {min(watches)}' if len(watches) == 1 else 'list'} --tenant {links.tenant}"

    def body(most: int) -> list[Paragraph]:
        more, last_lines = "more " if most else "", []
        if rest := [_gravest(items) for items in flaws[most:]]:
            last_lines.append(f"{counted(len(rest), more + 'flaw')}: {_breakdown(rest)}")
        if rest := [item.finding for items in new_watches[most:] for item in items]:
            count = counted(len(new_watches) - most, f"{more}new watch", f"{more}new watches")
            last_lines.append(f"{count}, with {counted(len(rest), 'finding')}: {_breakdown(rest)}")
        if coverage[most:]:
            last_lines.append(counted(len(coverage) - most, f"{more}loss of coverage", f"{more}losses of coverage"))
        if news.runs > 1:
            last_lines.append(f"This message covers {news.runs:,} runs since {_time(news.since)}")
        if news.closed_again:
            last_lines.append(f"Left out, because they have closed since: {counted(news.closed_again, 'finding')}")
        last = Paragraph((*last_lines, *([] if links.pages_url else [f"See: {command}"])), links.watches(watches))
        shown = [*listed_flaws[:most], *coverage[:most], *listed_watches[:most]]
        return shown if not last_lines and shown and shown[-1].link == last.link is not None else [*shown, last]

    kinds = Counter(item.kind for item in changed)
    topics = [counted(kinds[kind], f"{kind} finding") for kind in ("new", "reopened") if kinds[kind]]
    topics += [counted(kinds["worse"], "worsened finding")] * bool(kinds["worse"])
    topics += ["lost coverage"] * bool(coverage)
    topics += [counted(len(new_watches), "new watch", "new watches")] * bool(new_watches)
    title = _title(links, ", ".join(topics) or "findings opened and closed again")
    return Message(title, [body(most) for most in range(_MOST_PARAGRAPHS, -1, -1)])


def message_of_quiet_watches(summaries: dict[str, WatchSummary], links: Links) -> Message:
    """Sums up new watches without findings. The watches with the most unchecked components come first."""
    unchecked = Counter({name: sum(summary.unchecked.values()) for name, summary in summaries.items()})
    lines = [
        f"New watch {name}: no open findings in {counted(summaries[name].checked, 'checked component')}"
        + (f". Not checked: {counted(count, 'component')}" if count else "")
        for name, count in unchecked.most_common()
    ]
    advice = () if links.pages_url else (f"See: concelier watch list --tenant {links.tenant}",)
    link = links.watches(summaries)
    named = Paragraph((*first_few(lines, _MOST_PARAGRAPHS), *advice), link)
    short = Paragraph((f"No open findings. Not checked: {counted(unchecked.total(), 'component')}", *advice), link)
    return Message(_title(links, counted(len(summaries), "new watch", "new watches")), [[named], [short]])


def message_of_stale_feeds(feeds: list[StaleFeed], links: Links) -> Message:
    lines = [
        f"{inert(feed.name)} "
        + (f"last succeeded at {_time(feed.last_success)}" if feed.last_success else "has never succeeded")
        for feed in feeds
    ]
    advice = Paragraph((f"New flaws may be missed. See: concelier status --tenant {links.tenant}",))
    named = Paragraph(tuple(first_few(lines, _MOST_PARAGRAPHS)))
    return Message(_title(links, counted(len(feeds), "stale feed")), [[named, advice], [advice]])


def message_of_test(destination: Destination, links: Links) -> Message:
    watches = _names(destination.watches) if destination.watches else "every watch"
    bands = f" that are {destination.min_band} or above, unrated or known exploited" if destination.min_band else ""
    line = f"This destination will hear of new and worsened findings in {watches}{bands}."
    return Message(_title(links, "a test message"), [[Paragraph((line,), links.front())]])


def _title(links: Links, topic: str) -> str:
    return f"Concelier ({links.tenant}): {topic}"


def _time(moment: str) -> str:
    return f"{moment[:10]} {moment[11:16]} UTC"
