import re
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import dagster as dg
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from concelier_pipeline import Advisories
from concelier_pipeline.definitions import defs
from concelier_pipeline.defs.display.markdown import literal, table
from concelier_pipeline.defs.display.page_links import remember_port
from concelier_pipeline.defs.display.picture import pair_chart
from concelier_pipeline.defs.instance.stored_links import update_stored_links
from concelier_pipeline.queries.overview import MOST_LISTED, Pair, overview
from concelier_pipeline.store.protocol import get_one
from concelier_pipeline.store.tables import LINKSETS
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, kev, osv, write

EXPORTS = {"observations": "observations", "linksets": "linksets", "linkset_cache": "cache", "emitted_events": "events"}


def rated(number, ours, theirs, day=1):
    return [
        osv(f"GHSA-{number}", cve(number), vector=ours, day=day),
        osv(f"PYSEC-{number}", cve(number), vector=theirs, day=day),
    ]


def materializations(result):
    events = result.get_asset_materialization_events()
    return {event.asset_key.to_user_string(): event.materialization for event in events}


def picture_labels(markdown):
    svg = ElementTree.fromstring(b64decode(re.search(r"base64,(.*)\)", markdown)[1]))
    return [text.text for text in svg.findall("{*}text")]


@pytest.mark.parametrize("asset", EXPORTS)
def test_each_asset_describes_itself_and_its_real_columns(embedded, asset):
    embedded.run(*rated(1, CRITICAL, MEDIUM))
    spec = defs.resolve_assets_def(asset).get_asset_spec()
    assert spec.description
    assert spec.kinds == {"python", "sqlite"}
    columns = {column.name for column in spec.metadata["dagster/column_schema"].columns}
    assert columns == set(embedded.export(EXPORTS[asset])[0])


def test_materializations_show_counts_changes_and_disagreements(embedded, run_job):
    embedded.ingest(*rated(1, CRITICAL, MEDIUM), *rated(2, CRITICAL, HIGH), *rated(3, HIGH, HIGH), kev([2]))
    shown = {
        asset: {key: entry.value for key, entry in one.metadata.items()}
        for asset, one in materializations(run_job("pipeline")).items()
    }
    assert shown.pop("epss")["dagster/row_count"] == shown.pop("findings")["dagster/row_count"] == 0
    assert {asset: one["dagster/row_count"] for asset, one in shown.items()} == dict(
        zip(EXPORTS, (7, 3, 3, 7), strict=True)
    )
    assert all("| `ghsa` | 3 |" in one["by source"] for one in shown.values())
    linksets = shown["linksets"]
    assert linksets["changed"] == "3 linksets published"
    assert "| `severity-disagree` | 2 | +2 |" in linksets["conflicts by reason"]
    assert picture_labels(linksets["how often ratings differ"]) == ["ghsa v nvd (2 of 3) 67%"]
    link = "[`{0}`](http://127.0.0.1:3001/t/default/flaws/{0})".format
    assert linksets["widest disagreements"].splitlines() == [
        f"- {link(cve(1))} 2 bands apart: **`9.8`** `ghsa`; **`5.3`** `pysec (relays nvd)`",
        f"- {link(cve(2))} known exploited, 1 band apart: **`9.8`** `ghsa`; **`7.5`** `pysec (relays nvd)`",
    ]
    assert f"- {link(cve(3))} `created`" in linksets["changed advisories"]


def test_a_run_lists_what_it_changed_and_no_earlier_runs_changes(embedded, run_job, tmp_path, home):
    embedded.run(*rated(1, HIGH, HIGH), *rated(2, HIGH, HIGH))
    (home / "concelier.toml").write_text('pages_url = "https://flaws.example/"')
    folder = write(tmp_path / "input", *rated(1, HIGH, MEDIUM, day=2)[1:])
    shown = materializations(run_job("pipeline", paths=[str(folder)]))
    assert [shown[asset].metadata["changed advisories"].value for asset in ("observations", "linksets")] == [
        "- [`PYSEC-1`](https://flaws.example/t/default/flaws/PYSEC-1) `revised in pysec`\n",
        f"- [`{cve(1)}`](https://flaws.example/t/default/flaws/{cve(1)}) "
        "`updated, cvss-disagree opened, severity-disagree opened`\n",
    ]


def test_data_versions_change_with_the_data_and_only_then(embedded, run_job):
    def versions():
        return {one.tags["dagster/data_version"] for one in materializations(run_job("pipeline")).values()}

    embedded.ingest(*rated(1, CRITICAL, MEDIUM))
    first = versions()
    assert versions() == first
    embedded.ingest(*rated(1, HIGH, HIGH, day=2))
    assert len(first | versions()) == 10


