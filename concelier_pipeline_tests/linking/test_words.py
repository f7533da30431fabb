import pytest

from concelier_pipeline.linking.words import words_in


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Use-after-free in a_b()", {"use", "after", "free", "in", "a", "b"}),
        ("Café\u2019s \u201cnaïve\u201d parser", {"cafe", "s", "naive", "parser"}),
        ("half\ud800pair", {"half", "pair"}),
        ("see CWE-79", {"see", "cwe", "79", "cwe79"}),
        (f"{'a' * 48} {'a' * 60} {'b' * 49}", {"a" * 48, "b" * 48}),
    ],
)
def test_text_is_split_into_plain_words(text, words):
    assert words_in(text) == words
