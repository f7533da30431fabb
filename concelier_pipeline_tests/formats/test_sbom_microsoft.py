"""SBOMs as Microsoft's sbom-tool writes them, and the relationships of SPDX 3."""

import json

import pytest

from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline_tests.support.vex import SHOP, WIDGET


def read(*graph):
    return read_sbom(json.dumps({"@graph": graph}).encode(), "manifest.spdx.json")


def package(name, purl, version=None):
    listed = {"type": "software_Package", "spdxId": name, "name": name, "software_packageVersion": version}
    identifier = {"type": "ExternalIdentifier", "spdxId": f"id-{name}", "externalIdentifierType": "purl"}
    return listed | {"externalIdentifier": [f"id-{name}"]}, identifier | {"identifier": purl}


def relationship(origin, kind, target):
    return {"type": "Relationship", "from": origin, "relationshipType": kind, "to": [target]}


@pytest.mark.parametrize(("describes", "depends_on"), [("DESCRIBES", "DEPENDS_ON"), ("describes", "dependsOn")])
def test_identifiers_and_relationships_that_are_elements_of_their_own(describes, depends_on):
    links = relationship("document", describes, "shop"), relationship("shop", depends_on, "widget")
    sbom = read(*package("shop", SHOP), *package("widget", WIDGET), {"type": "software_File", "name": "a"}, *links)
    assert ([component.purl for component in sbom.components], sbom.unusable) == ([SHOP, WIDGET], ())
    assert ([entry.name for entry in sbom.structure.subjects], sbom.structure.links) == (
        ["shop"],
        (("shop", "widget"),),
    )


def test_the_root_element_is_what_the_sbom_describes():
    sbom = read(*package("shop", SHOP), {"type": "software_Sbom", "rootElement": ["shop"]})
    assert [entry.name for entry in sbom.structure.subjects] == ["shop"]


def test_a_package_whose_identifier_is_missing_refuses_the_sbom():
    with pytest.raises(UsageError, match="id-widget"):
        read(*package("shop", SHOP), package("widget", WIDGET)[0])


@pytest.mark.parametrize("checksum", ["h1:Zm9v/YmFy+=", "h1%3AZm9v%2FYmFy%2B%3D"])
def test_a_go_checksum_gives_way_to_the_version(checksum):
    sbom = read(*package("net", f"pkg:golang/example.org/net@{checksum}", "v0.38.0"))
    assert [component.purl for component in sbom.components] == ["pkg:golang/example.org/net@v0.38.0"]
