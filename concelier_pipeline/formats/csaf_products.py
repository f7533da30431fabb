"""A CSAF product tree, resolved to what each product id stands for."""

from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.formats.fields import Fields, Json, one_line
from concelier_pipeline.packages.identity import identify, purl_version

# A product's texts are repeated for each flaw that names it, so they must be short.
_MAX_TEXT_LENGTH = 1_000
_MAX_RELATIONSHIP_DEPTH = 16


class Product(Struct, frozen=True, gc=False):
    # The whole name, version included, as used for a platform.
    full_name: str
    name: str
    purl: str | None = None
    key: str | None = None
    release: str = ""
    cpe: str | None = None
    version: str | None = None
    version_range: str | None = None


def read_products(fields: Fields, tree: Json) -> dict[str, Product]:
    products: dict[str, Product] = {}
    _walk(fields, tree, {}, products)
    for stated in fields.children(tree, "full_product_names"):
        if product_id := fields.text(stated, "product_id"):
            products[product_id] = _product(fields, stated, {})
    waiting = fields.children(tree, "relationships")
    # A relationship may build on one that stands later in the list.
    for _ in range(_MAX_RELATIONSHIP_DEPTH):
        waiting = [relationship for relationship in waiting if not _relate(fields, relationship, products)]
    if waiting:
        fields.warn("relationships: dropped some whose products are not defined")
    return products


def _walk(fields: Fields, parent: Json, path: dict[str, str], products: dict[str, Product]) -> None:
    """`path` holds the names of the branches above, by category."""
    for branch in fields.children(parent, "branches"):
        category, name = fields.text(branch, "category"), _short(fields, branch, "name")
        here = path | {category: name} if category and name else path
        stated = fields.child(branch, "product")
        if product_id := fields.text(stated, "product_id"):
            products[product_id] = _product(fields, stated, here)
        if "branches" in branch:
            _walk(fields, branch, here, products)


def _product(fields: Fields, stated: Json, path: dict[str, str]) -> Product:
    full_name = one_line(fields.text(stated, "name") or fields.text(stated, "product_id")) or ""
    helper = fields.child(stated, "product_identification_helper")
    purl, cpe = _short(fields, helper, "purl"), _short(fields, helper, "cpe")
    version, version_range = path.get("product_version"), path.get("product_version_range")
    # Red Hat's version branches hold a component's whole name, and are no version of any product above them.
    if version == stated.get("name") and "product_name" not in path:
        version = None
    elif version and version.startswith("vers:"):
        version, version_range = None, version
    if purl and (package := identify(None, None, purl)):
        version = purl_version(purl) or version
        name = package.key.partition(":")[2]
        return Product(full_name, name, package.purl, package.key, package.release, cpe, version, version_range)
    if purl:
        fields.drop("purl", purl, "a package URL")
    name = path.get("product_name", full_name) if version or version_range else full_name
    return Product(full_name, name, cpe=cpe, version=version, version_range=version_range)


def _relate(fields: Fields, relationship: Json, products: dict[str, Product]) -> bool:
    """Adds the component as it is on its platform. False while either is still unknown."""
    component = products.get(fields.text(relationship, "product_reference") or "")
    platform = products.get(fields.text(relationship, "relates_to_product_reference") or "")
    stated = fields.child(relationship, "full_product_name")
    product_id = fields.text(stated, "product_id")
    if not (component and platform and product_id):
        return False
    if not component.purl and "product_identification_helper" in stated:
        own = _product(fields, stated, {})
        component = own if own.purl else component
    full_name = one_line(fields.text(stated, "name")) or component.full_name
    products[product_id] = replace(component, full_name=full_name, release=platform.full_name)
    return True


def _short(fields: Fields, parent: Json, key: str) -> str | None:
    text = fields.text(parent, key)
    if text and len(text) > _MAX_TEXT_LENGTH:
        fields.drop(key, text, f"within {_MAX_TEXT_LENGTH:,} characters")
        return None
    return text
