import gc


def collect_garbage_rarely() -> None:
    """Commands and stages make millions of short-lived objects and few cycles. What exists by now lives to the end."""
    gc.freeze()
    gc.set_threshold(200_000, 10, 10)
