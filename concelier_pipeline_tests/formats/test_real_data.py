import pytest

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline_tests.formats.test_fuzz import check
from concelier_pipeline_tests.support.paths import shared


def readings(relative):
    return [read_file(file) for file in iter_files([shared(relative)])]


@pytest.mark.parametrize(
    ("path", "count"),
    [
        ("full/cisa-kev.zip", 1404),
        ("full/curl.zip", 136),
        ("full/cve5-go.zip", 236),
        ("full/nvd.zip", 306),
        ("full/r-consortium.zip", 12),
        ("full/redhat-csaf.zip", 37),
        ("specs/csaf", 19),
        ("specs/osv", 0),
        ("specs/purl", 0),
    ],
)
def test_every_record_is_read(path, count):
    found = readings(f"corpus/{path}")
    assert [rejection for reading in found for rejection in reading.rejections] == []
    assert sum(len(reading.records) for reading in found) == count
    for reading in found:
        check(reading)
