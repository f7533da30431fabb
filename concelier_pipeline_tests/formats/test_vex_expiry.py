import pytest

from concelier_pipeline.formats.vex.terms import Expiry, expiry_in


@pytest.mark.parametrize(
    "text",
    [
        "Expires 2020/01/31",
        "expires: 2020.1.31.",
        "Expiry date: 2020-01-31",
        "EXPIRATION=2020-01-31t01:00:00+01:00",
        "Expired on 2020-01-31",
        "expires_at: 2020-01-31",
        "Accepted until 2020-01-31",
        "Valid through  2020-01-31",
        "Expires 2099-01-01. Expires 2020-01-31.",
    ],
)
def test_a_date_that_starts_with_its_year_is_read(text):
    assert expiry_in(text) == Expiry("2020-01-31T00:00:00.000000Z")


@pytest.mark.parametrize(
    "text",
    [
        "Expires 01/02/2099",
        "Expires 2099-13-01",
        "Expires 2099-01-011",
        "Expires next week",
        "until 31 January 2020",
        "until 31.01.2020",
        "expired Jan 31, 2020",
        "Valid until the next audit",
    ],
)
def test_any_other_expiry_is_unreadable(text):
    assert expiry_in(f"Reviewed. {text}") == Expiry(unreadable=text)


@pytest.mark.parametrize(
    "text", ["", "Only expired certificates reach it.", "Unused until 2.0 is out.", "Expires: never", "No expiry."]
)
def test_prose_is_no_expiry(text):
    assert expiry_in(text) == Expiry()
