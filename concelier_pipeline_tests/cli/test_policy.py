from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.records import cve, osv


def test_a_preview_tells_what_would_change_and_writes_nothing(embedded, home, tmp_path):
    def stored():
        return {file: file.read_bytes() for file in home.rglob("*") if file.is_file()}

    embedded.run([osv(f"{prefix}-{n}", cve(n)) for prefix in ("GHSA", "GO") for n in (1, 2)], osv("GO-3"))
    (file := tmp_path / "ranking.toml").write_text("[ranks]\ngo = 0\nghas = 9")
    before = stored()
    found = concelier_json("policy", "preview", file)
    assert (found["changed"], found["linksets"], found["policy"]["ranks"]) == (2, 3, {"go": 0, "ghas": 9})
    assert found["changes"][1] == {
        "advisoryId": cve(2),
        "before": {"source": "ghsa", "advisoryId": "GHSA-2"},
        "after": {"source": "go", "advisoryId": "GO-2"},
        "decidedBy": "rank",
    }
    page = concelier("policy", "preview", file)
    assert page.stdout.startswith("2 of 3 linksets would get another first member")
    assert f"ghsa go rank 2 {cve(1)}, {cve(2)}" in " ".join(page.stdout.split())
    assert "no records from ghas" in page.stderr
    assert stored() == before


def test_a_file_that_says_nothing_of_the_tenant_is_pointed_out(embedded, tmp_path):
    embedded.run(osv("GO-1"))
    (file := tmp_path / "concelier.toml").write_text("[tenants.other.ranks]\ngo = 0")
    assert "sets no rank or confidence for tenant default" in concelier("policy", "preview", file).stderr
    assert "missing.toml" in concelier("policy", "preview", tmp_path / "missing.toml", status=1).stderr
