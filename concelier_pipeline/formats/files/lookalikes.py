"""Guesses what a file is when it holds no advisory, so that the message can tell the user what to do."""

import re

from concelier_pipeline.formats.values.fields import Json, quoted
from concelier_pipeline.model.problems import InputProblem, doubtful, harmless, skipped

NO_ADVISORY = "not an advisory in any known format"

PROJECT_FILE = harmless("it is a README, a licence or the like")
EMPTY_LIST = harmless("it is an empty list")
# An empty JSON Lines file is valid, but a failed download or a full disk also leaves an empty file.
NO_LINES = InputProblem("harmless", "it has no lines", blocks_removals=True)
GO_INDEX = skipped("it is the Go database's index, which lists ids only; the records are in the folder `ID`")
LIST_OF_IDS = doubtful("it lists only ids and dates, as an index or a reply of OSV's querybatch does")

_GITHUB = "it seems to come from GitHub's API, whose shape is not read; use GitHub's OSV files, or --feed osv"
_SCANNER = "it seems to be a scanner's report ({}), which holds findings and not advisories"
_SBOM = skipped("it seems to be an SBOM; `concelier match --sbom` checks those")

# An object gets the problem of the first row whose keys are all in the object.
_BY_KEYS: tuple[tuple[set[str], InputProblem], ...] = (
    ({"ghsa_id"}, doubtful(_GITHUB)),
    ({"ghsaId"}, doubtful(_GITHUB)),
    ({"security_advisory"}, doubtful(_GITHUB)),
    ({"SchemaVersion", "ArtifactName"}, skipped(_SCANNER.format("Trivy"))),
    ({"SchemaVersion", "Results"}, skipped(_SCANNER.format("Trivy"))),
    ({"matches"}, skipped(_SCANNER.format("Grype"))),
    ({"dependencies", "fixes"}, skipped(_SCANNER.format("pip-audit"))),
    ({"auditReportVersion"}, skipped(_SCANNER.format("npm audit"))),
    ({"reportSchema"}, skipped(_SCANNER.format("Dependency-Check"))),
    ({"runs", "version"}, skipped(_SCANNER.format("SARIF"))),
    ({"vulnerabilities", "packageManager"}, skipped(_SCANNER.format("Snyk"))),
    ({"bomFormat"}, _SBOM),
    ({"spdxVersion"}, _SBOM),
    ({"statements", "@context"}, skipped("it seems to be an OpenVEX document, which `concelier match --vex` takes")),
)
_ERROR_KEYS = ("message", "Message", "error", "errors", "errorMessage", "error_description", "detail")
# An error reply has only a few keys. In an object with more keys, `message` is just a field of something else.
_MOST_ERROR_KEYS = 8
_MARKUP = re.compile(rb"\s*<(?:(!doctype html|html|head|body)|[?a-z])", re.IGNORECASE)


def describe(value: object) -> InputProblem:
    """Returns the problem to report for decoded JSON in which no reader found an advisory."""
    if not isinstance(value, dict):
        return skipped(NO_ADVISORY)
    # OSV's API answers with an empty object when it has found nothing.
    if not value:
        return harmless("it is an empty object")
    for keys, skip in _BY_KEYS:
        if keys <= value.keys():
            return skip
    return _osv_results(value) or _error_reply(value) or skipped(f"{NO_ADVISORY}; its keys are {_first_keys(value)}")


def describe_markup(data: bytes) -> str | None:
    if not (tag := _MARKUP.match(data)):
        return None
    return "it seems to be a web page, perhaps a server's error" if tag[1] else "it seems to be XML, which is not read"


def _osv_results(value: Json) -> InputProblem | None:
    results = value.get("results")
    if not isinstance(results, list):
        return None
    keys = {key for result in results if isinstance(result, dict) for key in result}
    if "packages" in keys or "experimental_config" in value:
        return skipped(_SCANNER.format("OSV-Scanner"))
    return LIST_OF_IDS if "vulns" in keys else None


def _error_reply(value: Json) -> InputProblem | None:
    errors = [value[key] for key in _ERROR_KEYS if value.get(key)]
    if not errors or len(value) > _MOST_ERROR_KEYS:
        return None
    words = f": {quoted(errors[0])}" if isinstance(errors[0], str) else ""
    return doubtful(f"it seems to be a saved API error{words}")


def _first_keys(value: Json) -> str:
    return ", ".join(map(quoted, sorted(value)[:5])) + " and more" * (len(value) > 5)
