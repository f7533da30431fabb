"""Marks `feeds` as materialized for tenants that read only files.

`observations` depends on `feeds`, so the UI would otherwise warn that these tenants have a missing upstream asset.
"""

from collections.abc import Iterable

import dagster as dg

from concelier_pipeline.settings import Settings


def nothing_to_fetch(
    instance: dg.DagsterInstance, settings: Settings, tenants: Iterable[str], feeds: dg.AssetKey
) -> list[dg.AssetMaterialization]:
    """Returns an empty materialization of `feeds` for each tenant that lists no feeds and has none recorded yet."""
    unlisted = {tenant for tenant in tenants if not settings.of_tenant(tenant).feeds}
    return [
        dg.AssetMaterialization(feeds, "The tenant lists no feeds, so there is nothing to fetch.", partition=tenant)
        for tenant in sorted(unlisted - instance.get_materialized_partitions(feeds))
    ]
