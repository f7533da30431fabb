"""How much work a question gives the store."""


class CountingStore:
    """A real store that counts the rows that it returns, and SQLite's own steps, which a scan would show in."""

    def __init__(self, store):
        self._store = store
        self.calls = self.rows = self.steps = 0
        store._db.set_progress_handler(self._step, 1)

    def _step(self):
        self.steps += 1

    def __getattr__(self, name):
        return getattr(self._store, name)

    def _counted(self, found):
        self.calls += 1
        self.rows += len(found)
        return found

    def find(self, *arguments, **options):
        return self._counted(self._store.find(*arguments, **options))

    def select(self, *arguments, **options):
        return self._counted(self._store.select(*arguments, **options))


def cost_of(pipeline, ask):
    with pipeline.store() as store:
        counting = CountingStore(store)
        ask(counting)
    return counting.calls, counting.rows, counting.steps
