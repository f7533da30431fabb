import json
import zipfile

import pytest

from concelier_pipeline.formats.sbom import read_sbom
from concelier_pipeline_tests.support.paths import shared

RPM = "pkg:rpm/almalinux/python3-heron@1.26.5-6.el9?distro=almalinux-9.4"
HERON = "pkg:pypi/heron@1.26.5"
IN_SYSTEM = "/usr/lib/python3.9/site-packages/heron-1.26.5.dist-info/METADATA"
IN_VENV = "/opt/app/lib/python3.9/site-packages/heron-1.26.5.dist-info/METADATA"
NPM_RPM, NPM, TAR = "pkg:rpm/redhat/npm@10.7.0-1.el9?epoch=1", "pkg:npm/npm@10.7.0", "pkg:npm/tar@6.2.0"
NPM_PATH, TAR_PATH = "/usr/lib/node_modules/npm/package.json", "/usr/lib/node_modules/npm/node_modules/tar/package.json"


def owners(document):
    sbom = read_sbom(json.dumps(document).encode(), "bom.json")
    return {owned.purl: [owner.purl for owner in owned.owners] for owned in sbom.components if owned.owners}


def cyclonedx(*packages, **fields):
    """Each package is a purl, followed by the paths at which it was found."""
    components = [
        {
            "bom-ref": str(number),
            "purl": purl,
            "properties": [{"name": f"syft:location:{n}:path", "value": path} for n, path in enumerate(paths)],
        }
        for number, (purl, *paths) in enumerate(packages)
    ]
    return {"bomFormat": "CycloneDX", "components": components} | fields


def spdx(*packages, relationships=()):
    listed = [
        {
            "SPDXID": str(number),
            "externalRefs": [{"referenceType": "purl", "referenceLocator": purl}],
            "sourceInfo": f"acquired package info from installed package manifest file: {', '.join(paths)}",
        }
        for number, (purl, *paths) in enumerate(packages)
    ]
    return {"spdxVersion": "SPDX-2.3", "packages": listed, "relationships": list(relationships)}


def related(first, second, kind="OTHER", comment="ownership-by-file-overlap: the first has the second's files"):
    return {"spdxElementId": first, "relatedSpdxElement": second, "relationshipType": kind, "comment": comment}


@pytest.mark.parametrize("sbom_of", [cyclonedx, spdx])
@pytest.mark.parametrize(
    ("owner", "purl", "path"),
    [
        (RPM, HERON, IN_SYSTEM),
        ("pkg:apk/alpine/py3-heron@1.26.5-r1", HERON, IN_SYSTEM),
        (
            "pkg:deb/debian/python3-yaml@1:6.0%2Bdfsg-3",
            "pkg:pypi/PyYAML@6.0",
            "/usr/lib/python3/dist-packages/PyYAML-6.0.egg-info/PKG-INFO",
        ),
        (
            "pkg:deb/debian/python3-pil@9.4.0-1?upstream=pillow",
            "pkg:pypi/Pillow@9.4.0",
            "/usr/lib/python3/dist-packages/Pillow-9.4.0.egg-info",
        ),
        ("pkg:deb/debian/node-tar@6.2.0%2B~cs7.0.8-1", TAR, "/usr/share/nodejs/tar/package.json"),
        ("pkg:rpm/redhat/rubygem-rexml@3.2.5-1.el9", "pkg:gem/rexml@3.2.5", "/usr/share/gems/specifications/r.gemspec"),
        ("pkg:deb/debian/libquill-java@2.1-3", "pkg:maven/org.quill/quill@2.1", "/usr/share/java/quill.jar"),
    ],
)
def test_a_package_in_the_distributions_folder_is_owned(sbom_of, owner, purl, path):
    assert owners(sbom_of([owner], [purl, path])) == {purl: [owner]}