def test_the_overview_has_the_runs_changes_and_the_widest_disagreements(pipeline):
    wide = [record for number in range(1, 13) for record in rated(number, CRITICAL, MEDIUM)]
    pipeline.run(*wide, *rated(20, CRITICAL, HIGH), osv("GO-1"))
    settled = [record for number in range(4, 13) for record in rated(number, HIGH, HIGH, day=2)]
    pipeline.ingest(*settled, *rated(21, HIGH, MEDIUM), kev([21]), osv("GO-1", cve(1), day=2))
    before = pipeline.state().tally
    pipeline.run()
    with pipeline.store() as store:
        shown = overview(store, before)
    assert shown.counts("reason")["severity-disagree"] == (5, -8)
    assert len(wide) / 2 > MOST_LISTED
    assert [linkset.advisory_id for linkset in shown.widest] == [cve(number) for number in (3, 2, 1, 21, 20)]


def test_a_decided_conflict_gives_its_place_to_the_next_open_one(embedded):
    embedded.run(*(record for number in range(1, 13) for record in rated(number, CRITICAL, MEDIUM)))
    Advisories().decide(cve(12), "severity-disagree", prefer="ghsa", why="Read the code.")
    Advisories().decide(cve(11), "cvss-disagree", prefer="ghsa", why="This is not its gravest conflict.")
    with embedded.store() as store:
        shown = overview(store, {})
    for linksets in (shown.gravest, shown.widest):
        assert [linkset.advisory_id for linkset in linksets] == [cve(number) for number in range(11, 1, -1)]


def test_the_links_of_earlier_runs_follow_the_pages_to_another_port(embedded, run_job, instance):
    embedded.ingest(*rated(1, CRITICAL, MEDIUM))
    run_id, key = run_job("pipeline").run_id, dg.AssetKey("linksets")
    for port in (300, 3001, 30011):
        remember_port(embedded.settings, port)
        update_stored_links(instance, embedded.settings)
        views = (
            instance.all_logs(run_id),
            instance.fetch_materializations(key, limit=1).records,
            instance.get_latest_materialization_event(key),
        )
        assert [set(re.findall(r"127\.0\.0\.1:(\d+)", dg.serialize_value(view))) for view in views] == [{str(port)}] * 3


def test_the_picture_stays_short_enough_for_the_ui_to_show_it():
    pairs = [Pair(f"csaf-publisher-{number}.example", "ghsa", 100_000 - number, 1000 * number) for number in range(40)]
    markdown, caption = (entry.value for entry in pair_chart(pairs))
    assert f"only {len(picture_labels(markdown))} of 40 pairs" in caption
    assert "only" not in pair_chart(pairs[:2])[1].value
    assert len(markdown) < 1000
    assert picture_labels(markdown)[-1] == "csaf-publisher-0.example v ghsa (0 of 100,000) 0%"


@pytest.mark.parametrize(
    "text", ["![x](https://example.org/x)", "a` <img src=x> `b", "a | b\n\n# c", "\\`[x](y)", "ends in \\", "``"]
)
def test_upstream_text_stays_text_in_one_cell(text):
    html = MarkdownIt().enable("table").render(table(("a", "b"), [(literal(text), "end")]).value)
    assert re.search(r"<td[^>]*><code>[^<]*</code></td>\s*<td[^>]*>end</td>\s*</tr>\s*</tbody>\s*</table>\s*$", html)


def test_a_failed_check_names_the_linkset_and_blocks_the_rest(embedded, run_job):
    embedded.run(*rated(1, CRITICAL, MEDIUM), *rated(2, HIGH, HIGH))
    with embedded.store() as store:
        store.put(LINKSETS, [replace(get_one(store, LINKSETS, cve(1)), body=b"damaged")])
    result = run_job("pipeline")
    failed = [check for check in result.get_asset_check_evaluations() if not check.passed]
    assert {check.check_name for check in failed} == {"determinism", "conflict_reason_codes"}
    for words in (words for check in failed for words in (check.description, check.metadata["faults"].value)):
        assert cve(1) in words
        assert cve(2) not in words
    assert set(materializations(result)) == {"observations", "epss"}
    assert run_job("replay").success
    assert embedded.faults() == {}


def test_tables_are_written_by_their_own_job_alone_and_list_their_columns(embedded, run_job, home):
    embedded.ingest(*rated(1, CRITICAL, MEDIUM))
    assert "tables" not in materializations(run_job("pipeline"))
    assert not (home / "tables").exists()
    first, again = (materializations(run_job("write_tables"))["tables"] for _ in range(2))
    assert first.tags["dagster/data_version"] == again.tags["dagster/data_version"]
    assert first.metadata["scoreboard"].value.endswith("/t/default/scoreboard")
    assert "| 1 | 0 | 0 | 0 of 0 |" in first.metadata["who changed or yielded"].value
    files = Path(first.metadata["path"].value).iterdir()
    written = {f"{file.stem}.{column}" for file in files for column in pd.read_parquet(file).columns}
    spec = defs.resolve_assets_def("tables").get_asset_spec()
    assert written == {column.name for column in spec.metadata["dagster/column_schema"].columns}
    assert {dep.asset_key.to_user_string() for dep in spec.deps} == {"linksets", "epss", "findings"}
