import pytest

from concelier_pipeline.model.errors import StoreError
from concelier_pipeline.store.sqlite import sql
from concelier_pipeline.store.tables import LINK_QUEUE
from concelier_pipeline_tests.store.rows import enqueue


def test_a_sqlite_without_full_text_search_is_named(embedded, monkeypatch):
    definition = sql.definition
    monkeypatch.setattr(sql, "definition", lambda *table: (line.replace("fts5", "fts0") for line in definition(*table)))
    with pytest.raises(StoreError, match="lacks FTS5 or JSON"):
        embedded.run()


def test_a_writer_gives_the_space_of_deleted_rows_back(embedded, home):
    embedded.run()
    file = home / "tenants/default.sqlite"
    empty = file.stat().st_size
    with embedded.store() as store, store.lease(1):
        enqueue(store, *(f"{number:0200}" for number in range(20_000)))
        store.delete(LINK_QUEUE)
    assert file.stat().st_size < empty + 100_000
