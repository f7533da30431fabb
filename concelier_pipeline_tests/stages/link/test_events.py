import jsonschema_rs

from concelier_pipeline.model.event import LINKSET_UPDATED
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline_tests.support.policies import set_policy
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, OTHER_HIGH, cve, osv

VALIDATOR = jsonschema_rs.validator_for(schema_of(LINKSET_UPDATED))


def told(pipeline, run):
    """By linkset, the change and the lists that are not empty."""
    found = {}
    for event in pipeline.export("events", LINKSET_UPDATED):
        VALIDATOR.validate(event)
        if event["trace"]["run_id"] == run.id:
            assert event["advisory_id"] not in found
            lists = {name: value for name, value in event.items() if value and isinstance(value, list)}
            for name in {"members_added", "members_removed"} & set(lists):
                lists[name] = [member["advisory_id"] for member in lists[name]]
            found[event["advisory_id"]] = {"change": event["change"], **lists}
    return found


def test_conflicts_open_and_close(pipeline):
    first = pipeline.run(osv("GHSA-a", cve(1), vector=HIGH))
    assert told(pipeline, first) == {cve(1): {"change": "created", "members_added": ["GHSA-a"]}}

    second = pipeline.run(osv("GO-1", cve(1), vector=CRITICAL))
    opened = ["cvss-disagree", "severity-disagree"]
    assert told(pipeline, second) == {
        cve(1): {"change": "updated", "members_added": ["GO-1"], "conflicts_opened": opened}
    }

    third = pipeline.run(osv("GO-1", cve(1), vector=OTHER_HIGH, day=2))
    revised = {"change": "updated", "members_added": ["GO-1"], "members_removed": ["GO-1"]}
    assert told(pipeline, third) == {cve(1): revised | {"conflicts_closed": ["severity-disagree"]}}


def test_a_join_is_told_from_both_ends_with_the_members_that_were_carried_along(pipeline):
    pipeline.run(osv("GHSA-a"), osv("GO-1", "GHSA-a"), osv("PYSEC-1", cve(1)))
    run = pipeline.run(osv("GHSA-a", cve(1), day=2))
    assert told(pipeline, run) == {
        "GHSA-a": {"change": "removed", "members_removed": ["GHSA-a", "GO-1"], "went_to": [cve(1)]},
        cve(1): {"change": "updated", "members_added": ["GHSA-a", "GO-1"], "came_from": ["GHSA-a"]},
    }


def test_a_split_is_told_from_both_ends_and_closes_the_conflict(pipeline):
    pipeline.run(osv("GHSA-a", cve(1), vector=HIGH), osv("GO-1", cve(1), vector=OTHER_HIGH))
    run = pipeline.run(osv("GO-1", vector=OTHER_HIGH, day=2))
    assert told(pipeline, run) == {
        cve(1): {
            "change": "updated",
            "members_removed": ["GO-1"],
            "went_to": ["GO-1"],
            "conflicts_closed": ["cvss-disagree"],
        },
        "GO-1": {"change": "created", "members_added": ["GO-1"], "came_from": [cve(1)]},
    }


def test_a_removed_record_goes_nowhere(pipeline):
    snapshot = {"feed": "mirror", "snapshot": True, "allow_removals": True}
    pipeline.run(osv("GHSA-a"), osv("GHSA-b"), **snapshot)
    run = pipeline.run(osv("GHSA-a"), **snapshot)
    assert told(pipeline, run) == {"GHSA-b": {"change": "removed", "members_removed": ["GHSA-b"]}}


def test_only_a_change_is_told(pipeline):
    records = osv("GHSA-a", cve(1)), osv("GO-1", cve(1)), osv("GO-2")
    pipeline.run(*records)
    assert told(pipeline, pipeline.run(*records, full=True)) == {}
    set_policy(pipeline, ranks={"go": 0})
    assert told(pipeline, pipeline.run()) == {cve(1): {"change": "updated"}}
    assert pipeline.export("events", LINKSET_UPDATED)[-1]["source"] == "go"
