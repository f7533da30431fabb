"""Links, unlinks and refusals, made through the operation."""

from concelier_pipeline.operations.links.editing import EditRequest, edit_membership
from concelier_pipeline.queries.links.listing import listed_edits
from concelier_pipeline.snapshot.catalog import catalog_of


def edit(pipeline, action, record, flaw, withdraw=False, **options):
    with pipeline.store() as store:
        request = EditRequest(action, record, flaw, "I read both.", "curator", withdraw)
        return edit_membership(store, pipeline.settings, request, **options)


def edits(pipeline):
    with pipeline.store() as store:
        return listed_edits(catalog_of(store))
