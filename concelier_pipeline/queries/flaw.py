"""Gathers all that is known of one flaw: its linkset, its members' texts and links, its EPSS score and decisions."""

from collections import defaultdict
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from msgspec import to_builtins

from concelier_pipeline.linking.commits import commit_in, is_fix
from concelier_pipeline.linking.ranges.hints import Hint, hints_of
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.curation import StatedCorrection
from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.disputed_span import DisputedSpan
from concelier_pipeline.model.epss import Epss
from concelier_pipeline.model.linkset import Attributed, Linkset
from concelier_pipeline.model.shapes import WritesEveryKey, shown
from concelier_pipeline.queries.conflict_view import ConflictView
from concelier_pipeline.queries.corrections.listing import Corrections
from concelier_pipeline.queries.links.listing import ListedEdit, edits_of_flaw
from concelier_pipeline.queries.neighbours import DisputedFlaw, absent_ids, disputed_flaws_behind, related_ids
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of, time_of
from concelier_pipeline.snapshot.disputes import spans_of
from concelier_pipeline.snapshot.epss import epss_of
from concelier_pipeline.snapshot.linksets import load_observations, scoped_members
from concelier_pipeline.store.documents import linkset_document
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.protocol import OneOf
from concelier_pipeline.store.tables import WATCHES, LinksetRow

if TYPE_CHECKING:
    from concelier_pipeline.queries.watches.where import WhereAnswer


class Description(WritesEveryKey, frozen=True):
    source: str
    advisory_id: str
    text: str


class StatedLink(Attributed, frozen=True):
    url: str
    types: tuple[str, ...]
    # Whether the link's author calls it a fix or a patch.
    fix: bool
    # If the link leads to a commit, that commit's hash.
    commit: str | None


class Joined(WritesEveryKey, frozen=True):
    """Holds the data that is too large or too short-lived to be stored in the linkset."""

    descriptions: Annotated[list[Description], shown("Each member's text, in order of precedence.")]
    links: Annotated[list[StatedLink], shown("The active members' references, with their types and authors.")]
    epss: Annotated[Epss | None, shown("The CVE's EPSS score, where the tenant has one.")]
    decisions: Annotated[list[Decision], shown("The tenant's decisions on its conflicts, oldest first.")]
    disputed_spans: Annotated[tuple[DisputedSpan, ...], shown("Each span of versions that sources disagree on.")]
    seen: Annotated[dict[str, str], shown("By conflict, what to give with a decision that is made on this view.")]
    disputed_flaws: Annotated[list[DisputedFlaw], shown("The flaws with conflicts that a bundle or erratum is about.")]
    absent_ids: Annotated[list[str], shown("The targets of its relationships of which the tenant has no record.")]
    corrections: Annotated[list[StatedCorrection], shown("The tenant's corrections of its packages, oldest first.")]
    hints: Annotated[list[Hint], shown("Sentences in which a disputing record contradicts its own range.")]
    membership_edits: Annotated[list[ListedEdit], shown("The links, unlinks and refusals that name it or its records.")]


class RelatedIds(NamedTuple):
    # The relation of the advisories to the flaw, in words.
    label: str
    present: list[str]
    absent: list[str]


class Flaw(NamedTuple):
    linkset: Linkset
    members: list[ScopedMember]
    joined: Joined
    # The conflicts, by reason.
    views: dict[str, ConflictView]

    def distinct_descriptions(self) -> list[tuple[str, list[str]]]:
        """Returns each distinct description once, with the records that have it. Sources often copy one another."""
        records = defaultdict(list)
        for description in self.joined.descriptions:
            records[description.text].append(f"{description.source} {description.advisory_id}")
        return list(records.items())

    def related(self) -> list[RelatedIds]:
        absent = set(self.joined.absent_ids)
        return [
            RelatedIds(label, [name for name in names if name not in absent], sorted(absent.intersection(names)))
            for label, names in related_ids(self.linkset).items()
        ]


def flaw_of(catalog: Catalog, row: LinksetRow) -> Flaw:
    linkset = unpack_linkset(row.body)
    members = scoped_members(linkset, load_observations(catalog.store, linkset.observations))
    texts = {
        (member.observation.source, member.observation.advisory_id): None if member.is_curated else member.description
        for member in members
    }
    records = ((place.source, place.advisory_id) for place in linkset.precedence)
    descriptions = [Description(*record, text) for record in records if (text := texts[record])]
    links = [link for member in members for link in links_of(member)]
    epss, decisions = epss_of(catalog, [row.key]).get(row.key), decisions_of(catalog, [row]).get(row.key, [])
    disputed, absent = disputed_flaws_behind(catalog, linkset, members), absent_ids(catalog, linkset)
    edits = edits_of_flaw(catalog, linkset)
    own = Corrections(catalog)
    corrections, standing = own.of_flaw(row.key), own.standing(row.key)
    views = {c.reason: ConflictView(row, c.reason, decisions, time_of(catalog), standing) for c in linkset.conflicts}
    seen = {reason: view.seen for reason, view in views.items()}
    hints = hints_of(linkset.claims, members)
    joined = Joined(
        descriptions, links, epss, decisions, spans_of(row), seen, disputed, absent, corrections, hints, edits
    )
    return Flaw(linkset, members, joined, views)


def watches_hit_by(catalog: Catalog, settings: Settings, advisory_id: str) -> "WhereAnswer | None":
    """Returns where a linkset's flaw is in the watched products, or None if there are none or the moment is past.

    The answer is private, so a caller over HTTP needs a token.
    """
    if catalog.moment or not catalog.store.count(WATCHES, OneOf("removed", [0])):
        return None
    from concelier_pipeline.queries.watches.where import where_flaw

    return where_flaw(catalog, settings, advisory_id)


def flaw_document(catalog: Catalog, row: LinksetRow, watched: "WhereAnswer | None" = None) -> dict[str, Any]:
    document = {**linkset_document(catalog.store.tenant, row), **to_builtins(flaw_of(catalog, row).joined)}
    return document | ({"watches": to_builtins(watched)} if watched else {})


def links_of(member: ScopedMember) -> list[StatedLink]:
    """Returns an active member's links.

    Unlike the rule for reference conflicts, this also takes KEV's notes and the links of a whole CSAF document.
    """
    if not member.active:
        return []
    record, links = member.observation, member.specific.all_links()
    if not (record.cites_sources or member.in_other_linkset):
        links += record.general.all_links()
    return [
        StatedLink(
            record.source,
            record.advisory_id,
            link.author or record.source,
            link.url,
            link.types,
            is_fix(link),
            commit.hash if (commit := commit_in(link.url)) else None,
        )
        for link in dict.fromkeys(links)
    ]
