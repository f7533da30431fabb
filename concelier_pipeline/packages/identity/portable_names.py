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

# These qualifiers tell two packages of the same name and version apart. Each tool writes the others in its own way.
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
    if purls := dict.fromkeys(purl for image in product.images for purl in _image_purls(image)):
        return [Software(purl) for purl in purls]
    if product.purl and query_of(product.purl):
        return component_names(product) or [Software(product.purl)]
    if product.name:
        version = f"@{quote(product.version, safe='')}" if product.version else ""
        return [Software(f"pkg:generic/{quote(product.name, safe='')}{version}")]
    return [Software(cpe=_cpe_text(cpe)) for cpe in product.cpes[:1]]


def _image_purls(image: Image) -> list[str]:
    if not image.name:
        return []
    # A digest names the image in every registry. A tag does so only together with its repository.
    by_digest = [Purl("oci", image.name, image.digest, {})] if image.digest else []
    where = {"repository_url": _as_trivy_writes(image.repository)} if _names_a_registry(image) else {}
    by_tag = [Purl("oci", image.name, None, where | {"tag": image.tag})] if image.tag else []
    return list(map(purl_text, by_digest + by_tag or [Purl("oci", image.name, None, where)]))


def _names_a_registry(image: Image) -> bool:
    """Tells whether the image's name says where it is. A plain `shop:3` is as often a local build as it is Docker's."""
    return bool(image.repository) and not image.repository.startswith("docker.io/library/")


def _as_trivy_writes(repository: str) -> str:
    return f"index.{repository}" if repository.startswith("docker.io/") else repository
