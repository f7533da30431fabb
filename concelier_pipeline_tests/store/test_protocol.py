"""What every store promises."""

import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Struct

from concelier_pipeline.model.errors import BusyError, NotFoundError
from concelier_pipeline.settings import load_settings
from concelier_pipeline.store.opening import list_tenants, open_store
from concelier_pipeline.store.protocol import Compare, OneOf, column_pages, get_one, pages, starting_with
from concelier_pipeline.store.state import editing_document, load_document
from concelier_pipeline.store.tables import DOCUMENTS, LINK_QUEUE, LINKSETS, TABLES, DocumentRow, LinksetRow
from concelier_pipeline_tests.store.rows import enqueue, opened, queued


class Tally(Struct):
    count: int = 0


def linkset(key, modified=None, severity=None, tags=()):
    return LinksetRow(key, key, "ghsa", "hash", "", "", None, modified, severity, None, "", b"body", tags=tags)


def keys(store, *where, table=LINKSETS, **options):
    return [key for (key,) in store.select(table, ["key"], *where, **options)]


def test_a_tenant_exists_once_it_is_created(any_store):
    settings = load_settings()
    with pytest.raises(NotFoundError):
        open_store(settings, "acme")
    assert list_tenants(settings) == []
    for tenant in ("beta", "acme", "acme"):
        with opened(tenant):
            pass
    assert list_tenants(settings) == ["acme", "beta"]


def test_tenants_share_nothing(store):
    with opened("beta") as beta:
        store.put(LINKSETS, [linkset("A", tags=("x",))])
        assert (beta.find(LINKSETS), beta.count(LINKSETS, OneOf("tags", ["x"]))) == ([], 0)
        with store.lease(0), store.transaction(), beta.lease(0), beta.transaction(wait=False):
            beta.put(LINKSETS, [linkset("A", severity=1.0)])
        beta.delete(LINKSETS)
    assert store.find(LINKSETS) == [linkset("A", tags=("x",))]


def test_every_table_gives_back_what_it_was_given(store):
    samples = {"int": 7, "float": 0.1 + 0.2, "bytes": b"\0\xff", "tuple": ("b", "$a.b")}
    for table in TABLES:
        hints = map(str, table.row.__annotations__.values())
        row = table.row(*(next((v for kind, v in samples.items() if kind in hint), "$é.\U0001f600") for hint in hints))
        store.add(table, [row])
        assert store.find(table) == [row]


def test_add_keeps_the_first_row_and_put_the_last(store):
    store.add(DOCUMENTS, [DocumentRow("a", b"1"), DocumentRow("a", b"2")])
    store.add(DOCUMENTS, [DocumentRow("a", b"3"), DocumentRow("b", b"4")])
    assert store.select(DOCUMENTS, ("key", "value"), order=["key"]) == [("a", b"1"), ("b", b"4")]
    store.put(DOCUMENTS, [DocumentRow("a", b"5"), DocumentRow("a", b"6")])
    assert store.select(DOCUMENTS, ("key", "value"), order=["key"]) == [("a", b"6"), ("b", b"4")]


def test_text_sorts_by_code_point(store):
    names = ["B", "a", "a\tb", "a b", "é", "\uffff", "\U0001f600", "10", "9", ""]
    enqueue(store, *names)
    assert queued(store) == sorted(names)
    assert keys(store, *starting_with("key", "a"), table=LINK_QUEUE, order=["-key"]) == ["a b", "a\tb", "a"]


def test_none_sorts_first_and_meets_no_comparison(store):
    early, late = "2025-01-01T00:00:00.000001Z", "2025-01-01T00:00:00.000002Z"
    store.put(LINKSETS, [linkset("A", late, 10.0), linkset("B"), linkset("C", early, 9.5)])
    for column in ("modified_at", "severity"):
        assert keys(store, order=[column]) == ["B", "C", "A"]
        assert keys(store, order=[f"-{column}", "key"]) == ["A", "C", "B"]
    assert keys(store, Compare("modified_at", "<", late)) == ["C"]
    assert keys(store, Compare("severity", ">=", 0), Compare("severity", "<=", 9.5)) == ["C"]


def test_limit_skip_and_pages(store):
    enqueue(store, *"abcde")
    for options, expected in [({"limit": 2, "skip": 1}, "bc"), ({"skip": 3}, "de"), ({"limit": 0}, "")]:
        assert keys(store, table=LINK_QUEUE, order=["key"], **options) == list(expected)
    assert [len(page) for page in pages(store, LINK_QUEUE, size=2)] == [2, 2, 1]
    assert list(column_pages(store, LINK_QUEUE, ["key"], Compare("key", ">", "c"))) == [[("d",), ("e",)]]


