"""Tunes Python's garbage collector."""

import gc


def collect_garbage_rarely() -> None:
    """Makes the garbage collector run rarely, and skip the objects that exist already.

    Commands and stages make millions of short-lived objects and few cycles. The objects that exist at the time of this
    call live until the process ends.
    """
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)
