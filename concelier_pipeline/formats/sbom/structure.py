"""Holds what an SBOM describes, and how its components are related."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.model.vex import Software


class Structure(NamedTuple):
    subjects: tuple[SbomEntry, ...] = ()
    # Pairs of references: a component, and a component that it needs or contains.
    links: tuple[tuple[str, str], ...] = ()
    # CycloneDX's serial number, without `urn:uuid:`.
    serial: str | None = None
    # Pairs of references: a component, and a component whose files it holds. A mere dependency is not included.
    installs: tuple[tuple[str, str], ...] = ()
    # The subjects of the attestation that the SBOM came in.
    attested: tuple[Software, ...] = ()
    # CycloneDX's `version`, which counts the edits of the document with this serial number.
    revision: int = 1
    # The time at which the SBOM was made, as the document writes it.
    created: str | None = None
    # An SPDX document's own name. Early releases of Syft name the image only there.
    title: str | None = None

    def only_through(self, products: Collection[str]) -> set[str]:
        """Returns the references of these products, and of the components that only these products need.

        For example, if the product A needs X and Y, and another component B also needs Y, the result is A and X.
        """
        needs = defaultdict(list)
        for whole, part in self.links:
            needs[whole].append(part)

        def reached(starts: Iterable[str], barred: Collection[str]) -> set[str]:
            found, waiting = set(), list(starts)
            while waiting:
                if (ref := waiting.pop()) not in found and ref not in barred:
                    found.add(ref)
                    waiting += needs.get(ref, ())
            return found

        inside = reached(products, ())
        return inside - reached(needs.keys() - inside, set(products))