def test_tags_find_a_row_once_and_go_with_it(store):
    store.put(LINKSETS, [linkset("A", tags=("x", "y")), linkset("B", tags=("y",)), linkset("C")])
    assert keys(store, OneOf("tags", ["x", "y"]), order=["key"]) == ["A", "B"]
    assert store.count(LINKSETS, OneOf("tags", ["x", "y"])) == 2
    assert keys(store, OneOf("tags", ["x"]), OneOf("tags", ["y"])) == ["A"]
    store.put(LINKSETS, [linkset("A", tags=("z",))])
    store.delete(LINKSETS, OneOf("tags", ["y"]))
    assert keys(store, order=["key"]) == ["A", "C"]
    assert keys(store, OneOf("tags", ["x"])) == []


def test_one_of_nothing_matches_nothing(store):
    enqueue(store, "a")
    store.delete(LINK_QUEUE, OneOf("key", []))
    assert (store.find(LINK_QUEUE, OneOf("key", [])), store.count(LINK_QUEUE, OneOf("key", []))) == ([], 0)
    assert queued(store) == ["a"]


def test_a_value_over_16_mib(store):
    large = DocumentRow("large", random.Random(1).randbytes(17 << 20))
    store.add(DOCUMENTS, [large, DocumentRow("small", b"1")])
    store.delete(DOCUMENTS, OneOf("key", ["small"]))
    assert store.find(DOCUMENTS) == [large]
    store.put(DOCUMENTS, [DocumentRow("large", b"2")])
    assert get_one(store, DOCUMENTS, "large").value == b"2"


def test_tags_over_16_mib(store):
    large = linkset("A", tags=("x", *(f"{number:01000}" for number in range(17_000))))
    store.put(LINKSETS, [large, linkset("B", tags=("x",))])
    assert store.find(LINKSETS, OneOf("tags", large.tags[-1:])) == [large]
    assert keys(store, OneOf("tags", ["x"]), order=["key"]) == ["A", "B"]
    store.delete(LINKSETS, OneOf("tags", ["x"]), OneOf("tags", large.tags[1:2]))
    assert store.count(LINKSETS, OneOf("tags", ["x"])) == 1


def test_a_transaction_is_all_or_nothing_however_it_nests(store, other):
    def write_then(ending):
        with store.transaction():
            enqueue(store, "a")
            with store.transaction(), store.snapshot():
                enqueue(store, "b")
                assert queued(store) == ["a", "b"]
            assert queued(other) == []
            ending()

    with pytest.raises(ZeroDivisionError):
        write_then(lambda: 1 / 0)
    assert queued(store) == []
    write_then(lambda: None)
    assert queued(other) == ["a", "b"]


def test_a_snapshot_sees_one_moment_and_holds_up_no_writer(store, other):
    enqueue(store, "a")
    with store.snapshot():
        assert queued(store) == ["a"]
        with other.transaction(wait=False):
            enqueue(other, "b")
            other.put(LINKSETS, [linkset("A")])
            assert queued(store) == ["a"]
        with store.snapshot():
            assert (queued(store), store.count(LINKSETS)) == (["a"], 0)
        assert queued(store) == ["a"]
    assert queued(store) == ["a", "b"]


def test_writers_take_turns_even_if_they_write_different_rows(store, other):
    with store.transaction(), pytest.raises(BusyError), other.transaction(wait=False):
        pass
    with ThreadPoolExecutor() as pool, other.transaction(wait=False):
        waiting = pool.submit(enqueue, store, "b")
        with pytest.raises(TimeoutError):
            waiting.result(0.3)
        enqueue(other, "a")
    waiting.result()
    assert queued(store) == ["a", "b"]


def test_concurrent_writers_lose_no_edit_and_may_add_the_same_rows(store):
    together = threading.Barrier(3)

    def work(_):
        with opened() as own:
            together.wait()
            for number in range(5):
                enqueue(own, str(number), "shared")
                with editing_document(own, "tally", Tally) as tally:
                    tally.count += 1

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert load_document(store, "tally", Tally).count == 15
    assert queued(store) == [*"01234", "shared"]


def test_the_lease_has_one_holder_who_may_take_it_again(store, other):
    with store.lease(0):
        with store.lease(0):
            enqueue(store, "a")
        with pytest.raises(BusyError), other.lease(0.1):
            pass
        enqueue(other, "b")
        enqueue(store, "c")
    with other.lease(0):
        enqueue(store, "d")
    assert queued(store) == list("abcd")


HOLD = """
import sys
from concelier_pipeline_tests.store.rows import enqueue, opened
with opened() as store, store.lease(0), store.transaction():
    enqueue(store, "uncommitted")
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_process_keeps_neither_its_lease_nor_its_transaction(store):
    with subprocess.Popen([sys.executable, "-c", HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        holder.kill()
    with store.lease(60):
        enqueue(store, "next")
    assert queued(store) == ["next"]
