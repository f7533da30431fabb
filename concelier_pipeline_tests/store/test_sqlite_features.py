import pytest

from concelier_pipeline.model.errors import StoreError
from concelier_pipeline.store.sqlite import sql


def test_a_sqlite_without_full_text_search_is_named(embedded, monkeypatch):
    definition = sql.definition
    monkeypatch.setattr(sql, "definition", lambda *table: (line.replace("fts5", "fts0") for line in definition(*table)))
    with pytest.raises(StoreError, match="lacks FTS5 or JSON"):
        embedded.run()
