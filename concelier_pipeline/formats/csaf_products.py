"""Resolves each product id in a CSAF product tree to the product that it identifies."""

import re

from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.formats.values.fields import Fields, Json, one_line
from concelier_pipeline.packages.distros.releases import ecosystem_release
from concelier_pipeline.packages.identity.package import identify, purl_version
from concelier_pipeline.packages.identity.purls import split_purl

# A product's texts are repeated for each flaw that names it, so they must be short.
_MAX_TEXT_LENGTH = 1_000
_MAX_RELATIONSHIP_DEPTH = 16

RED_HAT_RPM = "rpm:redhat/"
_RED_HAT_CPE = re.compile(r"cpe:/[ao]:redhat:(.+)")
_PLAIN_RPM = re.compile(r"(?:([\w.+-]+:[\w.]+)/)?([\w.+-]+)")


class CsafProduct(Struct, frozen=True, gc=False):
    # The product's name with its version. It serves as the release when this product is another product's platform.
    full_name: str
    name: str
    purl: str | None = None
    key: str | None = None
    release: str = ""
    cpe: str | None = None
    version: str | None = None
    version_range: str | None = None
    # An RPM's module stream, such as `nodejs:20`.
    stream: str | None = None
    # The purl as the document writes it, with its version and qualifiers.
    stated_purl: str | None = None
    patch_level: str | None = None


def read_products(fields: Fields, tree: Json) -> dict[str, CsafProduct]:
    products: dict[str, CsafProduct] = {}
    _walk(fields, tree, {}, products)
    for stated in fields.children(tree, "full_product_names"):
        if product_id := fields.text(stated, "product_id"):
            products[product_id] = _product(fields, stated, {})
    waiting = fields.children(tree, "relationships")
    # A relationship may build on a relationship that comes later in the list, so several passes are needed.
    for _ in range(_MAX_RELATIONSHIP_DEPTH):
        waiting = [relationship for relationship in waiting if not _add_relationship(fields, relationship, products)]
    if waiting:
        fields.warn("relationships: dropped some whose products are not defined")
    return products


def _walk(fields: Fields, parent: Json, path: dict[str, str], products: dict[str, CsafProduct]) -> None:
    """Adds the products below `parent` to `products`. `path` maps each category above to the name of its branch."""
    for branch in fields.children(parent, "branches"):
        category, name = fields.text(branch, "category"), _short_text(fields, branch, "name")
        here = path | {category: name} if category and name else path
        stated = fields.child(branch, "product")
        if product_id := fields.text(stated, "product_id"):
            products[product_id] = _product(fields, stated, here)
        if "branches" in branch:
            _walk(fields, branch, here, products)


def _product(fields: Fields, stated: Json, path: dict[str, str]) -> CsafProduct:
    full_name = one_line(fields.text(stated, "name") or fields.text(stated, "product_id")) or ""
    helper = fields.child(stated, "product_identification_helper")
    purl, cpe = _short_text(fields, helper, "purl"), _short_text(fields, helper, "cpe")
    version, version_range = path.get("product_version"), path.get("product_version_range")
    patch = path.get("patch_level") or path.get("service_pack")
    # Red Hat's version branches hold a component's whole name, and not the version of a product above them.
    if version == stated.get("name") and "product_name" not in path:
        version = None
    elif version and version.startswith("vers:"):
        version, version_range = None, version
    if purl and (package := identify(None, None, purl)):
        version = purl_version(purl) or version
        name = package.key.partition(":")[2]
        stream = _stream_in(split_purl(purl).qualifiers.get("rpmmod", ""))
        return CsafProduct(
            full_name,
            name,
            package.purl,
            package.key,
            package.release,
            cpe,
            version,
            version_range,
            stream,
            purl,
            patch,
        )
    if purl:
        fields.drop("purl", purl, "a package URL")
    name = path.get("product_name", full_name) if version or version_range else full_name
    return CsafProduct(full_name, name, cpe=cpe, version=version, version_range=version_range, patch_level=patch)


def _add_relationship(fields: Fields, relationship: Json, products: dict[str, CsafProduct]) -> bool:
    """Adds the product that combines a component with its platform. Returns False while either is still unknown."""
    component = products.get(fields.text(relationship, "product_reference") or "")
    platform = products.get(fields.text(relationship, "relates_to_product_reference") or "")
    stated = fields.child(relationship, "full_product_name")
    product_id = fields.text(stated, "product_id")
    if not (component and platform and product_id):
        return False
    if not component.purl and "product_identification_helper" in stated:
        combined = _product(fields, stated, {})
        component = combined if combined.purl else component
    full_name = one_line(fields.text(stated, "name")) or component.full_name
    products[product_id] = replace(_on_platform(component, platform), full_name=full_name)
    return True


def _stream_in(label: str) -> str | None:
    """Returns the module stream in a label: `nodejs:20` for `nodejs:20:9040020240807145403:rhel9`."""
    return ":".join(label.split(":")[:2]) if ":" in label else None


def _on_platform(component: CsafProduct, platform: CsafProduct) -> CsafProduct:
    """Returns the component with its platform as its release.

    A Red Hat RPM gets its release spelled as in Red Hat's OSV records, so that the two formats can be compared.
    """
    if not (red_hat := _RED_HAT_CPE.match(platform.cpe or "")):
        return replace(component, release=platform.full_name)
    # Earlier documents give an unfixed package by its name alone: `gnutls`, or `log4j:2/log4j` in a module.
    plain = _PLAIN_RPM.fullmatch(component.name) if not (component.purl or component.version) else None
    if plain and red_hat[1].startswith("enterprise_linux:") and (package := identify("Red Hat", plain[2], None)):
        component = replace(component, purl=package.purl, key=package.key, stream=plain[1])
    is_rpm = (component.key or "").startswith(RED_HAT_RPM)
    return replace(component, release=ecosystem_release("redhat", red_hat[1]) if is_rpm else platform.full_name)


def _short_text(fields: Fields, parent: Json, key: str) -> str | None:
    text = fields.text(parent, key)
    if text and len(text) > _MAX_TEXT_LENGTH:
        fields.drop(key, text, f"within {_MAX_TEXT_LENGTH:,} characters")
        return None
    return text
