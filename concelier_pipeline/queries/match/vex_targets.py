"""Tells whether a VEX statement's targets include a given component of an SBOM."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from concelier_pipeline.formats.sbom import Sbom
from concelier_pipeline.formats.sbom.cpe_components import cpes_of
from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.formats.sbom.structure import Structure
from concelier_pipeline.model.vex import Software, Target
from concelier_pipeline.packages.identity.cpe_query import CpeComponent
from concelier_pipeline.packages.identity.images import image_of
from concelier_pipeline.packages.identity.patch_releases import carries_over
from concelier_pipeline.packages.identity.purl_query import Component
from concelier_pipeline.packages.identity.vex_names import (
    Identity,
    identity_of,
    keys_of,
    package_key,
    stated_product,
    statement_matches,
)

_Matched = Component | CpeComponent
# One listing of a component in an SBOM: the component's reference there, and all that identifies the component.
Place = tuple[str, Identity]


def entry_identity(entry: SbomEntry) -> Identity:
    purl = next(filter(None, entry.purls), None)
    image_names = [Software(purl)] if purl and purl.lower().startswith(("pkg:oci/", "pkg:docker/")) else []
    if image_names or entry.kind == "container":
        image_names.append(Software(name=entry.full_name, version=entry.known_version))
        image_names += [Software(name=name) for name in entry.image_names]
    images = [image for image in map(image_of, image_names) if image]
    # If the purl gives the registry, a name such as `shop` is only an abbreviation, and does not mean Docker Hub.
    if purl and images and images[0].repository and len(images) > 1 and images[1].name == images[0].name:
        images[1] = images[1]._replace(repository=images[0].repository)
    return Identity(purl, (), tuple(cpes_of(entry)), entry.full_name, entry.known_version, tuple(images))


def _subjects(structure: Structure) -> list[Place]:
    """Returns what the SBOM describes. An attestation about a single digest adds further image names to the subject."""
    subjects = [(entry.ref, entry_identity(entry)) for entry in structure.subjects]
    digests = {software.digest for software in structure.attested}
    if len(digests) != 1 or None in digests or len(subjects) > 1:
        return subjects
    ref, identity = subjects[0] if subjects else ("", identity_of(structure.attested[0]))
    images = (*identity.images, *filter(None, map(image_of, structure.attested)))
    return [(ref, identity._replace(images=images))]


def _as_matched(component: _Matched, known: Identity) -> Identity:
    if isinstance(component, Component):
        return known._replace(purl=component.purl, hints=component.hints)
    return known._replace(cpes=component.cpes)


class SbomComponents:
    """Holds the components of one SBOM, or the components that were typed."""

    def __init__(self, sbom: Sbom, product: str | None) -> None:
        self._structure = sbom.structure
        self._subjects = _subjects(sbom.structure)
        self._subjects += [("", identity_of(stated_product(product)))] if product else []
        # An SBOM may list one package in several places, each with a reference of its own.
        self._places: dict[_Matched, list[Place]] = defaultdict(list)
        for component, entries in sbom.entries.items():
            self._places[component] = [(entry.ref, _as_matched(component, entry_identity(entry))) for entry in entries]
        typed: list[_Matched] = [] if sbom.entries else [*sbom.components, *sbom.by_cpe]
        for component in typed:
            self._places[component].append(("", _as_matched(component, Identity())))
        self._by_key = defaultdict(list)
        for ref, identity in (*self._subjects, *(place for places in self._places.values() for place in places)):
            for key in (ref, *keys_of(identity)):
                self._by_key[key].append((ref, identity))
        self._inside: dict[tuple[Software, str | None], set[str] | None] = {}
        self.took_link_to_other_sbom = False

    @property
    def product(self) -> Identity | None:
        """Returns the product that the user named, or else the SBOM's only subject."""
        is_named = self._subjects and not self._subjects[-1][0]
        return self._subjects[-1][1] if is_named or len(self._subjects) == 1 else None

    def places_of(self, component: _Matched) -> Sequence[Place]:
        return self._places.get(component, ())

    def is_named(self, place: Place, targets: Iterable[Target]) -> bool:
        return any(self._holds(target, *place) for target in targets)

    def _holds(self, target: Target, ref: str, identity: Identity) -> bool:
        software, within, versions = target.software, target.within, target.versions
        if carries_over(target, identity):
            return within in (None, software) or self._is_inside(ref, within or software, None)
        if self._is(software, versions, ref, identity):
            return not within or self._is(within, None, ref, identity) or self._is_inside(ref, within, None)
        # A statement on one version of a package does not apply to another version that the first depends on.
        is_same_package = software.purl and package_key(Identity(software.purl)) == package_key(identity)
        return not (within or is_same_package) and self._is_inside(ref, software, versions)

    def _is(self, software: Software, versions: str | None, ref: str, identity: Identity) -> bool:
        if software.ref is None:
            return statement_matches(software, versions, identity)
        is_other_sbom = bool(software.serial and self._structure.serial) and software.serial != self._structure.serial
        if software.ref and software.ref == ref and not is_other_sbom:
            return statement_matches(Software(identity.purl, name=ref), versions, identity._replace(name=ref))
        is_same_package = statement_matches(software, versions, identity)
        self.took_link_to_other_sbom |= is_same_package and is_other_sbom
        return is_same_package

    def _is_inside(self, ref: str, product: Software, versions: str | None) -> bool:
        if (product, versions) not in self._inside:
            self._inside[product, versions] = self._refs_inside(product, versions)
        inside = self._inside[product, versions]
        return inside is None or ref in inside

    def _refs_inside(self, product: Software, versions: str | None) -> set[str] | None:
        """Returns the references of the components inside the product, or None if all components are inside it."""
        is_subject = [self._is(product, versions, *subject) for subject in self._subjects]
        # An SPDX document may have several subjects. If the user named a product, that product is the last subject.
        if is_subject and (all(is_subject) or (is_subject[-1] and not self._subjects[-1][0])):
            return None
        places = (
            place for key in (product.ref or "", *keys_of(identity_of(product))) for place in self._by_key.get(key, ())
        )
        products = {ref for ref, identity in places if ref and self._is(product, versions, ref, identity)}
        return self._structure.only_through(products) if products else set()
