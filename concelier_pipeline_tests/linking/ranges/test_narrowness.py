from fractions import Fraction
from itertools import permutations

from concelier_pipeline.linking.ranges.narrowness import range_widths
from concelier_pipeline.model.observation import Affected
from concelier_pipeline_tests.packages.entries import below, cve, entry, osv

PYPI, NPM = "pkg:pypi/finch", "pkg:npm/kit"


def test_a_range_inside_another_is_narrower_in_any_order():
    members = [
        [entry(PYPI, versions=["1.9"])],
        [entry(PYPI, cve("1.9", lessThan="1.10"))],
        [below(PYPI, "1.10")],
        [entry(PYPI, osv("introduced=0"))],
    ]
    for order in permutations(range(4)):
        assert range_widths([members[index] for index in order]) == [Fraction(index + 1, 4) for index in order]


def test_shares_are_averaged_over_packages():
    assert range_widths([[below(PYPI, "1"), entry(NPM, osv("introduced=0"))]]) == [Fraction(3, 4)]


def test_spelling_a_range_out_changes_nothing():
    plain, spelled_out = range_widths([[below(PYPI, "2")], [below(PYPI, "2.0", versions=["1.0", "1.1"])]])
    assert plain == spelled_out


def test_members_without_a_usable_range():
    members = [[], [Affected(package="router")], [entry(PYPI, osv("introduced=0", "GIT"))], [below(PYPI, "soon")]]
    assert range_widths(members) == [None] * 4
