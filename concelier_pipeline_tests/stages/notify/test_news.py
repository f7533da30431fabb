"""What a message says."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from concelier_pipeline import Advisories
from concelier_pipeline.model.message import inert
from concelier_pipeline.operations.watch import put_watch
from concelier_pipeline_tests.support.mail import running_mail_server
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, kev, osv
from concelier_pipeline_tests.support.sboms import openvex, statement

PAGES = "https://flaws.example/"
HOSTILE = "<!channel> @everyone <at>all</at> [fix](https://evil.example/x) www.evil.example <img src=x> *now*\n# Title"


def flaw(number, vector=None, **fields):
    return osv(f"GHSA-{number}", cve(number), **{"package": "widget", "vector": vector} | fields)


def test_a_run_gives_one_message_with_the_gravest_flaw_first(shop, hook):
    shop.watch("api", "pkg:npm/widget@1.0.0", "pkg:npm/widget@1.1.0")
    shop.run()
    shop.configure(hook.url, pages_url=PAGES)
    shop.run(
        flaw(1, MEDIUM), flaw(2, CRITICAL, summary="Runs code"), flaw(3, MEDIUM), kev([3]), *map(flaw, range(4, 9))
    )
    (message,) = hook.take()
    assert message.startswith("Concelier (default): 24 new findings\n")
    assert re.findall(r"^CVE-\S+(?=,)", message, re.MULTILINE) == [cve(3), cve(2), cve(1), cve(4), cve(5)]
    assert (
        f"{cve(2)}, critical: Runs code\nNew in api, shop: widget 1.0.0, widget 1.1.0; fixed in 2.0.0\n"
        f"{PAGES}t/default/flaws/{cve(2)}\n"
    ) in message
    assert message.endswith(f"3 more flaws: 3 unrated\n{PAGES}t/default/watches")
    shop.run()
    shop.run(full=True)
    assert hook.take() == []


def test_only_a_change_for_the_worse_is_told(shop, hook):
    shop.run(flaw(1, MEDIUM), flaw(2), flaw(3))
    shop.configure(hook.url)
    shop.run(flaw(1, HIGH, day=2), flaw(2, CRITICAL, day=2), flaw(3, MEDIUM, day=2))
    (message,) = hook.take()
    assert re.findall(r"Worse in shop \((.*?)\)", message) == ["was unrated", "was medium"]
    assert ("http" in message, message.endswith("concelier watch show shop --tenant default")) == (False, True)
    shop.run(flaw(1, MEDIUM, day=3), flaw(2, CRITICAL, day=3, span=("0", "3.0.0")), flaw(3, day=3, span=("0", "0.1.0")))
    assert hook.take() == []
    shop.run(kev([1]))
    assert "Worse in shop (now known exploited)" in hook.take()[0]


def test_a_finding_whose_statement_is_withdrawn_is_reopened(shop, hook):
    shop.run(flaw(1, HIGH))
    shop.configure(hook.url)
    for document in (json.dumps(openvex(statement(cve(1), "pkg:npm/widget@1.0.0"))).encode(), None):
        with shop.store() as store:
            put_watch(store, "shop", None, {"vex.json": document}, "tester")
        shop.run()
    (message,) = hook.take()
    assert "1 reopened finding" in message
    assert "Reopened in shop (its VEX statement no longer applies): widget 1.0.0" in message


def test_a_finding_whose_correction_ends_is_reopened(shop, hook):
    shop.run(flaw(1, HIGH), flaw(2, HIGH))
    for number in (1, 2):
        Advisories().correct(cve(number), "pkg:npm/widget", not_affected=True, why="The bug is elsewhere.")
    shop.configure(hook.url)
    Advisories().correct(cve(1), "pkg:npm/widget", withdraw=True, why="It is here after all.")
    shop.run(flaw(2, HIGH, day=2, span=("0", "3.0.0")))
    assert re.findall(r"^(\w+) in shop(.*?): widget", "\n".join(hook.take()), re.MULTILINE) == [
        ("Reopened", " (a correction no longer clears it)"),
        ("Reopened", " (ghsa GHSA-2 changed its claim, which reopened a correction)"),
    ]


def test_a_band_holds_back_no_unrated_or_exploited_finding(shop, hook, other_hook):
    shop.watch("api", "pkg:npm/gadget@1.0.0")
    shop.run()
    shop.configure({"url": hook.url, "min_band": "high"}, {"url": other_hook.url, "watches": ["api", "shpo"]})
    report = shop.run(flaw(1, MEDIUM), flaw(5, MEDIUM)).emitted.messages
    assert (hook.take(), other_hook.take()) == ([], [])
    assert report.troubles == ["Watches that destination 2 (json) names, and that do not exist: shpo"]
    shop.run(flaw(2), flaw(3, MEDIUM), flaw(4, HIGH, package="gadget"), kev([1]), flaw(5, day=2))
    assert re.findall(r"CVE-\S+\d", hook.take()[0]) == [cve(1), cve(4), cve(2), cve(5)]
    assert re.findall(r"CVE-\S+\d", other_hook.take()[0]) == [cve(4)]


def test_a_new_watch_is_summed_up_and_displaces_no_other_news(shop, hook):
    shop.run(*(flaw(number, CRITICAL, package="gadget") for number in range(1, 31)), kev([7]))
    shop.configure(hook.url, pages_url=PAGES)
    shop.watch("api", "pkg:npm/gadget@1.0.0", "pkg:pypi/uncovered@1")
    shop.run(flaw(40, MEDIUM))
    (message,) = hook.take()
    assert message.startswith(f"Concelier (default): 1 new finding, 1 new watch\n{cve(40)}, medium")
    assert (
        "New watch api: 30 findings (30 critical; 1 known exploited)\n"
        f"Gravest: {cve(7)}, {cve(1)}, {cve(2)}. Not checked: 1 component\n{PAGES}t/default/watches/api"
    ) in message
    shop.watch("shop", "pkg:npm/gadget@1.0.0")
    shop.run()
    assert hook.take()[0].startswith("Concelier (default): 30 new findings\n")


def test_a_new_watch_without_findings_is_told_once_with_what_was_not_checked(shop, hook, other_hook):
    shop.configure(hook.url, {"url": other_hook.url, "min_band": "high"})
    shop.watch("clean", "pkg:npm/gadget@1.0.0")
    shop.watch("blind", "pkg:pypi/uncovered@1")
    hook.status = 503
    assert shop.run().emitted.messages.waiting == 1
    hook.status = 200
    shop.run()
    shop.run(full=True)
    blind = "New watch blind: no open findings in 0 checked components. Not checked: 1 component"
    clean = "New watch clean: no open findings in 1 checked component"
    assert [message.split("\n")[1:-1] for message in hook.take()] == [[blind, clean]]
    assert [message.split("\n")[1:-1] for message in other_hook.take()] == [[blind]]
    shop.watch("mixed", "pkg:npm/trifle@1.0.0", "pkg:pypi/uncovered@1")
    shop.run(flaw(1, MEDIUM, package="trifle"))
    assert ["New watch mixed: 1 finding" in message for message in other_hook.take()] == [True]


@pytest.mark.parametrize("stale_feeds", [[], ["osv:npm"]])
def test_lost_coverage_is_told_once_even_if_a_feed_was_stale_before(shop, hook, stale_feeds):
    shop.configure(feeds=stale_feeds)
    shop.run_whole(flaw(1, HIGH), allow_removals=True)
    shop.configure({"url": hook.url, "min_band": "high"}, feeds=stale_feeds)
    shop.run_whole(osv("GHSA-no-package"), allow_removals=True)
    shop.run()
    (message,) = hook.take()
    assert "1 finding in shop closed for lack of coverage, not by a fix" in message
    assert "Coverage of npm is lost in shop: the tenant no longer holds an advisory database for it" in message


def test_upstream_text_stays_text_in_mail_markdown_and_html(shop, hook, other_hook):
    with running_mail_server() as server:
        urls = f"{hook.url}?format=markdown", f"{other_hook.url}?format=html", server.url
        shop.configure(*urls, pages_url=PAGES)
        shop.run(flaw(1, HIGH, summary=HOSTILE))
    (mail,), (markdown,), (html,) = server.mails, hook.take(), other_hook.take()
    assert (mail["Subject"], mail.get_content_type()) == ("Concelier (default): 1 new finding", "text/plain")
    rendered = MarkdownIt().render(markdown)
    assert set(re.findall(r"<(\w+)", rendered)) == {"p", "a"}
    assert re.findall(r'href="(.*?)"', rendered) == [
        f"{PAGES}t/default/{path}" for path in (f"flaws/{cve(1)}", "watches/shop")
    ]
    assert set(re.findall(r"<(\w+)", html)) == {"br"}
    for text in (mail.get_content(), markdown, html):
        assert "everyone" in text
        assert not re.search(r"<!|@|evil\.example|https://evil|\*", text)


@given(st.lists(st.sampled_from([*"<>@&#;[](){}`*_~|\\:/.!-\n\u202e 1", "ab", "http", "com"])).map("".join))
def test_no_text_is_read_as_markup(text):
    line = f"Flaw: {inert(text)} end"
    (paragraph,) = MarkdownIt().enable("strikethrough").parseInline(line)
    assert [(token.type, token.content) for token in paragraph.children] == [("text", line)]
    assert not re.search(r"[<@\n\u202e]|://|\w\.com", line)


@pytest.mark.parametrize("text", ["1:2.36-9+deb12u4", "1.0~rc1", "RHSA-2024:1234", "snake_case, in C#: a flaw."])
def test_versions_and_plain_words_are_kept(text):
    assert inert(text) == text


def test_a_message_is_shortened_to_what_the_service_takes(shop, hook, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 300)
    shop.configure(hook.url)
    shop.run(*(flaw(number, HIGH, summary="Long words. " * 50) for number in range(1, 9)))
    (message,) = hook.take()
    assert (len(message) <= 300, "…" in message, "7 more flaws: 7 high" in message) == (True, True, True)
