from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline_tests.formats.test_fuzz import check
from concelier_pipeline_tests.support.paths import shared

RECORDS = {
    "full/cisa-kev.zip": 1404,
    "full/curl.zip": 136,
    "full/cve5-go.zip": 236,
    "full/nvd.zip": 306,
    "full/r-consortium.zip": 12,
    "full/redhat-csaf.zip": 37,
    "specs/csaf": 19,
    "specs/osv": 0,
    "specs/purl": 0,
}


def test_every_record_is_read():
    counts = dict.fromkeys(RECORDS, 0)
    for path in RECORDS:
        for reading in map(read_file, iter_files([shared(f"corpus/{path}")])):
            assert reading.rejections == [], path
            check(reading)
            counts[path] += len(reading.records)
    assert counts == RECORDS
