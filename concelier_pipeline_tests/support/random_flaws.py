"""Makes small random flaws, and checks a preview of a change against plain matches before and after that change."""

from typing import NamedTuple
from urllib.parse import quote

from concelier_pipeline.packages.versions.schemes import sort_key
from concelier_pipeline_tests.support import records
from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cpe_match, cve, denial, nvd_record, osv

# Records name only these versions. The other versions that are asked about lie in each gap between them.
BOUNDS = ["1.0.0", "1.5.0", "2.0.0", "2.0.1", "3.0.0"]
VERSIONS = [*BOUNDS, "0.5.0", "1.2.0", "1.7.3", "2.0.0.5", "2.6.0", "4.0.0"]
UNORDERED = "trunk"
NO_FINDING = {"verdict": "unaffected", "band": None}


class InventedPlace(NamedTuple):
    """Names a package and release, or a product, as records and as previews name it."""

    ecosystem: str
    name: str
    package: str
    scheme: str
    release: str = ""

    def asked_as(self, version):
        if self.package.startswith("cpe:"):
            return f"{self.package}:{version}"
        return f"{self.package}@{quote(version)}" + f"?distro=debian-{self.release}" * bool(self.release)


class RandomFlaw(NamedTuple):
    advisory_id: str
    records: list
    places: list


def random_entry(rng, place):
    """Returns an entry of `affected`, with up to two ranges and perhaps a listed version."""
    bounds, events = sorted(rng.sample(["0", *BOUNDS], rng.randint(1, 4))), []
    for number, bound in enumerate(bounds):
        events.append({rng.choice(["fixed", "fixed", "last_affected"]) if number % 2 else "introduced": bound})
    entry = {"package": {"ecosystem": place.ecosystem, "name": place.name}}
    by_commits = [{"type": "GIT", "repo": "https://example.org/r", "events": [{"introduced": "0"}]}]
    entry["ranges"] = by_commits if rng.random() < 0.07 else [{"type": "ECOSYSTEM", "events": events}]
    return entry | ({"versions": [rng.choice(BOUNDS)]} if rng.random() < 0.25 else {})


def random_flaw(rng, number):
    """Returns a flaw whose packages no other flaw has. It may have an erratum, a bundle, a product and a withdrawal."""
    flaw, name = cve(number), f"p{number}"
    debian = [
        InventedPlace(f"Debian:{release}", name, f"pkg:deb/debian/{name}", "deb", release) for release in ("11", "12")
    ]
    packages = [
        InventedPlace("npm", name, f"pkg:npm/{name}", "semver"),
        InventedPlace("PyPI", name, f"pkg:pypi/{name}", "pypi"),
    ]
    named = rng.sample([*packages, *debian], 2)

    def record(advisory_id, *aliases, among=named, **fields):
        affected = [random_entry(rng, place) for place in rng.sample(among, rng.choice([1, 2, 2]))]
        return osv(advisory_id, *aliases, affected=affected, vector=rng.choice([CRITICAL, HIGH, MEDIUM]), **fields)

    prefixes = ["GHSA", "PYSEC", *rng.sample(["GHSA-B", "GO", "ACME"], rng.randint(0, 2))]
    made = [record(f"{prefix}-{number}", flaw) for prefix in prefixes]
    product = InventedPlace("", name, f"cpe:2.3:a:quill:{name}", "cpe name")
    extras = [
        record(f"DSA-{number}", among=debian, upstream=[flaw]),
        record(f"RUSTSEC-{number}", flaw, cve(number + 5000), among=packages),
        nvd_record(number, cpe_match(f"a:quill:{name}", EndExcluding=rng.choice(BOUNDS)), vector=records.OTHER_HIGH),
        denial(f"HSEC-{number}", flaw),
    ]
    return RandomFlaw(flaw, made + [extra for extra in extras if rng.random() < 0.35], [*packages, *debian, product])


def matched(pipeline, flaws, versions=(*VERSIONS, UNORDERED)):
    """Returns what a plain match reports, by place, version and the finding's flaw."""
    asked = {
        place.asked_as(version): (place, version) for flaw in flaws for place in flaw.places for version in versions
    }
    answer = report(pipeline, *asked)
    found = {(*asked[f.purl], f.advisory_id): {"verdict": "suppressed", "band": None} for f in answer.suppressed}
    return found | {(*asked[f.purl], f.advisory_id): {"verdict": f.verdict, "band": f.band} for f in answer.findings}


def is_in(span, place, version):
    """Reads a previewed span as a person would. None stands for the versions that cannot be ordered."""
    key = sort_key(place.scheme, version)
    if span is None or key is None:
        return span is None and key is None
    start, end = (span[name] and sort_key(place.scheme, span[name]) for name in ("start", "end"))
    is_above = not span["start"] or start < key or (span["includesStart"] and start == key)
    return is_above and (not span["end"] or key < end or (span["includesEnd"] and end == key))


def assert_previewed(changes, flaws, before, after, versions=(*VERSIONS, UNORDERED)):
    """Asserts that the preview lists exactly the changes between two results of `matched`, and returns their number.

    `changes` is the `versions` of the previews' effects, as plain JSON.
    """
    happened = {
        asked: (before.get(asked, NO_FINDING), after.get(asked, NO_FINDING))
        for asked in before.keys() | after.keys()
        if before.get(asked) != after.get(asked)
    }
    places, listed = {(place.package, place.release): place for flaw in flaws for place in flaw.places}, {}
    for change in changes:
        place = places[change["package"], change["release"]]
        inside = [version for version in versions if is_in(change["versions"], place, version)]
        assert inside, f"no version that was asked about is in {change}"
        listed |= {(place, version, change["advisoryId"]): (change["before"], change["after"]) for version in inside}
    assert listed == happened
    return len(happened)
