import pytest

from concelier_pipeline.definitions import defs
from concelier_pipeline.defs.instance.opening import open_instance
from concelier_pipeline.settings import Settings
from concelier_pipeline.stages.observe.inbox import folder as inbox_folder


@pytest.fixture
def instance(home):
    with open_instance(Settings(home)) as opened:
        yield opened


@pytest.fixture
def run_job(instance):
    def run(name, tenant="default", **input_config):
        instance.add_dynamic_partitions("tenant", [tenant])
        job = defs.resolve_job_def(name)
        config = {"ops": {"observations": {"config": input_config}}} if input_config else None
        return job.execute_in_process(config, instance, partition_key=tenant, raise_on_error=False)

    return run


@pytest.fixture
def inbox(home, monkeypatch):
    """The default tenant's inbox, in which a file is ready at once."""
    monkeypatch.setattr(inbox_folder, "QUIET_SECONDS", -1)
    folder = home / "inbox/default"
    folder.mkdir(parents=True)
    return folder
