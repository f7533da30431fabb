import json

import pytest

from concelier_pipeline.formats.sbom import read_sbom

SNIPE, ANY_VENDOR = "cpe:2.3:a:quill:snipetls:3.0.11", "cpe:2.3:*:*:snipetls:3.0.11"
DEB = {"name": "heron", "version": "1-1", "purl": "pkg:deb/debian/heron@1-1"}


def read(*components):
    return read_sbom(json.dumps({"bomFormat": "CycloneDX", "components": components}).encode(), "bom.json")


def keys(component):
    return component and [cpe.key for cpe in component.cpes]


@pytest.mark.parametrize(
    ("purl", "cpe", "expected"),
    [
        ("pkg:conan/snipetls@3.0.11", SNIPE, ["a:quill:snipetls"]),
        ("pkg:yocto/core/snipetls@3.0.11", ANY_VENDOR, ["a:*:snipetls", "o:*:snipetls", "h:*:snipetls"]),
        ("pkg:conan/snipetls@3.0.11", None, None),
        ("pkg:deb/debian/snipetls@3.0.11-1", SNIPE, None),
        ("pkg:npm/snipetls@3.0.11", SNIPE, None),
    ],
)
def test_the_cpes_beside_a_purl_are_kept(purl, cpe, expected):
    sbom = read({"purl": purl, "cpe": cpe})
    assert [(product.package.purl, keys(product)) for product in sbom.by_cpe] == (
        [(purl, expected)] if expected else []
    )
    assert [component.purl for component in sbom.purl_components] == [purl]


@pytest.mark.parametrize("purl", [None, "pkg:generic/snipetls@3.0.11"])
def test_a_component_with_any_vendor_has_to_be_checked(purl):
    [component] = read({"name": "snipetls", "purl": purl, "cpe": ANY_VENDOR}).by_cpe
    assert component.is_package


def test_a_named_vendor_comes_before_any_vendor():
    sbom = read({"cpe": ANY_VENDOR, "properties": [{"name": "syft:cpe23", "value": SNIPE}]})
    assert keys(sbom.by_cpe[0]) == ["a:quill:snipetls"]


def test_a_system_is_matched_by_cpe_unless_the_packages_are_its_own():
    system = {"type": "operating-system", "name": "TernOS", "version": "10", "cpe": "cpe:2.3:o:quill:ternos:10"}
    sbom = read(system, DEB)
    assert [(keys(component), component.is_package) for component in sbom.by_cpe] == [(["o:quill:ternos"], True)]
    assert sbom.components[0].hints == ()
    assert read(system, DEB | {"purl": "pkg:deb/ternos/heron@1-1"}).by_cpe == ()
