"""From what a run was asked to read to the deliveries of the observe stage."""

from pathlib import Path
from typing import NamedTuple

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.ids import checked_slug
from concelier_pipeline.stages.intake import PATHS_FEED, Delivery
from concelier_pipeline.stages.observe import observe
from concelier_pipeline.stages.reports import Observed
from concelier_pipeline.stages.run import Run


class Request(NamedTuple):
    paths: tuple[Path, ...] = ()
    source: str | None = None
    # The paths are a complete snapshot of the feed with this name.
    snapshot: str | None = None
    allow_removals: bool = False
    replay: bool = False

    def checked(self) -> "Request":
        if missing := [str(path) for path in self.paths if not path.exists()]:
            raise UsageError(f"no such file or folder: {', '.join(missing)}")
        if self.source is not None:
            checked_slug(self.source, "source")
        if self.snapshot is not None:
            checked_slug(self.snapshot, "snapshot")
            if self.snapshot == PATHS_FEED or not self.paths:
                raise UsageError(f"a snapshot needs paths, and a name other than {PATHS_FEED!r}")
        return self


def ingest(run: Run, request: Request) -> Observed:
    deliveries = []
    if request.checked().paths:
        files = iter_files([path.absolute() for path in request.paths])
        deliveries.append(Delivery(files, request.snapshot or PATHS_FEED, bool(request.snapshot), request.source))
    return observe(run, deliveries, request.allow_removals, request.replay)
