import random
import re
from itertools import pairwise
from urllib.parse import quote

import pytest
import univers.debian
import univers.rpm

from concelier_pipeline.packages.versions.schemes import MAX_VERSION_LENGTH, in_order, scheme_of, sort_key
from concelier_pipeline_tests.packages.entries import ask, entry, osv
from concelier_pipeline_tests.support.paths import shared

# Lowest first; `=` joins spellings of one version.
ORDERS = {
    "pypi": "1.0.dev1 1.0a1 1.0rc1 1=1.0=v1.0.0 1.0+cpu 1.0.post1 1.9 1.10 1!0.1",
    "npm": "1.0.0-2 1.0.0-10 1.0.0-a 1.0.0-a.1 1.0=v1.0.0=1.0.0+b 1.2.3.4 1.2.3.10 17.03.0-ce",
    "golang": "v0.0.0-20200101000000-aaa v0.1.0 go1.21rc2=1.21.0-rc.2 go1.21.0=1.21 2.0.0=v2.0.0+incompatible",
    "maven": "1-a1=1.0.alpha1 1-rc1=1.CR1 1-SNAPSHOT 1=1.0.RELEASE=1.Final=1-jre=1.0.jre8 1-sp1 1-xyz 1-2 1.0.1 1.10",
    "gem": "1.0.a9 1.0.a10 1.0.rc1 1=1.0.0 1.0.0.1",
    "nuget": "1.0.0-Beta=1.0.0-beta 1.0=1.0.0.0 1.0.0.2 1.0.0.10",
    "composer": "1.0-dev 1.0a1 1.0-BETA2=1.0.0-b2 1.0RC1 v1.0=1.0.0 1.0.0-p1 1.0.0.1",
    "pub": "1.0.0-a 1.0.0 1.0.0+2 1.0.0+10",
    "hackage": "1 1.0 1.0.0 1.2 1.10",
    "cran": "0.9 0.75 1.0-1=1.0.1",
    "bitnami": "1.0.0-rc1 1.0.0=1.0.0-0 1.0.0-2 1.0.0-10 1.0.1",
    "deb": "1.0~rc1-1 1.0-1=0:1.0-1 1.0-1+deb12u1 1.0+dfsg-1 1:0.1-1",
    "rpm": "1.0~rc1-1 1.0-1.el9=0:1.0-1.el9 1.0-1.el9_2 1.0^git1-1 1.0.1-1 1:0.1-1",
    "apk": "1.02 1.1_rc1 1.1=1.1-r0 1.1-r2 1.1-r10 1.1_cvs1 1.1_p1 1.1a 1.1p1 1.1.1",
}


@pytest.mark.parametrize(("kind", "order"), ORDERS.items())
def test_order(kind, order):
    steps = [[sort_key(scheme_of(f"{kind}:a"), text) for text in step.split("=")] for step in order.split()]
    assert all(key is not None and key == step[0] for step in steps for key in step)
    assert all(lower[0] < higher[0] for lower, higher in pairwise(steps))


@pytest.mark.parametrize("kind", ORDERS)
@pytest.mark.parametrize(
    "text", ["", "latest", "${version}", ">= 1.0", "\u0661.0", "1a" * 20, "1" * (MAX_VERSION_LENGTH + 1)], ids=range(7)
)
def test_other_text_has_no_place(kind, text):
    assert sort_key(scheme_of(f"{kind}:a"), text) is None


def test_in_order_keeps_what_it_cannot_place():
    assert in_order("pypi", {"1.10", "soon", "1.9"}) == ("1.9", "1.10", "soon")


# Each table's purl, and how many of its rows are answered as unknown: the exceptions in docs/reference/versions.md.
TABLES = {
    "alpine": ("apk/alpine", 32),
    "cran": ("cran", 0),
    "debian": ("deb/debian", 0),
    "hackage": ("hackage", 0),
    "maven": ("maven/g", 25),
    "nuget": ("nuget", 0),
    "packagist": ("composer/v", 18),
    "pub": ("pub", 0),
    "pypi": ("pypi", 80),
    "redhat": ("rpm/redhat", 49),
    "rubygems": ("gem", 2),
    "semver": ("npm", 0),
}


def test_published_tables():
    assert {table: (kind, _unknown_rows(table, kind)) for table, (kind, _) in TABLES.items()} == TABLES


def _unknown_rows(table, kind):
    """How many rows we order otherwise. Each must be answered as unknown."""
    scheme = scheme_of(kind.partition("/")[0])
    paths = shared("corpus/specs/version-order").glob(f"{table}-*")
    lines = [
        line.split() for path in paths for line in path.read_text().splitlines() if not line.startswith(("#", "//"))
    ]
    # Maven puts `9.4.jre6` after `9.4`, but it is that very release, built for one platform.
    rows = [row for row in lines if len(row) == 3 and not re.search("[.-](jre|android)", "".join(row))]
    differing = [row for row in rows if _compare(sort_key(scheme, row[0]), sort_key(scheme, row[2])) != row[1]]
    for left, _, right in differing:
        ranges = [osv(f"introduced={right}"), osv(f"introduced=0 last_affected={right}")]
        answers = {ask([entry(f"pkg:{kind}/a", each)], quote(left, safe="")).verdict for each in ranges}
        assert "unknown" in answers, (table, left, right)
    assert rows, table
    return len(differing)


def _compare(left, right):
    if left is None or right is None:
        return None
    return "<" if left < right else ">" if left > right else "="


@pytest.mark.parametrize(
    ("scheme", "compare"), [("deb", univers.debian.compare_versions), ("rpm", univers.rpm.compare_rpm_versions)]
)
def test_the_distributions_orders_agree_with_a_librarys(scheme, compare):
    chance = random.Random(scheme)
    pieces = ["0", "1", "01", "10", "2", ".", ".", "-", "~", "+", "a", "b", "Z", "rc", *["^", "_"] * (scheme == "rpm")]

    def version():
        return chance.choice(["", "", "0:", "1:"]) + "1" + "".join(chance.choices(pieces, k=chance.randrange(5)))

    pairs = [(version(), version()) for _ in range(5000)]
    for left, right in (pair for pair in pairs if not any(text.endswith("-") for text in pair)):
        ours, theirs = sort_key(scheme, left), sort_key(scheme, right)
        assert (ours > theirs) - (ours < theirs) == compare(left, right), (left, right)
