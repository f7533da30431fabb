import random

import pytest

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.policy import Policy
from concelier_pipeline.queries.preview import preview, read_policy
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline_tests.support.policies import set_policy
from concelier_pipeline_tests.support.records import cve, osv


def previewed(pipeline, **overrides):
    with pipeline.store() as store:
        return list(preview(Present(store), Policy(**overrides)))


def firsts(pipeline):
    return {one["advisoryId"]: one["precedence"][0]["advisoryId"] for one in pipeline.export("linksets")}


def test_the_preview_is_what_a_run_then_does(pipeline):
    seeded_random, sources = random.Random(1), ["ghsa", "go", "bit", "pysec"]
    pipeline.run(
        [
            osv(f"{source.upper()}-{n}", cve(n), package="widget", span=("0", seeded_random.choice(["1.0.0", "2.0.0"])))
            for n in range(30)
            for source in seeded_random.sample(sources, seeded_random.randint(1, 4))
        ]
    )
    rules = set()
    for _ in range(8):
        ranks = {source: seeded_random.randint(1, 2) for source in seeded_random.sample(sources, 2)}
        policy = {"ranks": ranks, "confidence": {seeded_random.choice(sources): seeded_random.random()}}
        old, state = firsts(pipeline), pipeline.state()
        changes = previewed(pipeline, **policy)
        assert pipeline.state() == state
        set_policy(pipeline, **policy)
        pipeline.run()
        moved = {key: (old[key], first) for key, first in firsts(pipeline).items() if first != old[key]}
        assert {one.advisory_id: (one.before.advisory_id, one.after.advisory_id) for one in changes} == moved
        rules |= {one.decided_by for one in changes}
    assert rules == {"rank", "range", "confidence", "lexical"}


def test_the_rule_is_the_one_that_beats_the_old_first_member(pipeline):
    pipeline.run(osv("GHSA-a", cve(1)), osv("GO-1", cve(1)), osv("GO-2", cve(1)))
    (change,) = previewed(pipeline, ranks={"ghsa": 9})
    assert (change.after.advisory_id, change.decided_by) == ("GO-1", "rank")


@pytest.mark.parametrize(
    "text",
    [
        "[ranks]\ngo = 0\n[confidence]\nbit = 1",
        'signing_key = "key"\n[tenants.a]\nranks = {go = 0}\nconfidence = {bit = 1}\n[tenants.b.ranks]\ngo = 7',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_policy_is_read_alone_or_from_the_settings(tmp_path, text, encoding):
    (file := tmp_path / "p.toml").write_text(text, encoding)
    assert read_policy(file, "a") == Policy({"go": 0}, {"bit": 1.0})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[rank]\ngo = 0", "unknown field `rank`"),
        ("[ranks]\ngo = -1", ">= 0"),
        ("[ranks]\nGHSA = 1", "invalid source name 'GHSA'"),
        ("[confidence]\ngo = nan", "confidence"),
        ("[ranks]\ngo = 0\n[tenants.a.ranks]\ngo = 1", "unknown field `ranks`"),
        ("ranks = ", "p.toml"),
    ],
)
def test_a_wrong_policy_is_refused_with_its_cause(tmp_path, text, cause):
    (file := tmp_path / "p.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_policy(file, "a")
