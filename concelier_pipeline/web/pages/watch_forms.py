"""Handles the forms that add, change and remove a watch, and that undo a change."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData

from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.model.addresses import tenant_path
from concelier_pipeline.model.errors import NotFoundError, TooLargeError, UsageError
from concelier_pipeline.operations.watch import (
    Asking,
    UnconfirmedError,
    checked_sbom,
    put_watch,
    remove_watch,
    what_a_removal_withdraws,
)
from concelier_pipeline.operations.watch_log import SavedWatch
from concelier_pipeline.operations.watch_undo import undo_change
from concelier_pipeline.store.protocol import Store
from concelier_pipeline.store.watch_log import last_entry
from concelier_pipeline.web.access.route_guards import TenantReader
from concelier_pipeline.web.api.sbom_bodies import MAX_BODY_BYTES
from concelier_pipeline.web.pages import uploads
from concelier_pipeline.web.pages.rendering import page, see_other
from concelier_pipeline.web.pages.visitors import SignedInTenant, files_of, read_form, text_of

router = APIRouter()


class _WatchForm(NamedTuple):
    fields: FormData
    # The files by name. A browser cannot fill a file field again, so the files of an earlier step come from the
    # uploads.
    sboms: dict[str, bytes]
    vex: dict[str, bytes]

    def text(self, name: str) -> str:
        return text_of(self.fields, name)


@router.post("/t/{tenant}/watches")
async def save_watch(request: Request, reader: SignedInTenant) -> Response:
    fields = await read_form(request, MAX_BODY_BYTES)
    form = _WatchForm(fields, await files_of(fields, "sbom"), await files_of(fields, "vex"))
    return await reader.write(partial(_remove if form.text("remove") else _save, request, reader, form))


def _save(request: Request, reader: TenantReader, form: _WatchForm, store: Store) -> Response:
    name, is_new = form.text("name"), not form.text("existing")
    try:
        form = form._replace(sboms=form.sboms or _kept(reader, form, "keptSbom"))
        form = form._replace(vex=_kept(reader, form, "keptVex") | form.vex)
        if form.text("back"):
            return _form_again(request, reader, form, "watch_form", 200, fault=None)
        file, sbom = next(iter(form.sboms.items()), (None, None))
        vex = dict.fromkeys(filter(None, [form.text("withdraw")])) | form.vex
        # An empty field clears a watch's product, but a form for a new watch did not show the product that it has.
        product = form.text("product") if "product" in form.fields and not is_new else form.text("product") or None
        asking = Asking(is_new and sbom is not None, _number(form.text("agreed")))
        saved = put_watch(store, name, sbom, vex, reader.author(), product, file=file, asking=asking)
    except UnconfirmedError as error:
        return _form_again(request, reader, form, "watch_replace", 409, warnings=error.lines, seen=_seen(store, name))
    except (UsageError, NotFoundError) as error:
        status = 413 if isinstance(error, TooLargeError) else 400
        return _form_again(request, reader, _without_bad_files(form), "watch_form", status, fault=str(error))
    return _to_the_watch(reader, saved)


def _remove(request: Request, reader: TenantReader, form: _WatchForm, store: Store) -> Response:
    name = form.text("name")
    withdrawn, seen = what_a_removal_withdraws(store, name), _seen(store, name)
    if _number(form.text("agreed")) != seen:
        return page(request, "watch_remove", tenant=reader.name, name=name, withdrawn=withdrawn, seen=seen)
    return _to_the_watch(reader, remove_watch(store, name, reader.author()))


@router.post("/t/{tenant}/watches/{name}/undo")
async def undo(request: Request, reader: SignedInTenant, name: str) -> Response:
    number = _number(text_of(await read_form(request), "change")) or 0
    return _to_the_watch(reader, await reader.write(lambda store: undo_change(store, name, reader.author(), number)))


def _to_the_watch(reader: TenantReader, saved: SavedWatch) -> Response:
    number = saved.change.number if saved.change else 0
    return see_other(f"{tenant_path(reader.name)}watches/{saved.name}?saved={number}")


def _seen(store: Store, name: str) -> int:
    return last.number if (last := last_entry(store, name)) else 0


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _kept(reader: TenantReader, form: _WatchForm, field: str) -> dict[str, bytes]:
    """Returns the files of an earlier step. Each value is an upload's name, a space, and the file's name."""
    pairs = (value.partition(" ") for value in form.fields.getlist(field) if isinstance(value, str))
    return {file: uploads.kept(reader.worker.settings.home, reader.name, upload) for upload, _, file in pairs}


def _without_bad_files(form: _WatchForm) -> _WatchForm:
    sboms, vex = {}, {}
    for file, data in form.sboms.items():
        with suppress(UsageError):
            checked_sbom(data, file, form.vex)
            sboms[file] = data
    for file, data in form.vex.items():
        with suppress(UsageError):
            read_vex(data, file)
            vex[file] = data
    return form._replace(sboms=sboms, vex=vex)


def _form_again(
    request: Request, reader: TenantReader, form: _WatchForm, template: str, status: int, **values: object
) -> Response:
    keep = partial(uploads.keep, reader.worker.settings.home, reader.name, reader.caller.id or "")
    kept = [
        (field, file, keep(data))
        for field, files in (("keptSbom", form.sboms), ("keptVex", form.vex))
        for file, data in files.items()
    ]
    typed = {name: form.text(name) for name in ("name", "existing", "product", "withdraw") if name in form.fields}
    return page(request, template, status, tenant=reader.name, typed=typed, kept=kept, **values)
