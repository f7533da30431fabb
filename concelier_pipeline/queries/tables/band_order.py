"""Keeps SQL from ordering bands by the alphabet, in which `low` is above `high`.

A `band` column is a DuckDB ENUM, and sorts by severity. But DuckDB compares an ENUM with text as text. So a band's
name gets the type `band` where a query orders by it, and a query that would still order a band as text is refused.
Both steps work on DuckDB's own trees, so no spelling of a query escapes them.
"""

import json
import re
from collections.abc import Collection, Iterator

import duckdb

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.severity import BANDS
from concelier_pipeline.queries.tables.query_trees import Node, nodes_in, tree_of

_ORDERING = re.compile("COMPARE_(LESS|GREATER|(NOT_)?BETWEEN)")
_ORDERING_FUNCTIONS = ("greatest", "least")
_MAY_ORDER = re.compile(rf"<(?!>)|(?<![<-])>|between|{'|'.join(_ORDERING_FUNCTIONS)}", re.IGNORECASE)
_MENTIONS_BAND = re.compile(rf"\b(band|{'|'.join(BANDS)})\b", re.IGNORECASE)


def relation_with_ordered_bands(
    database: duckdb.DuckDBPyConnection, query: str, views: Collection[str]
) -> duckdb.DuckDBPyRelation:
    """Returns the query's relation. In `band >= 'high'`, the name is a band; `band >= lower('HIGH')` is refused."""
    query = _with_typed_names(database, query)
    plan, relation = _plan(database, query, views), database.sql(query)
    if plan["error"]:
        # DuckDB shows no plan for a PIVOT that has to look up its columns first.
        if _MAY_ORDER.search(query) and _MENTIONS_BAND.search(query):
            raise UsageError("this query may compare bands, and cannot be checked. In a PIVOT, write ON x IN (...).")
    elif any(_is_band_as_text(operand) for node in nodes_in(plan) if _orders(node) for operand in _children(node)):
        raise UsageError("this query would order a band as text, by the alphabet. Cast both sides: (...)::band")
    return relation


def _with_typed_names(database: duckdb.DuckDBPyConnection, query: str) -> str:
    """Returns the query with `'high'::band` for `'high'`, wherever the name is compared by order or is in COALESCE."""
    tree = tree_of(database, "sql", query)
    casts = tree_of(database, "sql", "SELECT " + ", ".join(f"'{band}'::band" for band in BANDS))
    names = [
        (operand, cast)
        for node in nodes_in(tree)
        if _orders(node) or node.get("type") == "OPERATOR_COALESCE"
        for operand in _children(node)
        for cast in casts["statements"][0]["node"]["select_list"]
        if _without_place(operand) == _without_place(cast["child"])
    ]
    if not names:
        return query
    for name, cast in names:
        name.clear()
        name.update(cast)
    return str(database.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0])


def _plan(database: duckdb.DuckDBPyConnection, query: str, views: Collection[str]) -> Node:
    """Returns the query's plan. DuckDB shows no plan that reads Parquet, so empty tables hide the views meanwhile."""
    database.begin()
    for view in views:
        database.execute(f"CREATE TEMPORARY TABLE {view} AS FROM {view} LIMIT 0")
    plan = tree_of(database, "plan", query)
    database.rollback()
    return plan


def _children(node: Node) -> Iterator[Node]:
    for value in node.values():
        for child in value if isinstance(value, list) else [value]:
            # A function's argument may be wrapped together with its name.
            if isinstance(child, dict):
                yield child["expression"] if child.keys() == {"name", "expression"} else child


def _without_place(node: Node) -> Node:
    return {key: value for key, value in node.items() if not key.startswith("query_location")}


def _orders(node: Node) -> bool:
    """Tells whether a node of a parse tree or of a plan compares its operands by their order."""
    function = node.get("function_name") or node.get("name") or node.get("qname", {}).get("path", [None])[-1]
    kinds = (str(node.get(key)) for key in ("type", "comparison"))
    return function in _ORDERING_FUNCTIONS or any(map(_ORDERING.match, kinds))


def _is_band_as_text(operand: Node) -> bool:
    """Tells whether an operand is made from a band, and is itself text."""
    result = operand.get("return_type")
    return any(part.get("id") == "VARCHAR" for part in nodes_in(result)) and any(
        part.get("values") == list(BANDS) for part in nodes_in(operand)
    )
