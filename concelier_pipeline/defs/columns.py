"""The fields of each asset's documents, as `concelier export` writes them."""

import dagster as dg


def _schema(*columns: tuple[str, str, str]) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(*column) for column in columns])


_TENANT = ("tenantId", "string", "The tenant, which is also the partition.")
_CACHED = (
    ("advisoryId", "string", "The flaw's CVE or, where it has none, an advisory's own id."),
    ("source", "string", "The source of the first member by precedence."),
    ("conflicts", "array", "Each disagreement: its field, its reason code and the values stated."),
    ("observations", "array", "The ids of the members' observations."),
    ("normalized", "json", "The members' purls, versions, ranges and scores, side by side."),
    ("provenance", "json", "The content hashes of the members."),
    ("builtByJobId", "string", "The run that published the linkset."),
    _TENANT,
)

OBSERVATIONS = _schema(
    ("_id", "string", "Hashed from tenant, source, advisory id and content."),
    ("source", "string", "Who published the record, such as ghsa, nvd or kev."),
    ("advisoryId", "string", "The record's own id."),
    ("aliases", "array", "Its other ids for the same flaw."),
    ("cveTags", "array", "A CVE's tags, such as disputed."),
    ("title", "string", "The source's summary."),
    ("status", "string", "active, withdrawn or rejected."),
    ("severities", "array", "Scores, vectors and severity words, each with its scorer."),
    ("affected", "array", "Packages and version ranges, as the source wrote them."),
    ("references", "array", "The addresses that it cites."),
    ("relationships", "array", "Upstream and related advisories, which are not the same flaw."),
    ("confidence", "float", "From 0 to 1: the record's hint, else its source's setting."),
    ("format", "string", "The format of the upstream record."),
    ("publishedAt", "timestamp", "When the source published it."),
    ("modifiedAt", "timestamp", "When the source last changed it."),
    ("withdrawnAt", "timestamp", "When the source withdrew it."),
    ("ingestedAt", "timestamp", "When this content first arrived."),
    ("provenance", "json", "Source, collector, fetch time and content hash."),
    ("warnings", "array", "The fields that could not be read."),
    _TENANT,
)

LINKSETS = _schema(
    *_CACHED,
    ("title", "string", "The title of the first member that has one."),
    ("knownExploited", "boolean", "Whether the flaw is known to be exploited."),
    ("aliases", "array", "The flaw's other ids."),
    ("members", "array", "Each member's source, id, status, dates and severity bands."),
    ("claims", "array", "Who stated each value of each conflict."),
    ("precedence", "array", "The members in order, with the rule that put each ahead of the next."),
    ("covers", "array", "For an advisory about several CVEs, their linksets."),
    ("relationships", "array", "Upstream and related advisories, from both ends."),
    ("createdAt", "timestamp", "When it was last published with a change."),
)

CACHE = _schema(*_CACHED, ("createdAt", "timestamp", "When the entry was filled."))

EVENTS = _schema(
    ("event_id", "string", "The message id, by which consumers drop repeats."),
    ("event_type", "string", "sbom.observation.updated"),
    ("source", "string", "The source of the changed record."),
    ("advisory_ids", "array", "The record's own id, then its aliases."),
    ("observation_ids", "array", "The observation that became current, or was removed."),
    ("version_range", "string", "The ranges in the source's own words."),
    ("occurred_at", "timestamp", "When the change was stored."),
    ("trace", "json", "The kind of change, its revision number and what it supersedes."),
    ("tenant_id", "string", "The tenant, which is also the partition."),
)
