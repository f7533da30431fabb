import pandas as pd
import pytest

from concelier_pipeline import Advisories, UsageError
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.queries.tables.tidy import TABLES
from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, epss_text, osv

COUNT = "SELECT count(*) AS n FROM linksets"


def written(home):
    return {file: file.stat().st_mtime_ns for file in home.rglob("*.parquet")}


def test_tables_are_written_when_asked_for_and_reused_until_they_change(pipeline, home):
    first = pipeline.run(osv("GHSA-a", cve(1)))
    assert written(home) == {}
    assert Advisories().sql(COUNT).n[0] == 1
    files = written(home)
    assert [file.name for file in files] == ["linksets.parquet"]
    pipeline.run(osv("GHSA-a", cve(1)), full=True)
    assert (Advisories().sql(COUNT).n[0], written(home)) == (1, files)

    pipeline.run(InputFile("scores.csv", epss_text(1, {1: 0.5}).encode()))
    assert Advisories().sql("SELECT epss FROM linksets").epss[0] == 0.5
    assert len(Advisories().sql("FROM observations")) == 1
    pipeline.ingest(osv("GHSA-b", cve(2)))
    with pytest.warns(UserWarning, match="this answer lacks: 1"):
        assert len(Advisories().sql("FROM observations")) == 2
    pipeline.run()
    assert [Advisories(as_of=as_of).sql(COUNT).n[0] for as_of in (None, first.id)] == [2, 1]


def test_old_files_do_not_pile_up(embedded, home):
    for number in range(7):
        embedded.run(osv(f"GHSA-{number}"))
        Advisories().sql(COUNT)
    assert len(written(home)) == 4


def test_every_table_is_the_frame_of_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "it's [a] home=1"))
    Pipeline(load_settings()).run(osv("GHSA-a", cve(1), vector=CRITICAL, package="widget", urls=["https://a.example"]))
    advisories = Advisories()
    assert set(advisories.sql("SHOW TABLES").name) == set(TABLES)
    for name, file in advisories.parquet_files().items():
        frame, asked = getattr(advisories, name)(), advisories.sql(f"SELECT * FROM {name.upper()};")
        assert list(asked.columns) == list(frame.columns) == list(pd.read_parquet(file).columns)
        assert len(asked) == len(frame)
    assert advisories.sql("SELECT record ->> 'id' AS id FROM upstream_records").id[0] == "GHSA-a"
    assert advisories.sql("PIVOT (SELECT kind FROM linksets) ON kind USING count(*);").flaw[0] == 1


@pytest.mark.parametrize(
    "query",
    [
        "DROP VIEW linksets",
        "COPY linksets TO '{folder}/out.csv'",
        "COPY (PIVOT linksets ON kind USING count(*)) TO '{file}' (USE_TMP_FILE false)",
        "SELECT 1; COPY linksets TO '{file}'",
        "FROM read_text('{folder}/secret.txt')",
        "FROM glob('{folder}/*')",
        "ATTACH '{folder}/out.db'",
        "SET enable_external_access = true",
        "FROM query_table('sco' || 'res')",
        "FROM nowhere",
        "",
    ],
)
def test_a_query_reads_the_tables_and_does_nothing_else(embedded, tmp_path, home, query):
    embedded.run(osv("GHSA-a"))
    (tmp_path / "secret.txt").write_text("secret")
    file, files = Advisories().parquet_files()["linksets"], written(home)
    with pytest.raises(UsageError):
        Advisories().sql(query.format(folder=tmp_path, file=file))
    assert (list(tmp_path.glob("out.*")), written(home)) == ([], files)


