"""`concelier serve` in a process of its own, on a free port."""

import os
import re
import subprocess
from contextlib import contextmanager
from tempfile import TemporaryFile

import httpx
from prometheus_client.parser import text_string_to_metric_families

from concelier_pipeline_tests.support.command import CONCELIER
from concelier_pipeline_tests.support.servers import free_port, listening, wait_until


class Server:
    def __init__(self, process, port, printed):
        self.process = process
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.printed = printed
        self._clients = []

    @property
    def sign_in_link(self):
        return re.search(r"http://\S+/sign-in\S+", self.printed())[0]

    def owner(self, tenant="default"):
        """Returns a client that sends the token of the sign-in link."""
        return self.client(tenant, self.sign_in_link.partition("token=")[2])

    def client(self, tenant="default", token=None):
        headers = {"X-Stella-Tenant": tenant} if tenant else {}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        self._clients.append(
            httpx.Client(base_url=self.url, headers=headers, timeout=60, trust_env=False, verify=False)
        )
        return self._clients[-1]

    def stop(self):
        for client in self._clients:
            client.close()
        self.process.terminate()
        self.process.wait(60)


@contextmanager
def serving(*options, **variables):
    port = free_port()
    command = [*CONCELIER, "serve", "--port", str(port), *options]
    with TemporaryFile("a+") as output:

        def printed():
            output.seek(0)
            return output.read()

        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | variables)
        server = Server(process, port, printed)
        try:
            wait_until(lambda: server.process.poll() is not None or listening(port), "the server")
            assert server.process.poll() is None, printed()
            assert server.client().get("/health").json() == {"status": "ok"}
            yield server
        finally:
            server.stop()
        assert "Traceback" not in printed(), printed()


def described_routes(client):
    """The method and the path of each route in the OpenAPI document."""
    paths = client.get("/openapi.json").json()["paths"]
    return [(method.upper(), path) for path, operations in paths.items() for method in operations]


def linkset(client, advisory_id, **parameters):
    response = client.get(f"/v1/lnm/linksets/{advisory_id}", params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


def problem(response):
    """The status and the code of an error, which must have the one shape."""
    body = response.json()
    assert {"error", "message"} <= set(body) <= {"error", "message", "choices"}
    return response.status_code, body["error"]


def scrape(client):
    """By name and label values, such as `("lnm_cache_hit_total", "ghsa")`. Labels go in the order of their names."""
    response = client.get("/metrics")
    assert response.status_code == 200, response.text
    samples = (sample for family in text_string_to_metric_families(response.text) for sample in family.samples)
    return {(one.name, *(one.labels[name] for name in sorted(one.labels))): one.value for one in samples}
