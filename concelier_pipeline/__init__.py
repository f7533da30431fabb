"""Links vulnerability advisories across sources. In Python, start from `Advisories`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concelier_pipeline.client import Advisories
    from concelier_pipeline.model.errors import AmbiguousError, ConcelierError, NotFoundError, OutdatedError, UsageError

__all__ = ["Advisories", "AmbiguousError", "ConcelierError", "NotFoundError", "OutdatedError", "UsageError"]


def __getattr__(name: str) -> object:
    """Imports the public names on first use. Every command imports this package, and must not wait for pandas."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(".client" if name == "Advisories" else ".model.errors", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
