import hashlib

import zstandard

from concelier_pipeline.store.dictionary import DICTIONARY
from concelier_pipeline.store.packing import compress, decompress, pack_observation, unpack_observation
from concelier_pipeline_tests.formats.samples import EVERY_FORMAT, observe
from concelier_pipeline_tests.support.records import cve, erratum


def test_the_dictionary_never_changes_since_stored_values_need_it():
    assert hashlib.sha256(DICTIONARY).hexdigest()[:16] == "b027d4e938e18880"


def test_what_was_packed_without_the_dictionary_still_unpacks():
    text = b'{"advisoryId":"CVE-2099-1","conflicts":[]}' * 3
    assert decompress(zstandard.compress(text, 1)) == decompress(compress(text)) == text


def test_observations_come_back_as_they_were_packed():
    for record in (*(make() for make in EVERY_FORMAT), erratum({1: "ab", 2: "cba", 3: ""})):
        observation = observe(record)
        assert unpack_observation(pack_observation(observation)) == observation


def test_products_that_flaws_have_in_common_are_in_memory_once():
    observation = unpack_observation(pack_observation(observe(erratum({1: "ab", 2: "cb"}))))
    first, second = (observation.by_cve[cve(number)].affected for number in (1, 2))
    assert first[1] is second[1]
    assert [entry.package for entry in observation.everything().affected] == ["redhat/a", "redhat/b", "redhat/c"]
