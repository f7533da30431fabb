"""Points the links in earlier runs' metadata at the pages' present address.

Dagster stores a link as text, and has no way to change it, so this module edits Dagster's tables.
"""

import re
from typing import cast

import dagster as dg
from dagster._core.storage.event_log.schema import AssetKeyTable as ASSET_ROWS
from dagster._core.storage.event_log.schema import SqlEventLogStorageTable as EVENT_ROWS
from dagster._core.storage.event_log.sql_event_log import SqlEventLogStorage
from sqlalchemy import Column, ColumnElement, Connection, select

from concelier_pipeline.defs.display.page_links import HOST, pages_server
from concelier_pipeline.defs.names import ASSETS, Names
from concelier_pipeline.settings import Settings

_OWN_ASSETS = [Names().asset(name).to_string() for name in ASSETS]
_LOCAL_SERVER = re.compile(rf"http://{re.escape(HOST)}:\d+(?=/t/)")


def update_stored_links(instance: dg.DagsterInstance, settings: Settings) -> None:
    """Rewrites the links that lead to a port on which `concelier ui` no longer serves the pages. It can be repeated."""
    events, server = cast(SqlEventLogStorage, instance.event_log_storage), pages_server(settings)
    # The address is put into JSON text, where a quotation mark or a backslash would do harm.
    server = server.replace('"', "%22").replace("\\", "%5C")

    def is_outdated(column: Column[str]) -> ColumnElement[bool]:
        return column.like(f"%http://{HOST}:%/t/%") & ~column.contains(f"{server}/t/", autoescape=True)

    def rewrite(connection: Connection, column: Column[str], *where: ColumnElement[bool]) -> None:
        rows = column.table
        for row_id, text in connection.execute(select(rows.c.id, column).where(is_outdated(column), *where)).all():
            connection.execute(
                rows.update().where(rows.c.id == row_id).values({column: _LOCAL_SERVER.sub(server, text)})
            )

    is_own = EVENT_ROWS.c.asset_key.in_(_OWN_ASSETS)
    with events.index_connection() as connection:
        outdated = select(EVENT_ROWS.c.run_id).where(is_own, is_outdated(EVENT_ROWS.c.event)).distinct()
        run_ids = connection.execute(outdated).scalars().all()
    # On SQLite, each event is both in a database of its run and in the index. The index is changed last, so that it
    # still names the runs that a killed process has left undone.
    for run_id in run_ids:
        with events.run_connection(run_id) as connection:
            rewrite(connection, EVENT_ROWS.c.event, EVENT_ROWS.c.run_id == run_id)
        with events.index_transaction() as connection:
            rewrite(connection, EVENT_ROWS.c.event, EVENT_ROWS.c.run_id == run_id)
    with events.index_transaction() as connection:
        rewrite(connection, ASSET_ROWS.c.last_materialization, ASSET_ROWS.c.asset_key.in_(_OWN_ASSETS))
