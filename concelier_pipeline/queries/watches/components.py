"""Turns an SBOM into the inventory of a watch."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.model.inventory import InventoryItem, short_name
from concelier_pipeline.packages.identity.cpe_query import CpeComponent
from concelier_pipeline.packages.identity.cpes import ANY, NA, parse_cpe
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, ecosystem_of
from concelier_pipeline.packages.identity.purl_query import Component, parse_query
from concelier_pipeline.packages.ranges.product_verdicts import product_key
from concelier_pipeline.queries.match.gaps import NO_SOURCE
from concelier_pipeline.queries.match.source_packages import PurlList
from concelier_pipeline.store.packing import compress
from concelier_pipeline.store.tables import InventoryRow


def items_of(sbom: Sbom, unchecked: Mapping[str, str] | None = None) -> list[InventoryItem]:
    """Returns an item for each distinct component. `unchecked` says, by label, why a match could not check one."""
    by_label: dict[str, InventoryItem] = {}
    for item in _items(sbom):
        same = by_label.get(item.label, item)
        by_label[item.label] = replace(
            same,
            keys=tuple(dict.fromkeys((*same.keys, *item.keys))),
            unchecked=same.unchecked or (unchecked or {}).get(item.label),
        )
    return sorted(by_label.values(), key=lambda item: item.label)


def inventory_row(watch: str, sbom: Sbom, unchecked: Mapping[str, str] | None = None) -> InventoryRow:
    items, sourceless = items_of(sbom, unchecked), _without_source(sbom)
    return InventoryRow(
        watch=watch,
        components=len(items),
        unidentified=sum(not item.keys or item.unchecked == NO_SOURCE or item.label in sourceless for item in items),
        unchecked=sum(bool(item.unchecked) for item in items),
        is_damaged=0,
        names="\n".join(map(_line_of_names, items)),
        items=compress(b"\n".join(map(msgspec.json.encode, items))),
    )


def _without_source(sbom: Sbom) -> set[str]:
    """Returns the purls of the binaries that seem not to name their source package, judged by the SBOM alone.

    A match tells this too, but only after a run, and only if the tenant covers the distribution.
    """
    queries = {component.purl: parse_query(component.purl, component.hints) for component in sbom.components}
    purls = PurlList(queries.values(), is_sbom=True)
    return {purl for purl, query in queries.items() if purls.seems_to_omit_source(query)}


def _line_of_names(item: InventoryItem) -> str:
    names = dict.fromkeys((*item.search_names, *map(short_name, (*item.keys, *item.cpes))))
    return "\t".join(("", *names, ""))


def _items(sbom: Sbom) -> Iterator[InventoryItem]:
    for component in sbom.components:
        stated = (parse_cpe(text) for entry in sbom.entries.get(component, ()) for text in entry.cpes if text)
        yield replace(_package_item(component), cpes=tuple(sorted({cpe.key for cpe in stated if cpe})))
    for product in sbom.by_cpe:
        yield _product_item(product, next((entry.name for entry in sbom.entries.get(product, ())), None))
    for unusable in sbom.unusable:
        # The label is the component's name, followed by its version if it has one.
        name, _, version = unusable.component.rpartition(" ")
        has_version = bool(name) and version.removeprefix("v")[:1].isdigit()
        name = name if has_version else unusable.component
        yield InventoryItem(unusable.component, name, version if has_version else None, unchecked=unusable.reason)


def _package_item(component: Component) -> InventoryItem:
    query = parse_query(component.purl, component.hints)
    key = query.package.key
    other_sources = (
        lookup
        for lookup in query.lookups
        if lookup.role == "source" and (lookup.key, lookup.version) != (key, query.version)
    )
    source = next(other_sources, None)
    return InventoryItem(
        label=component.purl,
        name=_name_in(key),
        version=query.version,
        ecosystem=ecosystem_of(key),
        release=query.package.release,
        source=_name_in(source.key) if source else None,
        source_version=source.version if source else None,
        keys=tuple(dict.fromkeys((key, *query.keys))),
    )


def _product_item(product: CpeComponent, name: str | None) -> InventoryItem:
    cpes = tuple(dict.fromkeys(cpe.key for cpe in product.cpes))
    first = product.cpes[0]
    item = (
        _package_item(product.package)
        if product.package
        else InventoryItem("", name or first.product, None if first.version in (ANY, NA) else first.version)
    )
    return replace(item, label=product.label, keys=(*item.keys, *map(product_key, cpes)), cpes=cpes)


def _name_in(key: str) -> str:
    kind, _, path = key.partition(":")
    return (path.partition("/")[2] or path) if kind in DISTRIBUTION_TYPES else path
