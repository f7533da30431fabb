"""`observations` depends on `feeds`, so the UI would warn of a missing upstream for a tenant that reads only files."""

from collections.abc import Iterable

import dagster as dg

from concelier_pipeline.settings import Settings


def nothing_to_fetch(
    instance: dg.DagsterInstance, settings: Settings, tenants: Iterable[str], feeds: dg.AssetKey
) -> list[dg.AssetMaterialization]:
    """An empty materialization for each tenant that lists no feeds and has none yet."""
    unlisted = {tenant for tenant in tenants if not settings.of_tenant(tenant).feeds}
    return [
        dg.AssetMaterialization(feeds, "The tenant lists no feeds, so there is nothing to fetch.", partition=tenant)
        for tenant in sorted(unlisted - instance.get_materialized_partitions(feeds))
    ]
