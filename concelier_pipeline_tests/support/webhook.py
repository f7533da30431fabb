"""A real webhook on loopback, for messages to be sent to."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cr3t-t0ken"


class Webhook(ThreadingHTTPServer):
    """`messages` has the JSON of each accepted request, with its `title` and `message`. Set `status` for an outage."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WebhookHandler)
        self.messages, self.status = [], 200
        self.address = f"127.0.0.1:{self.server_port}"
        # The Apprise URL, for `notify`.
        self.url = f"json://{self.address}/hook/{SECRET}"

    def take(self):
        """Returns the title and body of each message since the last call, as one text."""
        taken, self.messages = self.messages, []
        return [f"{message['title']}\n{message['message']}" for message in taken]


class _WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.status == 200:
            self.server.messages.append(json.loads(body))
        self._answer(self.server.status)

    def do_GET(self):
        self._answer(200)

    def _answer(self, status):
        self.send_response(status)
        self.send_header("Location", "/sign-in")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *arguments):
        pass


@contextmanager
def running_webhook():
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
