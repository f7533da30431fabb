"""Reads the entries of CISA's catalogue of Known Exploited Vulnerabilities."""

import re

from concelier_pipeline.formats.values.fields import Fields, Json, one_line, required_cve
from concelier_pipeline.formats.values.weaknesses import weaknesses_in
from concelier_pipeline.model.observation import Affected, Exploitation, Observation, Statements

# `notes` mixes prose and URLs, mostly with `;` between them.
_URL_IN_PROSE = re.compile(r"https?://(?:(?!,https?://)[^\s;])+")


def recognises(record: Json) -> bool:
    return "cveID" in record or ("vendorProject" in record and "dateAdded" in record)


def read(record: Json, source: str | None) -> Observation:
    fields = Fields()
    product = " ".join(filter(None, (fields.text(record, "vendorProject"), fields.text(record, "product"))))
    urls = [_without_punctuation(url) for url in _URL_IN_PROSE.findall(fields.text(record, "notes") or "")]
    return Observation(
        source or "kev",
        required_cve(record, "cveID"),
        "kev",
        title=one_line(fields.text(record, "vulnerabilityName") or fields.text(record, "shortDescription")),
        description=fields.text(record, "shortDescription"),
        published_at=fields.time(record, "dateAdded"),
        general=Statements(
            affected=(Affected(package=product, default_status="unknown"),) if product else (),
            references=fields.urls(urls),
            weaknesses=tuple(weaknesses_in(fields.items(record, "cwes"))),
            exploitation=(_listing(fields, record),),
        ),
        warnings=fields.warnings(),
        known_exploited=True,
        # The links in an entry's notes point at one remedy, and are not a list of sources.
        cites_sources=False,
    )


def _listing(fields: Fields, record: Json) -> Exploitation:
    ransomware = fields.text(record, "knownRansomwareCampaignUse")
    return Exploitation(
        "kev",
        date=fields.time(record, "dateAdded"),
        due_date=fields.time(record, "dueDate"),
        known_ransomware=ransomware.lower() == "known" if ransomware else None,
    )


def _without_punctuation(url: str) -> str:
    return url.rstrip(".," if "(" in url else ".,)")
