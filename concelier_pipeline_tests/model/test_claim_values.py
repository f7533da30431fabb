import pytest

from concelier_pipeline.model.claim_values import CvssValue, DisputedVersion


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (CvssValue(9.8, "3.1", ("AV:N", "AC:L")), "9.8 CVSS:3.1/AV:N/AC:L"),
        (CvssValue(10.0, "2"), "10.0 CVSS:2"),
        (DisputedVersion("pkg:npm/widget", "1.3.0"), "pkg:npm/widget@1.3.0"),
        (DisputedVersion("@acme/a@b", "1:2-3", "Server (x@y)"), "@acme/a@b@1:2-3 (Server (x@y))"),
    ],
)
def test_a_value_and_its_text(value, text):
    assert (str(value), type(value).parse(text)) == (text, value)