def test_the_command_gives_rows_as_json_csv_and_a_table(embedded):
    embedded.run(osv("GHSA-a", cve(1), summary="=1+1 [bold]", vector=CRITICAL, package="widget"))
    query = "SELECT title, severity, 1.5 AS d, modified_at, ecosystems, cna FROM linksets"
    assert concelier_json("sql", query) == [
        {
            "title": "=1+1 [bold]",
            "severity": 9.8,
            "d": 1.5,
            "modified_at": "2025-01-01T00:00:00Z",
            "ecosystems": ["npm"],
            "cna": None,
        }
    ]
    assert concelier("sql", query, "--format", "csv").stdout.splitlines()[1].startswith("'=1+1 [bold],9.8,1.5,")
    assert "=1+1 [bold]" in concelier("sql", query).stdout
    assert "use AS" in concelier("sql", "SELECT 1 AS a, 2 AS a", "--json", status=2).stderr
    assert "The tables are" in concelier("sql", "FROM flaws", status=2).stderr


@pytest.mark.parametrize(
    ("condition", "bands"),
    [
        ("band >= 'high'", ["high", "critical"]),
        ("band >= ('high')", ["high", "critical"]),
        ("band >= /* or worse */ $$high$$", ["high", "critical"]),
        ("band >= 'high'::band", ["high", "critical"]),
        ("band >= lower('HIGH')::band", ["high", "critical"]),
        ("NOT band < 'high' AND linkset >= 'A'", ["high", "critical"]),
        ("band NOT BETWEEN 'none' AND 'medium'", ["high", "critical"]),
        ("coalesce(band, 'none') >= 'high'", ["high", "critical"]),
        ("greatest(band, 'high') = 'high'", ["medium", "high"]),
        ("length(band) > 4", ["medium", "critical"]),
        ("'high' > band", ["medium"]),
        ("band BETWEEN 'medium' AND 'high'", ["medium", "high"]),
        ("band = (SELECT max(band) FROM linksets)", ["critical"]),
        ("band IN ('high') AND length('> ''high''') = 8", ["high"]),
    ],
)
def test_bands_compare_by_gravity(embedded, condition, bands):
    embedded.run(*(osv(f"GHSA-{number}", vector=vector) for number, vector in enumerate((HIGH, CRITICAL, MEDIUM))))
    assert Advisories().sql(f"SELECT band FROM linksets WHERE {condition} ORDER BY band").band.tolist() == bands


def test_a_band_is_never_ordered_as_text(embedded):
    embedded.run(osv("GHSA-a", vector=CRITICAL))
    conditions = [
        "band >= lower('HIGH')",
        "band >= 'HIGH'",
        "band >= 'hi' || 'gh'",
        "band >= (SELECT 'high')",
        "band >= ANY (SELECT 'high')",
        "band >= ALL (['high'])",
        "band BETWEEN 'high' AND 'worst'",
        "band::VARCHAR >= 'high'",
        "upper(band) >= 'HIGH'",
        "coalesce(band, 'unrated') >= 'high'",
        "(band, 1) >= ('high', 1)",
        "least(band, lower('HIGH')) = 'high'",
    ]
    for query in [
        *(f"FROM linksets WHERE {condition}" for condition in conditions),
        "FROM linksets JOIN (VALUES ('high')) AS limits(lowest) ON band >= lowest",
        "FROM query($$FROM linksets WHERE band >= 'high'$$)",
        "PIVOT (FROM linksets WHERE band >= 'high') ON kind USING count(*)",
    ]:
        with pytest.raises(UsageError, match="band"):
            pytest.fail(f"{query} gave {Advisories().sql(query)}")
    pivot = "PIVOT (SELECT kind FROM linksets WHERE band >= 'high') ON kind IN ('flaw') USING count(*)"
    assert Advisories().sql(pivot).flaw[0] == 1


def test_intervals_are_printed_and_a_date_that_cannot_be_is_refused(embedded):
    embedded.run(osv("GHSA-a"))
    assert concelier_json("sql", "SELECT INTERVAL 3 DAY AS gap, 1 AS n") == [{"gap": "3 days", "n": 1}]
    assert "VARCHAR" in concelier("sql", "SELECT DATE '99999-01-01'", status=2).stderr
