from concelier_pipeline.model.reading import Catalogue, Reading
from concelier_pipeline_tests.formats.samples import kev, kev_catalogue, observe, read, without

RELEASED = "2099-04-01T17:00:00.123400Z"


def test_an_entry():
    seen = observe(kev())
    assert (seen.source, seen.published_at, seen.modified_at) == ("kev", "2099-04-01T00:00:00.000000Z", None)
    assert seen.general.references == tuple(f"https://example.org/{page}" for page in "abc")
    assert [entry.package for entry in seen.general.affected] == ["Quill Pad"]


def test_a_catalogues_own_fields_are_no_part_of_an_entry():
    assert read(kev_catalogue(kev())) == Reading(read(kev()).records, [], Catalogue(RELEASED, complete=True))


def test_an_empty_catalogue_is_fine():
    assert read(kev_catalogue()) == Reading(catalogue=Catalogue(RELEASED, complete=True))


def test_a_wrong_count_or_a_bad_entry_makes_it_incomplete():
    assert not read(kev_catalogue(kev(), count=2)).catalogue.complete
    reading = read(kev_catalogue(kev(), without(kev(), "cveID")))
    assert (len(reading.records), reading.catalogue.complete) == (1, False)
    assert [rejection.cause for rejection in reading.rejections] == ["KEV record: `cveID` is missing"]
