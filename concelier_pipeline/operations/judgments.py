"""Validates what a decision and a VEX statement both need: a reason, an author and an expiry."""

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.text import shortened
from concelier_pipeline.model.times import now, parse_time

MAX_WHY_LENGTH, MAX_AUTHOR_LENGTH = 4000, 200


def checked_why_and_author(why: str, author: str) -> tuple[str, str]:
    for name, words, most in (("reason in words", why, MAX_WHY_LENGTH), ("author", author, MAX_AUTHOR_LENGTH)):
        # Bytes that are not valid text arrive as lone surrogates.
        if not 0 < len(words.strip()) <= most or any("\ud800" <= c <= "\udfff" for c in words):
            raise UsageError(f"give the {name}, as text of at most {most:,} characters")
    return why.strip(), author.strip()


def checked_expiry(text: str) -> str:
    try:
        expires_at = parse_time(text)
    except ValueError:
        raise UsageError(f"the expiry {shortened(text)!r} is not a date such as 2027-06-30") from None
    if expires_at <= now():
        raise UsageError(f"the expiry {expires_at[:19]}Z has already passed")
    return expires_at
