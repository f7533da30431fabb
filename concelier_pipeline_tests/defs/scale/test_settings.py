"""What is said when scale-out is set up wrongly, and what one machine is spared."""

import ssl
import subprocess
import sys

import pytest

from concelier_pipeline.defs.scale.broker import celery_app
from concelier_pipeline.defs.scale.launching import require_workers
from concelier_pipeline.defs.scale.servers import reach_postgres, require_scale_out
from concelier_pipeline.model.errors import ConcelierError, MissingExtraError, UsageError
from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.brokers import Redis, self_signed
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.servers import free_port


@pytest.fixture
def urls():
    """Of servers that are not running."""
    nobody = f"me:hush@127.0.0.1:{free_port()}"
    return {
        "store_url": f"mongodb://{nobody}",
        "celery_url": f"redis://{nobody}",
        "postgres_url": f"postgresql://{nobody}/dagster",
    }


def test_one_machine_imports_no_celery_and_reads_in_one_step():
    code = (
        "import sys, dagster as dg; from concelier_pipeline.definitions import defs;"
        "nodes = defs.resolve_job_def('pipeline').all_node_defs;"
        "print([node.name for node in nodes if isinstance(node, dg.GraphDefinition)],"
        "[name for name in sys.modules if 'celery' in name or 'defs.scale' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[] []\n"


@pytest.mark.parametrize("command", ["run", "ui", "worker"])
def test_sqlite_is_refused(command, urls, monkeypatch):
    monkeypatch.setenv("CONCELIER_CELERY_URL", urls["celery_url"])
    assert "cannot share SQLite files" in concelier(command, status=2).stderr


def test_a_missing_extra_is_named(home, urls, monkeypatch):
    monkeypatch.setitem(sys.modules, "dagster_celery", None)
    with pytest.raises(MissingExtraError, match=r'pip install ".\[celery\]"'):
        require_scale_out(Settings(home, **urls))


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("celery_url", None),
        ("celery_url", "nats://me:hush@127.0.0.1"),
        ("celery_url", "redis://me:hush/hush@127.0.0.1"),
        ("postgres_url", None),
        ("postgres_url", "mysql://me:hush@127.0.0.1/dagster"),
        ("postgres_url", "postgresql://me:hush@hush@127.0.0.1/dagster"),
    ],
)
def test_a_wrong_url_is_named_and_not_shown(home, urls, name, url):
    with pytest.raises(UsageError, match=name) as refusal:
        require_scale_out(Settings(home, **urls | {name: url}))
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize("reach", [celery_app, reach_postgres])
def test_a_server_that_is_down_is_named_in_a_line(home, urls, reach):
    with pytest.raises(ConcelierError, match=r"127\.0\.0\.1.*refused") as fault:
        reach(Settings(home, **urls))
    assert "hush" not in str(fault.value)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"observations": {"paths": ["/dev/stdin"]}}, "is a stream"),
        ({"feeds": {"names": ["kev=***"]}}, "List the feed"),
    ],
)
def test_input_that_no_worker_could_reach_is_refused(home, urls, config, cause):
    with pytest.raises(UsageError, match=cause):
        require_workers(Settings(home, **urls), config)


def test_redis_over_tls_must_have_a_trusted_certificate(home, tmp_path, monkeypatch):
    certificate, key = self_signed(tmp_path)
    redis = Redis(tmp_path / "redis")
    try:
        redis.start_secured("", "hush", certificate, key)
        settings = Settings(home, celery_url=f"rediss://:hush@127.0.0.1:{redis.port}")
        with pytest.raises(ConcelierError, match="certificate verify failed"):
            celery_app(settings)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with celery_app(settings).connection_for_write() as connection:
            assert connection.default_channel.client.connection_pool.make_connection().cert_reqs == ssl.CERT_REQUIRED
    finally:
        redis.kill()
