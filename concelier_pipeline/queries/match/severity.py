"""How grave a flaw is for one package."""

from collections.abc import Iterable, Sequence

from concelier_pipeline.model.match_index import FlawOutline
from concelier_pipeline.model.severity import BANDS, highest_band
from concelier_pipeline.queries.match.report import MatchSeverity
from concelier_pipeline.queries.match.verdicts import Judged


def severities_of(judged: Sequence[Judged], outlines: Iterable[FlawOutline]) -> list[MatchSeverity]:
    """Each record's rating: that of this very package where it gives one, or else that of the whole flaw."""
    bands: dict[tuple[str, str], str | None] = {}
    for outline in outlines:
        for source, advisory_id, whole in outline.ratings:
            bands.setdefault((source, advisory_id), whole)
    own_words = {}
    for candidate, speaker, judgement in judged:
        record = speaker.record.source, speaker.record.advisory_id
        if judgement.severities:
            bands[record] = highest_band(judgement.severities)
        if speaker.of_database and candidate.package.startswith(("pkg:deb/", "pkg:apk/", "pkg:rpm/")):
            words = [one for one in judgement.severities if one.system == "label"] or speaker.record.own_ratings
            if judgement.verdict != "unaffected" and (band := highest_band(words)):
                own_words[record] = band, speaker.record.is_erratum
    # An erratum is rated for the worst of its flaws, so the distribution's word on this flaw comes first.
    only_errata = all(erratum for _, erratum in own_words.values())
    deciding = {record: band for record, (band, erratum) in own_words.items() if only_errata or not erratum}
    return [MatchSeverity(*record, band, record in deciding) for record, band in (bands | deciding).items() if band]


def band_of(severities: Sequence[MatchSeverity]) -> str | None:
    deciding = [one for one in severities if one.decides] or severities
    return max([one.band for one in deciding], key=BANDS.index, default=None)
