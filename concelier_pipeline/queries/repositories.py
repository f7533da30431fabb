"""Tells which git repositories a tenant has read, and how far."""

from concelier_pipeline.model.backfill import RepositoryHistory
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.state import REPOSITORY_PREFIX, load_documents


def repositories(store: Store) -> dict[str, RepositoryHistory]:
    """Returns each repository's history by the name of its feed, such as `git:pypa`."""
    return load_documents(store, REPOSITORY_PREFIX, RepositoryHistory)
