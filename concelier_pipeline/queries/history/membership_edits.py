"""Gives the entries of a flaw's history for the links, unlinks and refusals that name the flaw or its records."""

from collections.abc import Iterator, Mapping

from concelier_pipeline.model.ids import fold
from concelier_pipeline.queries.history.entries import Entry
from concelier_pipeline.queries.history.steps import Publications, Step
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.edit_log import edit_log


def membership_edit_entries(
    catalog: Catalog, publications: Publications, lines: Mapping[str, list[Step]]
) -> Iterator[tuple[int, Entry]]:
    """Yields each entry with the number of its publication. `lines` is the linkset's lineage."""
    members = (member for steps in lines.values() for step in steps for member in step.event.members_added)
    for cursor, edit in edit_log(catalog, {*lines, *(fold(member.advisory_id) for member in members)}):
        if publication := publications.of_revision(cursor):
            yield (
                publication.number,
                Entry(
                    publication.at,
                    publication.run_id,
                    "membership-edit-withdrawn" if edit.is_withdrawn else "membership-edited",
                    edit.record,
                    field=edit.action,
                    before=(edit.in_words,) if edit.is_withdrawn else (),
                    after=() if edit.is_withdrawn else (edit.in_words,),
                    author=edit.author,
                    why=edit.why,
                ),
            )
