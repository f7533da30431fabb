import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.queries.stored_scoreboard import stored_scoreboard
from concelier_pipeline.queries.tables.scoreboard import scoreboard_lines
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, kev
from concelier_pipeline_tests.support.small_histories import advisory, backfilled, two_sources


def scoreboard(pipeline, as_of=None):
    with pipeline.store() as store:
        lines = list(scoreboard_lines(catalog_of(store, as_of)))
        assert stored_scoreboard(catalog_of(store, as_of)) == lines
    return {(line.source, line.other): line for line in lines}


def pysec(number, **fields):
    return advisory(f"PYSEC-{number}", cve(number), **fields)


def ghsa(number, **fields):
    return advisory(f"GHSA-{number}", cve(number), **fields)


def firsts(line):
    return line.compared, line.was_first, line.same_day, line.was_later


def test_sources_are_compared_only_over_the_days_that_both_histories_cover(pipeline, tmp_path):
    backfilled(
        pipeline,
        tmp_path,
        pypa={
            "01-01": [pysec(1)],
            "02-01": [pysec(2), pysec(3)],
            "03-05": [pysec(4), pysec(5), pysec(6)],
            "03-20": [pysec(7), pysec(8), pysec(9)],
        },
        github={
            # Flaws 1 and 2 were PyPA's before GitHub's history began, and flaws 3 and 9 were already in GitHub's.
            "03-01": [ghsa(3), ghsa(9)],
            "03-05": [ghsa(1), ghsa(2), ghsa(4)],
            "03-07": [ghsa(5), ghsa(7)],
            "03-15": [ghsa(6)],
            # PyPA's history has ended by now.
            "04-01": [ghsa(8)],
        },
    )
    lines = scoreboard(pipeline)
    theirs, ours = lines["ghsa", "pysec"], lines["pysec", "ghsa"]
    assert (firsts(theirs), firsts(ours)) == ((4, 1, 1, 2), (4, 2, 1, 1))
    assert (theirs.median_days_later, theirs.p90_days_later, ours.median_days_later) == (6, 10, 13)
    assert (ours.since[:10], ours.until[:10], ours.flaws) == ("2021-03-01", "2021-03-20", 8)
    assert (lines["pysec", None].flaws, firsts(lines["pysec", None])) == (9, firsts(ours))
    earlier = scoreboard(pipeline, "2021-03-10")["ghsa", "pysec"]
    assert (firsts(earlier), earlier.until) == ((2, 0, 1, 1), None)


def test_in_sum_a_source_is_first_only_if_it_was_ahead_of_all_others(embedded, tmp_path):
    def history(day, name):
        return {
            "03-01": [advisory(f"{name}-0")],
            day: [advisory(f"{name}-1", cve(1))],
            "03-31": [advisory(f"{name}-2")],
        }

    backfilled(embedded, tmp_path, a=history("03-03", "GHSA"), b=history("03-05", "PYSEC"), c=history("03-09", "OSV"))
    lines = scoreboard(embedded)
    assert firsts(lines["pysec", "osv"]) == (1, 1, 0, 0)
    assert [lines[source, None].median_days_later for source in ("ghsa", "pysec", "osv")] == [None, 2, 6]


def test_only_changes_of_meaning_in_the_common_days_count(embedded, tmp_path):
    spelled_out = pysec(2)
    spelled_out["affected"][0]["versions"] = ["1.0"]
    backfilled(
        embedded,
        tmp_path,
        pypa={
            "01-01": [pysec(1, fixed="1.0"), pysec(2), pysec(3, vector=MEDIUM), pysec(4, fixed="1.0")],
            "02-01": [pysec(1)],
            "03-05": [spelled_out, pysec(3, vector=CRITICAL), pysec(4, vector=MEDIUM)],
        },
        github={"03-01": [ghsa(number) for number in (1, 2, 3, 4)], "03-31": [ghsa(1, fixed="3.0")]},
    )
    changes = {pair: (line.range_changed, line.rating_changed) for pair, line in scoreboard(embedded).items()}
    assert changes == {
        ("pysec", None): (2, 1),
        ("pysec", "ghsa"): (1, 1),
        ("ghsa", None): (1, 0),
        ("ghsa", "pysec"): (0, 0),
    }


def test_a_source_yields_only_while_the_other_could_have_yielded_too(embedded, tmp_path):
    backfilled(
        embedded,
        tmp_path,
        pypa={"03-01": [pysec(1, fixed="1.0"), pysec(2, fixed="1.0")], "03-10": [pysec(1)]},
        github={"03-01": [ghsa(1), ghsa(2)], "03-20": [ghsa(2, fixed="1.0")]},
    )
    lines = scoreboard(embedded)
    assert {(source, line.conflicts, line.yielded) for (source, _), line in lines.items()} == {
        ("pysec", 1, 1),
        ("ghsa", 1, 0),
    }


def test_a_renamed_product_of_kev_is_no_change_of_a_range(embedded):
    renamed = kev([1], day=2)
    renamed["vulnerabilities"][0]["product"] = "Gadget"
    embedded.run(kev([1]))
    embedded.run(renamed)
    assert scoreboard(embedded)["kev", None].range_changed == 0


def test_the_past_writes_no_tables_and_tells_where_a_history_had_ended(embedded, tmp_path, home):
    backfilled(embedded, tmp_path, pypa={"03-01": [pysec(1)], "03-20": []})
    with embedded.store() as store:
        for day in ("2021-03-10", "2021-04-01"):
            assert stored_scoreboard(catalog_of(store, day)) == list(scoreboard_lines(catalog_of(store, day)))
        assert stored_scoreboard(catalog_of(store, "2021-04-01"))[0].until
    assert not (home / "tables").exists()


def test_one_load_compares_nothing(embedded):
    embedded.run(pysec(1), ghsa(1))
    assert {(line.flaws, line.compared, line.until) for line in scoreboard(embedded).values()} == {(1, 0, None)}


@pytest.mark.parametrize("as_of", [None, "2021-04-01"])
def test_the_frame_and_sql_have_the_scoreboard(embedded, tmp_path, as_of):
    two_sources(embedded, tmp_path)
    advisories = Advisories(as_of=as_of)
    assert list(advisories.scoreboard().was_first) == [1, 1, 0, 0]
    found = advisories.sql(
        "SELECT source, median_days_later, yielded FROM scoreboard WHERE other IS NULL AND was_later"
    )
    assert found.to_numpy().tolist() == [["pysec", 5, 1]]
