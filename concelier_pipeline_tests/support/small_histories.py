"""Small invented histories of PyPI advisories, in the year 2021."""

from concelier_pipeline_tests.support.git import Repository
from concelier_pipeline_tests.support.records import cve, osv

WIDGET = "pkg:pypi/widget@1.5"


def advisory(advisory_id, *aliases, package="widget", fixed="2.0", **fields):
    ranges = [{"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": fixed}]}]
    affected = [{"package": {"ecosystem": "PyPI", "name": package}, "ranges": ranges}]
    return osv(advisory_id, *aliases, affected=affected, **fields)


def backfilled(pipeline, folder, **commits):
    """Each keyword names a repository, and has its commits by month and day: records, and the ids to delete."""
    repositories = {name: Repository(folder / name) for name in commits}
    for name, days in commits.items():
        for day, items in days.items():
            files = {f"{item}.json": None for item in items if isinstance(item, str)}
            files |= {f"{item['id']}.json": item for item in items if isinstance(item, dict)}
            repositories[name].commit(f"2021-{day}", files)
    return pipeline.backfill(**repositories)


def two_sources(pipeline, folder):
    """GitHub calls WIDGET affected on 5 March. PyPA calls it safe on the 10th, and corrects that on the 20th."""
    return backfilled(
        pipeline,
        folder,
        pypa={
            "03-01": [advisory("PYSEC-9", package="other")],
            "03-10": [advisory("PYSEC-1", cve(1), fixed="1.0")],
            "03-20": [advisory("PYSEC-1", cve(1))],
            "03-31": [advisory("PYSEC-8", package="other")],
        },
        github={
            "03-01": [advisory("GHSA-z", package="other")],
            "03-05": [advisory("GHSA-a", cve(1))],
            "03-31": [advisory("GHSA-y", package="other")],
        },
    )
