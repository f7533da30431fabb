"""Whose each rating is. Several databases only copy NVD's, and counted as scorers they would outvote everyone."""

from collections.abc import Sequence

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.observation import Observation, Severity

# These publish both as a CNA and under a source's name.
_PARTY_OF_NAME = {
    "github_m": "ghsa",
    "github_p": "ghsa",
    "security-advisories@github.com": "ghsa",
    "eef": "eef",
    "redhat": "redhat",
    "secalert@redhat.com": "redhat",
    "csaf-redhat.com": "redhat",
    "rhsa": "redhat",
    "icscert": "csaf-cisa.gov",
    "ics-cert@hq.dhs.gov": "csaf-cisa.gov",
}


def _named_party(record: Observation, severity: Severity) -> str:
    party = severity.relays or (severity.role.lower() if severity.role in ("CNA", "ADP") else record.source)
    return _PARTY_OF_NAME.get(severity.scorer.lower() if party == "cna" else party, party)


def _is_presumed(severity: Severity) -> bool:
    """NVD says whose each of its scores is. The others do not."""
    return bool(severity.relays) and not severity.scorer


class Parties:
    """For one linkset. A party is `nvd`, `cna`, `adp`, or a source that rates for itself."""

    def __init__(self, members: Sequence[ScopedMember]) -> None:
        self._known = [
            (_named_party(member.observation, one), one)
            for member in members
            for one in member.counted.severities
            if one.base_vector and not _is_presumed(one)
        ]
        self._has_nvd = any(member.observation.format == "nvd" and member.active for member in members)

    def of(self, member: ScopedMember, severity: Severity) -> str:
        party = _named_party(member.observation, severity)
        if not _is_presumed(severity):
            return party
        if severity.system == "label":
            # A copied word only names a copied score.
            scores = [one for one in member.counted.severities if one.relays and one.system != "label"]
            return self.of(member, max(scores, key=lambda one: one.system)) if scores else party
        # NVD passes the CNA's score on where it has none of its own, and it has none in version 4.
        is_from_cna = party == "cna" or severity.system == "cvssv4"
        same = sorted({name for name, one in self._known if one.base_vector == severity.base_vector})
        if same and (is_from_cna or self._has_nvd):
            return next((name for name in ("nvd", "cna", "adp") if name in same), same[0])
        return "cna" if is_from_cna else party
