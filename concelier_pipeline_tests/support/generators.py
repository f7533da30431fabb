"""One image's packages, written as each SBOM generator writes them."""

from typing import NamedTuple
from urllib.parse import quote, urlencode

CODENAMES = {"11": "bullseye", "12": "bookworm", "22.04": "jammy"}


class Installed(NamedTuple):
    kind: str
    name: str
    # With its epoch, if it has one.
    version: str
    source: str
    source_version: str
    module: str = ""

    @property
    def epoch(self):
        return self.version.rpartition(":")[0]

    @property
    def plain_version(self):
        return self.version.rpartition(":")[2]


class InventedImage(NamedTuple):
    system: str
    release: str
    packages: list[Installed]


def _purl(start, name, version, **qualifiers):
    given = urlencode({key: value for key, value in qualifiers.items() if value}, quote_via=quote)
    return f"pkg:{start}/{quote(name)}@{quote(version)}?{given}".rstrip("?")


def _cyclonedx(components, image=None):
    system = [{"type": "operating-system", "name": image.system, "version": image.release}] if image else []
    return {"bomFormat": "CycloneDX", "components": [*system, *components]}


def _spdx(packages, relationships=()):
    listed = [
        {"SPDXID": f"SPDXRef-{number}", "externalRefs": [{"referenceType": "purl", "referenceLocator": purl}], **more}
        for number, (purl, more) in enumerate(packages)
    ]
    return {"spdxVersion": "SPDX-2.3", "packages": listed, "relationships": list(relationships)}


def _properties(prefix, **values):
    return [{"name": prefix + name, "value": value} for name, value in values.items() if value]


def _source_rpm(one):
    return f"{one.source}-{one.source_version.rpartition(':')[2]}.src.rpm"


def _syft_purl(image, one, start=None):
    distro, start = f"{image.system}-{image.release}", start or f"{one.kind}/{image.system}"
    if one.kind == "rpm":
        return _purl(start, one.name, one.plain_version, distro=distro, epoch=one.epoch, upstream=_source_rpm(one))
    version = f"@{one.source_version}" if one.source_version != one.version else ""
    return _purl(
        start,
        one.name,
        one.version,
        distro=distro,
        upstream=one.source + version if one.source != one.name or version else "",
    )


def syft(image):
    components = (
        {
            "purl": _syft_purl(image, one),
            "properties": _properties("syft:", **{"package:type": one.kind, "metadata:modularityLabel": one.module}),
        }
        for one in image.packages
    )
    return _cyclonedx(components, image)


def old_syft(image):
    return _spdx((_syft_purl(image, one, "alpine" if one.kind == "apk" else None), {}) for one in image.packages)


def red_hat_rewritten(image):
    """Only `bom-ref` still has the release and the source."""
    return _cyclonedx(
        {"bom-ref": _syft_purl(image, one), "purl": _purl(f"{one.kind}/{image.system}", one.name, one.version)}
        for one in image.packages
    )


def _trivy_purl(image, one):
    system = {"rhel": "redhat", "almalinux": "alma"}.get(image.system, image.system)
    distro = image.release if one.kind == "apk" else f"{system}-{image.release}"
    return _purl(
        f"{one.kind}/{system}", one.name, one.plain_version, distro=distro, epoch=one.epoch, modularitylabel=one.module
    )


def trivy(image):
    def properties(one):
        epoch, _, version = one.source_version.rpartition(":")
        version, release = version.rsplit("-", 1) if one.kind != "apk" and "-" in version else (version, "")
        # For an RPM it repeats the binary's epoch.
        epoch = one.epoch if one.kind == "rpm" else epoch
        return _properties(
            "aquasecurity:trivy:", SrcName=one.source, SrcVersion=version, SrcRelease=release, SrcEpoch=epoch
        )

    return _cyclonedx(
        ({"purl": _trivy_purl(image, one), "properties": properties(one)} for one in image.packages), image
    )


def trivy_spdx(image):
    return _spdx(
        (_trivy_purl(image, one), {"sourceInfo": f"built package from: {one.source} {one.source_version}"})
        for one in image.packages
    )


def osv_scanner(image):
    def purl(one):
        start = f"{one.kind}/{image.system}"
        if one.kind == "rpm":
            distro = f"{image.system}-{image.release}"
            return _purl(start, one.name, one.plain_version, distro=distro, epoch=one.epoch, sourcerpm=_source_rpm(one))
        if one.kind == "apk":
            return _purl(start, one.name, one.version, distro=image.release, origin=one.source)
        distro = CODENAMES.get(image.release, image.release)
        return _purl(start, one.name, one.version, distro=distro, source=one.source, sourceversion=one.source_version)

    return _spdx((purl(one), {}) for one in image.packages)


def _with_sources(image):
    return [
        pair for one in image.packages for pair in ((one, one.name, one.version), (one, one.source, one.source_version))
    ]


def docker_scout(image):
    """Each source package is listed too, and its binaries are generated from it."""
    system = {"rhel": "redhatlinux"}.get(image.system, image.system)
    release = {"os_name": system, "os_version": image.release, "os_distro": CODENAMES.get(image.release)}
    packages = [
        (_purl(f"{one.kind}/{system}", name, version, **release), {}) for one, name, version in _with_sources(image)
    ]
    links = (
        {
            "spdxElementId": f"SPDXRef-{n}",
            "relationshipType": "GENERATED_FROM",
            "relatedSpdxElement": f"SPDXRef-{n + 1}",
        }
        for n in range(0, len(packages), 2)
    )
    return _spdx(packages, links)


def cdxgen(image):
    """Each source package is a component of its own, and some releases drop every epoch."""
    release = {"distro": f"{image.system}-{image.release}", "distro_name": CODENAMES.get(image.release, image.system)}
    return _cyclonedx(
        {"purl": _purl(f"{one.kind}/{image.system}", name, version.rpartition(":")[2], **release)}
        for one, name, version in _with_sources(image)
    )


# These tie each binary to its source, and so give the same findings for each package.
NAMING_SOURCES = (syft, old_syft, red_hat_rewritten, trivy, trivy_spdx, osv_scanner)
# These give the same flaws, some of them under the source package.
LISTING_SOURCES = (docker_scout, cdxgen)
