"""Any set of links and unlinks over any records, even one that `link` would refuse, since sources change afterwards."""

import random
from collections import defaultdict

from concelier_pipeline.linking.membership import node_of
from concelier_pipeline.model.curation import OWN_SOURCE, MembershipEdit
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.reading import Record
from concelier_pipeline.snapshot.touched import touched_between
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.stages.observe.read.rows import Arrived, observation_row
from concelier_pipeline_tests.support.records import cve

IDS, CVES = [f"GO-{number}" for number in range(7)], [cve(number) for number in range(3)]


class ViewInMemory(View):
    has_edits = True

    def __init__(self, copies):
        super().__init__(None, 1)
        self.copies_by_record = copies

    def current(self, records):
        return {record: self.copies_by_record[record][0].observation_id for record in self.copies_by_record}

    def nodes_of(self, records):
        return [node for node in super().nodes_of(records) if node.record in records]

    def _nodes(self, condition):
        wanted = set(condition.values)
        return [node for node, tags in self.copies_by_record.values() if wanted & {node.observation_id, *tags}]


def random_copy(draw):
    if draw.random() < 0.4:
        record = draw.choice(IDS)
        flaw, action = draw.choice(sorted({*IDS, *CVES} - {record})), draw.choice(["link", "link", "unlink"])
        name, signed = f"LOCAL-{action}-{record}-{flaw}", {"author": "", "why": "", "at": ""}
        edit = MembershipEdit(record_id=name, action=action, record=record, flaw=flaw, **signed)
        observation = Observation(OWN_SOURCE, name, "curated", aliases=(record, flaw), curated=edit)
    else:
        aliases = tuple(draw.sample([*IDS, *CVES], draw.choice([0, 0, 0, 1, 1, 2, 3])))
        source, name = draw.choice(["go", "go", "go", "mirror"]), draw.choice([*IDS, *IDS, *CVES])
        observation = Observation(source, name, "osv", title=draw.choice([None, "One", "Other"]), aliases=aliases)
    row = observation_row("default", Record(repr(observation).encode(), observation), Arrived("", "", "", ""))
    return node_of(row.id, observation), row.tags


def linksets_of(copies):
    """Returns all that each linkset is built from. It finds the members from the records' side."""
    view, members = ViewInMemory(copies), defaultdict(list)
    nodes = view.nodes_of(copies)
    linkset_ids = view.graph.linkset_ids(nodes)
    for node in nodes:
        assert bool(linkset_ids[node.observation_id]) != bool(node.edit)
        assert not is_cve(node.advisory_id) or linkset_ids[node.observation_id] == (node.advisory_id,)
        for name in linkset_ids[node.observation_id]:
            members[fold(name)].append(node)
    linked = view.graph.held_by_links(members)
    return {
        key: {(node, linkset_ids[node.observation_id], node.observation_id in linked[key]) for node in nodes}
        for key, nodes in members.items()
    }


def test_a_change_touches_every_linkset_that_it_changes():
    draw = random.Random(0)
    for _ in range(100):
        copies, linksets = {}, {}
        for _ in range(18):
            changed = dict(copies)
            for _ in range(draw.choice([1, 1, 2])):
                node, tags = random_copy(draw)
                changed[node.record] = node, tags
            if draw.random() < 0.3:
                del changed[draw.choice(sorted(changed))]
            records = {record for record in copies | changed if copies.get(record) != changed.get(record)}
            rebuilt = linksets_of(changed)
            differing = {key for key in linksets | rebuilt if linksets.get(key) != rebuilt.get(key)}
            assert differing <= touched_between(ViewInMemory(copies), ViewInMemory(changed), records)
            key = draw.choice([*IDS, *CVES])
            members, _ = ViewInMemory(changed).graph.members([key])
            assert set(members[key]) == {node for node, _, _ in rebuilt.get(key, ())}
            copies, linksets = changed, rebuilt
