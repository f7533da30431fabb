import json

import pytest

from concelier_pipeline.formats import sbom
from concelier_pipeline.formats.files import wrappers
from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline.model.errors import UsageError

A, B = "pkg:npm/a@1.0.0", "pkg:npm/b@2.0.0"


def cyclonedx(*components, **fields):
    return {"bomFormat": "CycloneDX", "specVersion": "1.6", "components": list(components), **fields}


def read(document):
    """The purls, and the name and reason of each component that has no usable one."""
    found = read_sbom(document if isinstance(document, bytes) else json.dumps(document).encode(), "bom.json")
    return tuple(one.purl for one in found.components), tuple(one[:2] for one in found.unusable)


def spdx_package(purl, kind="purl"):
    references = [
        {"referenceCategory": "SECURITY", "referenceType": "cpe23Type", "referenceLocator": "cpe:2.3:a:x:y"},
        {"referenceCategory": "PACKAGE-MANAGER", "referenceType": kind, "referenceLocator": purl},
    ]
    return {"name": "x", "versionInfo": "NOASSERTION", "externalRefs": references}


CYCLONEDX = cyclonedx(
    {"name": "c", "version": "3", "components": [{"purl": A, "components": [{"purl": B}]}]}, {"purl": A}
)
SPDX_2 = {
    "spdxVersion": "SPDX-2.3",
    "packages": [
        spdx_package(A),
        spdx_package(B, "http://spdx.org/rdf/references/purl"),
        {"name": "c", "versionInfo": "3"},
    ],
}
SPDX_3 = {
    "@graph": [
        {"type": "Tool", "name": "maker"},
        {"type": "software_Package", "software_packageUrl": A},
        {"type": "software_Package", "externalIdentifier": [{"externalIdentifierType": "packageUrl", "identifier": B}]},
        {"type": "software_Package", "name": "c", "software_packageVersion": "3"},
    ]
}


@pytest.mark.parametrize("document", [CYCLONEDX, SPDX_2, SPDX_3, {"sbom": SPDX_2}, {"predicate": CYCLONEDX}])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_format_gives_the_same_components(document, encoding):
    saved = json.dumps(document, indent=2).replace("\n", "\r\n").encode(encoding)
    assert read(saved) == ((A, B), (("c 3", "it has no purl"),))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_cyclonedx_as_xml_gives_what_it_gives_as_json(encoding):
    document = f"""<?xml version="1.0" encoding="UTF-8"?>
    <bom xmlns="http://cyclonedx.org/schema/bom/1.4">
      <metadata><tools><components><component><purl>pkg:npm/the-tool@1</purl></component></components></tools></metadata>
      <components>
        <component type="library"><name>c</name><version>3</version><components>
          <component><purl> {A} </purl><components><component><purl>{B}</purl></component></components></component>
        </components></component>
      </components>
    </bom>"""
    assert read(document.encode(encoding)) == read(CYCLONEDX)


def test_the_subject_is_checked_where_it_has_a_purl():
    inside = {"name": "app", "components": [{"purl": B}]}
    assert read(cyclonedx(metadata={"component": inside})) == ((B,), ())
    assert read(cyclonedx(metadata={"component": inside | {"purl": A}})) == ((A, B), ())


@pytest.mark.parametrize(
    ("purl", "version", "expected"),
    [
        ("pkg:npm/@scope/a?x=1#y", "1.0.0+b", "pkg:npm/@scope/a@1.0.0%2Bb?x=1#y"),
        (A, "9.0.0", A),
        ("pkg:npm/a", "UNKNOWN", "pkg:npm/a"),
        ("pkg:npm/a", 1.10, "pkg:npm/a"),
    ],
)
def test_a_component_s_version_completes_its_purl(purl, version, expected):
    assert read(cyclonedx({"purl": purl, "version": version}))[0] == (expected,)


def test_a_bad_purl_costs_only_its_component():
    purls, unusable = read(cyclonedx({"name": "odd", "purl": "pkg:maven/odd@1"}, {"purl": A}, {"purl": None}))
    assert purls == (A,)
    assert [name for name, _ in unusable] == ["odd", "component 3"]
    assert "needs the group" in unusable[0][1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "it is empty"),
        (b"<?xml version='1.0'?><bom/>", "no CycloneDX document"),
        (b'<!DOCTYPE bom [<!ENTITY a "b">]><bom>&a;</bom>', "without a DTD"),
        (b"<bom><components>", "not valid XML"),
        (b"requests==2.31.0", "syft scan PATH"),
        (b"SPDXVersion: SPDX-2.3", "tag-value"),
        (json.dumps(CYCLONEDX).encode()[:-9], "not valid JSON"),
        (b'{"name": "caf\xe9"}', "not valid UTF-8"),
        (b'{"name": "app", "packages": {"": {}}}', "no `bomFormat`.*syft scan PATH"),
        ([CYCLONEDX], "not a CycloneDX or SPDX document"),
        (cyclonedx({"purl": 7}), r"components\[0\].purl"),
        (cyclonedx(), "no components"),
        (b'{"components":[' * 5000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(content, cause):
    with pytest.raises(UsageError, match=f"^bom.json: .*{cause}"):
        read(content)


@pytest.mark.parametrize(("limit", "enough"), [("MAX_SBOM_BYTES", 1000), ("MAX_VALUES", 20), ("MAX_COMPONENTS", 4)])
def test_limits(monkeypatch, limit, enough):
    module = wrappers if limit == "MAX_VALUES" else sbom
    monkeypatch.setattr(module, limit, enough)
    assert read(CYCLONEDX)[0]
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(UsageError, match="which is the limit"):
        read(CYCLONEDX)
