"""Builds one linkset from invented records, with the pure rules and no store."""

import json

from concelier_pipeline.formats.reader import derive
from concelier_pipeline.linking.build import LinkedObservation, LinksetInput, build
from concelier_pipeline.model.policy import Policy
from concelier_pipeline_tests.support.records import cve, osv


def built(*records):
    """Returns the linkset of the first invented CVE."""
    linked = []
    for number, record in enumerate(records):
        observation = derive(json.dumps(record).encode(), None)
        flaws = tuple(name for name in observation.aliases if name.startswith("CVE-")) or (cve(1),)
        linked.append(LinkedObservation(str(number), str(number), observation, flaws, ()))
    return build(LinksetInput(cve(1), linked, []), Policy())


def ranged(advisory_id, ecosystem, name, *spans, **fields):
    """Returns a record of the first invented CVE. Each span has its start, and then its fix if it has one."""
    affected = [
        {
            "package": {"ecosystem": ecosystem, "name": name},
            "ranges": [
                {
                    "type": "ECOSYSTEM",
                    "events": [{word: version} for word, version in zip(("introduced", "fixed"), span, strict=False)],
                }
            ],
        }
        for span in spans
    ]
    return osv(advisory_id, cve(1), affected=affected, **fields)


def naming(advisory_id, ecosystem, name, fixed="2.0.0", **fields):
    return ranged(advisory_id, ecosystem, name, ("0", fixed), **fields)
