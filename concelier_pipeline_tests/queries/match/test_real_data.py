"""Real SBOMs against the distributions' real advisories."""

import json
import random
import re
import zipfile
from collections import defaultdict
from urllib.parse import quote

import pytest

from concelier_pipeline.packages.identity.purls import split_purl
from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.generators import (
    LISTING_SOURCES,
    NAMING_SOURCES,
    Installed,
    InventedImage,
    cdxgen,
)
from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.pipeline import Pipeline

ERRATA = {"almalinux": "corpus/full/almalinux.zip", "redhat": "corpus/wider/redhat-osv.zip"}


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    archives = [*ERRATA.values(), *(f"corpus/wider/{name}.zip" for name in ("alpine", "debian", "ubuntu"))]
    tenant = Pipeline(Settings(tmp_path_factory.mktemp("distributions")))
    tenant.run(*map(shared, archives))
    return tenant


def sbom(name):
    with zipfile.ZipFile(shared("corpus/other/sboms.zip")) as archive:
        return json.loads(archive.read(f"{name}.json"))


def test_three_generators_give_one_alpine_image_the_same_33_cves(distributions):
    names = ("alpine-3.17.grype.cdx", "alpine-3.17.trivy.cdx", "alpine-3.17.osv-scanner.spdx")
    first, *others = ({one.advisory_id for one in report(distributions, sbom=sbom(name)).findings} for name in names)
    assert (len(first), others) == (33, [first, first])


def image_of(document):
    """From an SBOM that Syft wrote."""
    [system] = [one for one in document["components"] if one["type"] == "operating-system"]
    packages = []
    for parts in (split_purl(one["purl"]) for one in document["components"] if one.get("purl")):
        name, given = parts.path.rpartition("/")[2], parts.qualifiers
        version = f"{given['epoch']}:{parts.version}" if "epoch" in given else parts.version
        source, _, source_version = given.get("upstream", name).partition("@")
        if source.endswith(".src.rpm"):
            source, source_version = re.fullmatch(r"(.+)-([^-]+-[^-]+)\.src\.rpm", source).groups()
        if parts.type in ("deb", "apk", "rpm"):
            packages.append(Installed(parts.type, name, version, source, source_version or version))
    components = [one for one in document["components"] if re.match("pkg:(deb|apk|rpm)/", one.get("purl", ""))]
    return InventedImage(system["name"], system["version"], packages), document | {"components": components}


def test_an_sbom_respelled_as_another_generator_would_gives_the_same_findings(distributions):
    def findings(document):
        found = report(distributions, sbom=document).findings
        return {(split_purl(one.purl).path.rpartition("/")[2], one.advisory_id, one.verdict, one.band) for one in found}

    for name in ("alpine-3.17.grype", "debian-11.syft", "debian-11-plone.syft", "rhel-9.4.syft", "ubuntu-22.04.syft"):
        image, original = image_of(sbom(f"{name}.cdx"))
        expected = findings(original)
        assert expected, name
        for generator in NAMING_SOURCES:
            assert findings(generator(image)) == expected, (name, generator.__name__)
        for generator in LISTING_SOURCES:
            # cdxgen does not say which binaries come from the source package `linux`, so its flaws stay.
            listed = (one for one in findings(generator(image)) if (generator, one[0]) != (cdxgen, "linux"))
            flaws = {one[1] for one in listed if one[2] == "affected"}
            assert flaws == {one[1] for one in expected if one[2] == "affected"}, (name, generator.__name__)


def line_of(record, entry):
    """What tells an erratum's twin for another stream from a second fix in the same one."""
    fix = entry["ranges"][0]["events"][-1]["fixed"]
    minor = re.search(r"el\d+_\d+", fix)
    ecosystem = entry["package"]["ecosystem"].partition("::")[0]
    return ecosystem, ".module" in fix, *re.findall(r"\w:(\w[\w.]*)", record["summary"])[:1], minor and minor[0]


@pytest.mark.parametrize("distribution", ERRATA)
def test_no_fix_is_called_affected_by_its_erratum_or_by_a_twin_for_another_stream(distributions, distribution):
    with zipfile.ZipFile(shared(ERRATA[distribution])) as archive:
        records = {one["id"]: one for one in (json.loads(archive.read(name)) for name in archive.namelist())}
    seeded_random, fixed_by = random.Random(1), defaultdict(list)
    for record in records.values():
        # The kernel's hundreds of errata would take most of the time.
        entries = [one for one in record["affected"] if "kernel" not in record["summary"]]
        for one in seeded_random.sample(entries, min(len(entries), 2)):
            fix = one["ranges"][0]["events"][-1]["fixed"]
            purl = f"pkg:rpm/{distribution}/{quote(one['package']['name'])}@{quote(fix if ':' in fix else f'0:{fix}')}"
            fixed_by[purl].append((record, one))
    accusations = {
        (one.purl, claim.advisory_id)
        for one in report(distributions, *fixed_by).findings
        for claim in one.claims
        if claim.verdict == "affected"
    }
    assert len(accusations) > 1000
    for purl, name in accusations:
        for record, fix in fixed_by[purl]:
            accuser = records.get(name, {})
            assert accuser is not record, (purl, name)
            if record.get("related") and set(record["related"]) == set(accuser.get("related") or ()):
                lines = {
                    line_of(accuser, one)
                    for one in accuser["affected"]
                    if one["package"]["name"] == fix["package"]["name"]
                }
                assert line_of(record, fix) in lines, (purl, record["id"], name)
