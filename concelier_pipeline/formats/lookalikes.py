"""What a file seems to be when it holds no advisory, so that the message can say what to do."""

import re

from concelier_pipeline.formats.fields import Json, quoted
from concelier_pipeline.model.reading import Skip

NO_ADVISORY = "not an advisory in any known format"

PROJECT_FILE = Skip("it is a README, a licence or the like", harmless=True)
EMPTY_LIST = Skip("it is an empty list", harmless=True)
# An empty JSON Lines file is valid, but a failed download or a full disk also leaves one.
NO_LINES = Skip("it has no lines", harmless=True, doubtful=True)
GO_INDEX = Skip("it is the Go database's index, which lists ids only; the records are in the folder `ID`")
LIST_OF_IDS = Skip("it lists only ids and dates, as an index or a reply of OSV's querybatch does", doubtful=True)

_GITHUB = "it seems to come from GitHub's API, whose shape is not read; use GitHub's OSV files, or --feed osv"
_SCANNER = "it seems to be a scanner's report ({}), which holds findings and not advisories"
_SBOM = Skip("it seems to be an SBOM; `concelier match --sbom` checks those")

# The first whose keys are all there.
_BY_KEYS: tuple[tuple[set[str], Skip], ...] = (
    ({"ghsa_id"}, Skip(_GITHUB, doubtful=True)),
    ({"ghsaId"}, Skip(_GITHUB, doubtful=True)),
    ({"security_advisory"}, Skip(_GITHUB, doubtful=True)),
    ({"SchemaVersion", "ArtifactName"}, Skip(_SCANNER.format("Trivy"))),
    ({"SchemaVersion", "Results"}, Skip(_SCANNER.format("Trivy"))),
    ({"matches"}, Skip(_SCANNER.format("Grype"))),
    ({"dependencies", "fixes"}, Skip(_SCANNER.format("pip-audit"))),
    ({"auditReportVersion"}, Skip(_SCANNER.format("npm audit"))),
    ({"reportSchema"}, Skip(_SCANNER.format("Dependency-Check"))),
    ({"runs", "version"}, Skip(_SCANNER.format("SARIF"))),
    ({"vulnerabilities", "packageManager"}, Skip(_SCANNER.format("Snyk"))),
    ({"bomFormat"}, _SBOM),
    ({"spdxVersion"}, _SBOM),
    ({"statements", "@context"}, Skip("it seems to be an OpenVEX document, which is not read")),
)
_ERROR_KEYS = ("message", "Message", "error", "errors", "errorMessage", "error_description", "detail")
# An error reply has a few keys. More, and `message` is just one field of something else.
_MOST_ERROR_KEYS = 8
_MARKUP = re.compile(rb"\s*<(?:(!doctype html|html|head|body)|[?a-z])", re.IGNORECASE)


def describe(value: object) -> Skip:
    """For decoded JSON in which no reader found an advisory."""
    if not isinstance(value, dict):
        return Skip(NO_ADVISORY)
    # OSV's API answers so when it has found nothing.
    if not value:
        return Skip("it is an empty object", harmless=True)
    for keys, skip in _BY_KEYS:
        if keys <= value.keys():
            return skip
    return _osv_results(value) or _error_reply(value) or Skip(f"{NO_ADVISORY}; its keys are {_first_keys(value)}")


def describe_markup(data: bytes) -> str | None:
    if not (tag := _MARKUP.match(data)):
        return None
    return "it seems to be a web page, perhaps a server's error" if tag[1] else "it seems to be XML, which is not read"


def _osv_results(value: Json) -> Skip | None:
    results = value.get("results")
    if not isinstance(results, list):
        return None
    keys = {key for result in results if isinstance(result, dict) for key in result}
    if "packages" in keys or "experimental_config" in value:
        return Skip(_SCANNER.format("OSV-Scanner"))
    return LIST_OF_IDS if "vulns" in keys else None


def _error_reply(value: Json) -> Skip | None:
    errors = [value[key] for key in _ERROR_KEYS if value.get(key)]
    if not errors or len(value) > _MOST_ERROR_KEYS:
        return None
    words = f": {quoted(errors[0])}" if isinstance(errors[0], str) else ""
    return Skip(f"it seems to be a saved API error{words}", doubtful=True)


def _first_keys(value: Json) -> str:
    return ", ".join(map(quoted, sorted(value)[:5])) + " and more" * (len(value) > 5)