@pytest.mark.parametrize("sbom_of", [cyclonedx, spdx])
@pytest.mark.parametrize(
    "packages",
    [
        [[RPM], [HERON]],
        [[RPM], [HERON, IN_VENV]],
        [[RPM], [HERON, IN_SYSTEM.replace("/usr", "/usr/local")]],
        [[RPM], [HERON, IN_SYSTEM, IN_VENV]],
        [[RPM], [HERON, IN_SYSTEM], [HERON, IN_VENV]],
        [[RPM], [HERON, IN_SYSTEM], [HERON, IN_SYSTEM.replace("3.9", "3.12")]],
        [[RPM], [HERON, IN_SYSTEM.replace("site-packages", "site-packages/pip/_vendor")]],
        [[RPM], [HERON, IN_SYSTEM.replace("3.9", "2.7")]],
        [[RPM], ["pkg:pypi/heron@1.26", IN_SYSTEM]],
        [[RPM], ["pkg:pypi/egret@1.26.5", IN_SYSTEM]],
        [[RPM.replace("python3", "python3.11")], [HERON, IN_SYSTEM]],
        [["pkg:apk/alpine/heron@1.26.5-r0"], [HERON, IN_SYSTEM]],
        [[NPM_RPM], ["pkg:npm/npm@10.9.0", NPM_PATH], [TAR, TAR_PATH]],
    ],
)
def test_a_package_that_may_have_been_installed_beside_it_is_not_owned(sbom_of, packages):
    assert owners(sbom_of(*packages)) == {}


def test_what_an_owned_npm_package_bundles_is_owned_too():
    assert owners(cyclonedx([NPM_RPM], [NPM, NPM_PATH], [TAR, TAR_PATH])) == {NPM: [NPM_RPM], TAR: [NPM_RPM]}


def test_each_interpreters_copy_has_its_own_owner():
    newer = RPM.replace("python3", "python3.11")
    document = cyclonedx([RPM], [newer], [HERON, IN_SYSTEM], [HERON, IN_SYSTEM.replace("3.9", "3.11")])
    assert owners(document) == {HERON: [RPM, newer]}


@pytest.mark.parametrize(
    ("relationship", "is_owned"),
    [
        (related("0", "1"), True),
        (related("0", "1", "CONTAINS", None), True),
        (related("1", "0", "CONTAINED_BY", None), True),
        (related("1", "0"), False),
        (related("0", "1", "DEPENDS_ON", None), False),
        (related("1", "0", "DEPENDENCY_OF", None), False),
        (related("0", "1", comment="evident-by: a file shows it"), False),
    ],
)
def test_only_a_relationship_of_ownership_counts(relationship, is_owned):
    assert owners(spdx([RPM], [HERON], relationships=[relationship])) == ({HERON: [RPM]} if is_owned else {})


def test_cyclonedx_states_ownership_by_nesting_and_not_by_dependency():
    assert owners(cyclonedx([RPM], [HERON], dependencies=[{"ref": "0", "dependsOn": ["1"]}])) == {}
    nested = {"bomFormat": "CycloneDX", "components": [{"purl": RPM, "components": [{"purl": HERON}]}]}
    assert owners(nested) == {HERON: [RPM]}
    nested["components"].append({"purl": HERON})
    assert owners(nested) == {}


def test_an_sbom_that_states_ownership_is_not_second_guessed_by_path():
    document = spdx([NPM_RPM], [NPM], [RPM], [HERON, IN_SYSTEM], relationships=[related("0", "1")])
    assert owners(document) == {NPM: [NPM_RPM]}


def test_a_package_whose_files_were_replaced_owns_nothing():
    relationships = [related("0", "1"), related("0", "2")]
    assert len(owners(spdx([NPM_RPM], [NPM], [TAR], relationships=relationships))) == 2
    assert owners(spdx([NPM_RPM], ["pkg:npm/npm@9.0.0"], [TAR], relationships=relationships)) == {}


def test_a_real_image():
    found = owners(json.loads(zipfile.ZipFile(shared("corpus/other/sboms.zip")).read("rhel-9.4.syft.cdx.json")))
    assert "/python3-idna@2.10-7.el9_4.1" in found["pkg:pypi/idna@2.10"][0]
    assert "pkg:pypi/idna@3.4" not in found
