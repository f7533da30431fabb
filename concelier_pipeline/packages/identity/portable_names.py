"""Names packages and products in the form in which other scanners find them in a VEX statement.

Trivy and Grype match with go-vex, which compares purls only, and demands every qualifier that the statement has.
"""

import re
from urllib.parse import quote

from msgspec.structs import replace

from concelier_pipeline.model.vex import Software
from concelier_pipeline.packages.identity.cpes import ANY, Cpe
from concelier_pipeline.packages.identity.images import Image
from concelier_pipeline.packages.identity.package import with_epoch
from concelier_pipeline.packages.identity.purl_query import without_epoch
from concelier_pipeline.packages.identity.purls import Purl, purl_text, split_purl
from concelier_pipeline.packages.identity.spellings import respelled
from concelier_pipeline.packages.identity.vex_names import Identity, query_of, statement_matches

# A statement keeps these purl qualifiers, because they tell apart two packages with the same name and version. It drops
# all other qualifiers, because each scanner writes those in its own way.
_PART_OF_THE_NAME = ("classifier", "repository_url")


def component_names(component: Identity) -> list[Software]:
    """Returns the names by which a statement should call a component.

    The list is empty if the component's version is unknown, because a name without a version means every version.
    """
    query = query_of(component.purl, component.hints)
    if not (component.purl and query and query.version):
        return [Software(cpe=_cpe_text(cpe)) for cpe in component.cpes if cpe.version != ANY][:1]
    written = split_purl(component.purl)
    # The scanner that wrote the purl knows its own spelling, so that spelling is tried first.
    for parts in (written, respelled(written, component.hints)):
        names = [Software(purl_text(spelling)) for spelling in _with_few_qualifiers(parts)]
        if all(statement_matches(name, None, component) for name in names):
            return names
    return [Software(component.purl)]


def _cpe_text(cpe: Cpe) -> str:
    return "cpe:2.3:" + ":".join(re.sub(r"[^\w.*?-]", r"\\\g<0>", field) for field in cpe)


def _with_few_qualifiers(parts: Purl) -> list[Purl]:
    kept = {name: parts.qualifiers[name] for name in _PART_OF_THE_NAME if parts.qualifiers.get(name)}
    version = with_epoch(parts.version, parts)
    if not version or parts.type not in ("deb", "rpm") or without_epoch(version) == version:
        return [replace(parts, qualifiers=kept)]
    # Syft writes a Debian package's epoch in the version, and Trivy writes it as a qualifier.
    apart = replace(parts, version=without_epoch(version), qualifiers=kept | {"epoch": version.partition(":")[0]})
    return [apart, replace(parts, version=version, qualifiers=kept)] if parts.type == "deb" else [apart]


def product_names(product: Identity) -> list[Software]:
    """Returns a purl, or else a CPE, for each name of a product. The list is empty if the product has no name."""
    if purls := _image_purls([image for image in product.images if image.name]):
        return [Software(purl) for purl in purls]
    if product.purl and query_of(product.purl):
        return component_names(product) or [Software(product.purl)]
    if product.name:
        version = f"@{quote(product.version, safe='')}" if product.version else ""
        return [Software(f"pkg:generic/{quote(product.name, safe='')}{version}")]
    return [Software(cpe=_cpe_text(cpe)) for cpe in product.cpes[:1]]


def _image_purls(images: list[Image]) -> list[str]:
    """Returns the purls that name this one build. Only if there is none, it returns those that name any build."""
    # A digest names the image in every registry. A tag does so only together with its repository.
    exact = [Purl("oci", image.name, image.digest, {}) for image in images if image.digest]
    by_tag = [Purl("oci", image.name, None, _place_of(image)) for image in images]
    exact += [purl for purl in by_tag if purl.qualifiers.get("tag", "latest") != "latest"]
    return list(dict.fromkeys(map(purl_text, exact or by_tag)))


def _place_of(image: Image) -> dict[str, str]:
    place = {"tag": image.tag} if image.tag else {}
    # A plain `shop:3` is as often a local build as it is one of Docker's own images.
    if image.repository and not image.repository.startswith("docker.io/library/"):
        place["repository_url"] = _as_trivy_writes(image.repository)
    return place


def _as_trivy_writes(repository: str) -> str:
    return f"index.{repository}" if repository.startswith("docker.io/") else repository
