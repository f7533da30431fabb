"""Reads the parse tree or the plan that DuckDB makes of a query."""

import json
import re
from collections.abc import Iterator
from typing import Any

import duckdb

Node = dict[str, Any]


def tree_of(database: duckdb.DuckDBPyConnection, stage: str, query: str) -> Node:
    tree: Node = json.loads(database.execute(f"SELECT json_serialize_{stage}(?)", [query]).fetchall()[0][0])
    return tree


def nodes_in(root: Any) -> Iterator[Node]:
    pending = [root]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += value.values()
        elif isinstance(value, list):
            pending += value


def table_words(database: duckdb.DuckDBPyConnection, query: str) -> set[str]:
    """Returns the words of a query that may name a table, in lower case. Columns and texts are not among them."""
    tree = tree_of(database, "sql", query)
    sources = [node for node in nodes_in(tree) if node.get("type") in ("BASE_TABLE", "TABLE_FUNCTION", "SHOW_REF")]
    # DuckDB shows no tree for a PIVOT that has to look up its columns first.
    return set(re.findall(r"\w+", (query if tree["error"] else json.dumps(sources).replace("\\n", " ")).lower()))
