"""The Python API, which gives one tenant as pandas frames, and lets a program curate it and watch products."""

from concelier_pipeline.client.checking import CheckingMethods
from concelier_pipeline.client.curating import CuratingMethods
from concelier_pipeline.client.reading import ReadingMethods
from concelier_pipeline.client.watching import WatchingMethods


class Advisories(ReadingMethods, CheckingMethods, CuratingMethods, WatchingMethods):
    """A tenant's advisories, now or as they were at `as_of`: a time or a run id.

    `tenant` and `home` default as they do for the commands. Each call opens the store afresh and sees one moment.
    """
