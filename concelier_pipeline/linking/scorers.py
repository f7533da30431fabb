"""Works out which party each rating comes from.

Several databases only copy NVD's ratings. If they counted as scorers of their own, they would outvote everyone else.
"""

from collections.abc import Sequence

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.observation import Observation, Severity

# These organisations publish both as a CNA and under a source's name. Both names map to one party.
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
    """Tells whether a rating is relayed without a named scorer, so that its party has to be presumed.

    NVD names the scorer of each of its scores. The other databases that relay scores do not.
    """
    return bool(severity.relays) and not severity.scorer


class Parties:
    """Attributes the ratings in one linkset to parties.

    A party is `nvd`, `cna`, `adp`, or a source that makes its own ratings.
    """

    def __init__(self, members: Sequence[ScopedMember]) -> None:
        self._known = [
            (_named_party(member.observation, severity), severity)
            for member in members
            for severity in member.counted.severities
            if severity.base_vector and not _is_presumed(severity)
        ]
        self._has_nvd = any(member.observation.format == "nvd" and member.active for member in members)

    def of(self, member: ScopedMember, severity: Severity) -> str:
        party = _named_party(member.observation, severity)
        if not _is_presumed(severity):
            return party
        if severity.system == "label":
            # A copied severity word only describes a copied score, so the word has the same party as the score.
            scores = [rating for rating in member.counted.severities if rating.relays and rating.system != "label"]
            return self.of(member, max(scores, key=lambda rating: rating.system)) if scores else party
        # NVD passes on the CNA's score where NVD has no score of its own, and NVD makes no CVSS 4 scores.
        is_from_cna = party == "cna" or severity.system == "cvssv4"
        parties_with_vector = sorted(
            {name for name, rating in self._known if rating.base_vector == severity.base_vector}
        )
        if parties_with_vector and (is_from_cna or self._has_nvd):
            return next((name for name in ("nvd", "cna", "adp") if name in parties_with_vector), parties_with_vector[0])
        return "cna" if is_from_cna else party
