"""Reads the product statuses of a CSAF document as VEX statements."""

from collections import defaultdict
from collections.abc import Iterator

from concelier_pipeline.formats.csaf_products import RED_HAT_RPM, CsafProduct, read_products
from concelier_pipeline.formats.values.fields import Fields, Json
from concelier_pipeline.model.vex import Software, Target, VexNote, VexStatement, VexStatus

_STATUSES: dict[str, VexStatus] = {
    "known_not_affected": "not_affected",
    "first_fixed": "fixed",
    "fixed": "fixed",
    "under_investigation": "under_investigation",
    "first_affected": "affected",
    "known_affected": "affected",
    "last_affected": "affected",
}


def statements_of(document: Json, name: str) -> list[VexStatement]:
    fields = Fields()
    header, tree = fields.child(document, "document"), fields.child(document, "product_tree")
    author = fields.text(fields.child(header, "publisher"), "name") or "an unnamed author"
    at = fields.time(fields.child(header, "tracking"), "current_release_date")
    targets = _targets(fields, tree)
    groups = {
        fields.text(group, "group_id"): fields.texts(group, "product_ids")
        for group in fields.children(tree, "product_groups")
    }
    statements = []
    for flaw in fields.children(document, "vulnerabilities"):
        names = tuple(
            filter(
                None,
                (fields.text(flaw, "cve"), *(fields.text(flaw_id, "text") for flaw_id in fields.children(flaw, "ids"))),
            )
        )
        labels = dict(_by_product(fields, fields.children(flaw, "flags"), "label", groups))
        impacts = [threat for threat in fields.children(flaw, "threats") if threat.get("category") == "impact"]
        reasons = dict(_by_product(fields, impacts, "details", groups))
        by_note = defaultdict(list)
        for key, status in _STATUSES.items():
            for product_id in fields.texts(fields.child(flaw, "product_status"), key):
                note = VexNote(status, author, reasons.get(product_id, ""), labels.get(product_id), at, None, name)
                by_note[note].append(targets.get(product_id) or Target(Software(name=product_id)))
        statements += [VexStatement(names, tuple(of_note), note) for note, of_note in by_note.items()]
    if warnings := fields.warnings():
        raise ValueError(warnings[0])
    return statements


def _by_product(
    fields: Fields, entries: list[Json], key: str, groups: dict[str | None, list[str]]
) -> Iterator[tuple[str, str]]:
    for entry in entries:
        grouped = (product_id for group in fields.texts(entry, "group_ids") for product_id in groups.get(group, ()))
        for product_id in (*fields.texts(entry, "product_ids"), *grouped):
            yield product_id, fields.text(entry, key) or ""


def _targets(fields: Fields, tree: Json) -> dict[str, Target]:
    # Warnings about products are discarded. An unreadable product matches nothing, and is reported as unmatched.
    products = read_products(Fields(), tree)
    targets = {product_id: Target(_software(product)) for product_id, product in products.items()}
    for relationship in fields.children(tree, "relationships"):
        product_id = fields.text(fields.child(relationship, "full_product_name"), "product_id") or ""
        platform = products.get(fields.text(relationship, "relates_to_product_reference") or "")
        if platform and (part := products.get(product_id)):
            # An SBOM shows that an RPM belongs to Enterprise Linux in the RPM's purl, and not in the SBOM's subject.
            is_of_release = (part.key or "").startswith(RED_HAT_RPM) and part.release.isdecimal()
            targets[product_id] = Target(_software(part), None if is_of_release else _software(platform))
    return targets


def _software(product: CsafProduct) -> Software:
    purl = product.stated_purl or product.purl
    if purl and (product.key or "").startswith(RED_HAT_RPM) and product.release.isdecimal():
        purl += f"{'&' if '?' in purl else '?'}distro={product.release}"
    version = " ".join(filter(None, (product.version or product.version_range, product.patch_level)))
    # Red Hat lists each module stream as a product of its own, so a plain `nodejs` says nothing of `nodejs:20`.
    stream = (product.stream or "") if (product.key or "").startswith("rpm:") else None
    return Software(purl, product.cpe, product.name, version or None, stream=stream)
