"""Works out which flaw, package and release a curator means, and what the sources claim of them."""

from typing import NamedTuple
from urllib.parse import quote

import msgspec

from concelier_pipeline.model.curation import BoundClaim
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.distros.releases import ROLLING
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, ecosystem_of, key_type, package_of
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline.queries.corrections.listing import Corrections, PlacedCorrection
from concelier_pipeline.queries.match.verdicts import Mention
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.packing import unpack_match_index
from concelier_pipeline.store.tables import LinksetRow


class CorrectionSubject(NamedTuple):
    # The flaw's id. A CVE that only errata name has no linkset, and so no row.
    flaw: str
    row: LinksetRow | None
    package: str
    package_key: str
    release: str
    claims: list[tuple[Mention, BoundClaim]]
    # The corrections of this package and release that are not withdrawn. There are several only if flaws have merged.
    live: list[PlacedCorrection]


def purl_to_correct(package: str, release: str) -> str:
    """Returns the purl by which a curator names this package and release."""
    return f"{package}?distro={quote(release, safe='')}" if release else package


def subject_of(catalog: Catalog, corrections: Corrections, flaw: str, purl: str) -> CorrectionSubject:
    """Raises UsageError if the purl does not name one package and release, and NotFoundError for an unknown flaw."""
    query = parse_query(purl.strip())
    if query.version:
        raise UsageError(
            "a correction is about all versions of a package, so give its purl without a version, and the affected "
            "versions as a range. To judge one finding of a product, use `concelier rule-out`."
        )
    distribution, release = ecosystem_of(query.package.key).partition("/")[2], query.package.release
    if distribution and distribution not in ROLLING and not release:
        raise UsageError(f"a correction is about one release of {distribution}; add ?distro=RELEASE to the purl")
    flaw_id, row = corrections.flaw_meant(flaw)
    subjects = []
    # A binary's purl may name its source package, under which most distributions file their flaws.
    for key in dict.fromkeys(
        look.key for look in query.lookups if look.role == "source" or look.key == query.package.key
    ):
        claims = corrections.mentions(key).claims(fold(flaw_id), release)
        live = [
            placed
            for placed in corrections.by_flaw.get(fold(flaw_id), ())
            if (placed.package_key, placed.record.release) == (key, release) and not placed.record.is_withdrawn
        ]
        package = (query.package if key == query.package.key else package_of(*key.split(":", 1))).purl or key
        subjects.append(CorrectionSubject(flaw_id, row, package, key, release, claims, live))
    subject = next((subject for subject in subjects if subject.claims or subject.live), subjects[0])
    if not (row or subject.claims):
        raise NotFoundError(f"no linkset has the id {flaw_id}, and no erratum names it for {subject.package}")
    return subject


def named_purls(row: LinksetRow) -> list[str]:
    """Returns the purl by which to correct each package and release that a flaw's active records name."""
    found: set[str] = set()
    for record in unpack_match_index(row.match_index).records:
        for key, encoded in record.packages.items():
            is_of_distribution = key_type(key) in DISTRIBUTION_TYPES
            found.update(
                purl_to_correct(entry.purl, entry.release.partition(":")[0] if is_of_distribution else "")
                for entry in msgspec.msgpack.decode(encoded, type=list[Affected])
                if entry.purl
            )
    return sorted(found)
