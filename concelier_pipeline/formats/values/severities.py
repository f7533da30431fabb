"""Reads CVSS scores and severity words, for every format."""

from concelier_pipeline.formats.values.fields import Fields, Json, quoted
from concelier_pipeline.formats.values.vectors import parse_vector
from concelier_pipeline.model.observation import Severity, System
from concelier_pipeline.model.severity import band_of_score, band_of_word


def severities_from_word(word: object, scorer: str = "", role: str = "") -> list[Severity]:
    """Reads a severity word from a free-form field. Any other value gives an empty list, and no warning."""
    if isinstance(word, str) and band_of_word(word):
        return [Severity("label", label=word.strip(), scorer=scorer, role=role)]
    return []


def severities_from_cvss(
    fields: Fields,
    system: System,
    vector: str | None,
    stated: object = None,
    label: str | None = None,
    scorer: str = "",
    role: str = "",
) -> list[Severity]:
    """Returns a list of one CVSS severity, or an empty list if no part of the severity is usable.

    If the vector shows its own CVSS version, that version overrides `system`.
    """
    score = fields.number("score", stated, 10)
    if label is not None and not band_of_word(label):
        fields.drop("severity", label, "a severity word")
        label = None
    parsed = parse_vector(vector) if vector else None
    if parsed is None:
        if vector:
            fields.warn(f"severity: {quoted(vector)} is no valid CVSS vector")
        elif score is None:
            return severities_from_word(label, scorer, role)
        return [Severity(system, score, vector, None, label, scorer, role)]
    if parsed.repaired:
        fields.warn(f"severity: repaired the CVSS vector {quoted(vector)}")
    if score is None:
        score = parsed.base_score
    elif score != parsed.base_score and score in parsed.adjusted_scores:
        fields.warn(f"severity: the stated {score} includes non-base metrics; the base score is {parsed.base_score}")
        score = parsed.base_score
        # The severity word was chosen for the adjusted score too, so it is dropped unless it fits the base score.
        if label and band_of_word(label) != band_of_score(score):
            label = None
    elif score != parsed.base_score:
        fields.warn(f"severity: the stated score is {score}, but its vector gives {parsed.base_score}")
    adjusted = next((candidate for candidate in parsed.adjusted_scores if candidate != parsed.base_score), None)
    return [Severity(parsed.system, score, vector, parsed.base_metrics, label, scorer, role, adjusted_score=adjusted)]


def from_cvss_object(fields: Fields, system: System, cvss: Json, scorer: str = "", role: str = "") -> list[Severity]:
    """Reads FIRST's JSON form of a score, which CVE 5, NVD and CSAF all embed."""
    vector, label = fields.text(cvss, "vectorString"), fields.text(cvss, "baseSeverity")
    return severities_from_cvss(fields, system, vector, cvss.get("baseScore"), label, scorer, role)
