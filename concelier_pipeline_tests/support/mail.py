"""A small SMTP server on loopback."""

import email
import email.policy
import threading
from contextlib import contextmanager
from socketserver import StreamRequestHandler, TCPServer


class _Session(StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for command in self.rfile:
            if command.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                lines = (line.removeprefix(b".") for line in iter(self.rfile.readline, b".\r\n"))
                self.server.mails.append(email.message_from_bytes(b"".join(lines), policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if command.upper().startswith(b"QUIT") else b"250 ok\r\n")


@contextmanager
def running_mail_server():
    """Yields the server. Its `url` is for `notify`, and `mails` has what it received."""
    with TCPServer(("127.0.0.1", 0), _Session) as server:
        server.mails, port = [], server.server_address[1]
        server.url = f"mailto://127.0.0.1:{port}?from=concelier@example.test&to=team@example.test"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
