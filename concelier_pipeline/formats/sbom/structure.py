"""What an SBOM describes, and how its components are related."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from concelier_pipeline.formats.sbom.listed import SbomEntry
from concelier_pipeline.model.vex import Software


class Structure(NamedTuple):
    subjects: tuple[SbomEntry, ...] = ()
    # As references: a component, and one that it needs or holds.
    links: tuple[tuple[str, str], ...] = ()
    # CycloneDX's, without `urn:uuid:`.
    serial: str | None = None
    # As references: a component, and one whose files it holds. A mere dependency is not among these.
    installs: tuple[tuple[str, str], ...] = ()
    # The subjects of the attestation that the SBOM came in.
    attested: tuple[Software, ...] = ()

    def only_through(self, products: Collection[str]) -> set[str]:
        """These, and what is there only because they need it. What something else needs too is not theirs alone."""
        needs = defaultdict(list)
        for whole, part in self.links:
            needs[whole].append(part)

        def reached(starts: Iterable[str], barred: Collection[str]) -> set[str]:
            found, waiting = set(), list(starts)
            while waiting:
                if (one := waiting.pop()) not in found and one not in barred:
                    found.add(one)
                    waiting += needs.get(one, ())
            return found

        inside = reached(products, ())
        return inside - reached(needs.keys() - inside, set(products))
