"""Finds the ids and the packages in bytes that no reader could read.

The bytes may be cut short or broken anywhere, so they are searched as text and not parsed.
"""

import re
from collections.abc import Iterator
from itertools import islice

from concelier_pipeline.formats.files.names import JSON_LINES_SUFFIXES, YAML_SUFFIXES, plain_name
from concelier_pipeline.model import tags
from concelier_pipeline.model.canonical import decode_text
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.model.origins import base_name
from concelier_pipeline.model.problems import Clues, InputProblem
from concelier_pipeline.packages.identity.cpes import index_keys
from concelier_pipeline.packages.identity.package import Package, identify, identify_collection, search_keys

# Input that is larger or names more packages than these limits is assumed to concern all of its feed's ecosystems.
_MOST_BYTES, _MOST_PACKAGES = 16 << 20, 1000
_MOST_REGISTRIES = 10

# Matches the start of a list of records: a bare list, NVD's page, KEV's catalogue, or a service's reply.
_LIST = re.compile(r'\A\s*\[|"(resultsPerPage|catalogVersion)"|"(vulns|cveRecords|value)"\s*:\s*\[')
# Matches YAML that holds several records: a list at the top level, or a second document.
_YAML_LIST = re.compile(r"\A(?:(?:---|#.*)?\r?\n)*-\s|^\w.*\n(?:[ #-].*\n|\r?\n)*?---", re.MULTILINE)
# Matches a string, which may be cut short, or a bracket outside strings.
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_OWN_ID = re.compile(r"""(?:"(?:id|cveId|advisoryId)"\s*:\s*"|^id:[ \t]*["']?)([\w.:-]{1,200})["'\s]""", re.MULTILINE)
# Matches OSV's `package`: up to its closing brace in JSON, or with the lines of its fields in YAML.
_PACKAGE = re.compile(r'"package"\s*:\s*\{[^{}]*|\bpackage:[ \t\r]*\n(?:[ \t]+(?:name|ecosystem|purl):.*\n)*')
_FIELD = re.compile(r"""\b(name|ecosystem|purl)"?\s*:[ \t]*(?:\s*"([^"\n]*)"|'([^'\n]*)'|([^"'\s][^\r\n]*)\r?\n)""")
_PURL = re.compile(r'"(pkg:[^"\s]+)"')
_CPE = re.compile(r'"(cpe:[^"\s]+)"')
_REGISTRY = re.compile(r'"collectionURL"\s*:\s*"([^"]+)"')
_NAME_IN_REGISTRY = re.compile(r'"packageName"\s*:\s*"([^"]+)"')


def clues_in(problem: InputProblem, ends_its_file: bool = False) -> Clues:
    """Returns the ids and packages that the unreadable input mentions.

    `ends_its_file` is true for the last line of a JSON Lines file. If that line is broken, the file may have lost
    further lines.
    """
    file, data = plain_name(problem.name), problem.data
    if len(data) > _MOST_BYTES:
        return Clues()
    text = decode_text(data, "replace").replace("\\/", "/")
    packages = list(islice(_packages(text), _MOST_PACKAGES + 1))
    cpes = index_keys(name.replace("\\\\", "\\") for name in _CPE.findall(text))
    if len(packages) + len(cpes) > _MOST_PACKAGES:
        return Clues()
    keys = search_keys(Affected(key=package.key) for package in packages if package)
    is_yaml = file.endswith(YAML_SUFFIXES)
    is_fragment = not is_yaml and '":' in text and not _starts_one_object(text)
    is_list = ends_its_file or file.endswith(JSON_LINES_SUFFIXES) or bool(_LIST.search(text))
    is_list = is_list or (is_yaml and bool(_YAML_LIST.search(text))) or (is_fragment and not problem.records)
    return Clues(
        ids=tuple(sorted({*problem.records, *_OWN_ID.findall(text)[:1], *_ids_in_name(file)})),
        tags=tuple(sorted({*map(tags.package, keys), *map(tags.cpe, cpes)})),
        is_one_record=not is_list and not any(record.endswith("*") for record in problem.records),
        names_its_packages=bool(keys or cpes) and all(packages) and not is_fragment,
    )


def _starts_one_object(text: str) -> bool:
    """Tells whether the text is one JSON object, or the beginning of one."""
    depth = 0
    for token in _JSON_TOKEN.finditer(text):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if depth <= 0:
            return text.lstrip().startswith("{") and not text[token.end() :].strip(" \t\r\n\0")
    return text.lstrip().startswith("{")


def _packages(text: str) -> Iterator[Package | None]:
    """Yields each package that the text names, and None for a package whose name or ecosystem is lost."""
    for found in _PACKAGE.finditer(text):
        fields = {field[0]: "".join(field[1:]).strip() for field in _FIELD.findall(found[0])}
        yield identify(fields.get("ecosystem"), fields.get("name"), fields.get("purl"))
    yield from (identify(None, None, purl) for purl in set(_PURL.findall(text)))
    for registry in sorted(set(_REGISTRY.findall(text)))[:_MOST_REGISTRIES]:
        yield from filter(None, (identify_collection(registry, name) for name in set(_NAME_IN_REGISTRY.findall(text))))


def _ids_in_name(file: str) -> list[str]:
    """Returns the ids that the file may be named after. CSAF writes `RHSA-2024:1` as `rhsa-2024_1.json`."""
    stem, dot, suffix = base_name(file).rpartition(".")
    return [stem, stem.replace("_", ":")] if dot + suffix in (".json", *YAML_SUFFIXES) else []
