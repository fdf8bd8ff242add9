"""Receivers on loopback that fail as the real ones do."""

import email
import email.policy
import json
import socketserver
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOPIC = "s3cret-topic"


@dataclass
class Request:
    method: str
    path: str
    body: bytes
    accepted: bool = False

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def has_picture(self):
        return b"JFIF" in self.body or b"picture_base64" in self.body


class _Serving:
    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _WebHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, body)
        reply = self.server.reply(request)
        status, document, headers = (
            (*reply, {})[:3] if isinstance(reply, tuple) else (reply, {}, {})
        )
        request.accepted = status == 200
        self.server.requests.append(request)
        if status:
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(document).encode())

    do_HEAD = do_GET = do_POST

    def log_message(self, *_):
        pass


class WebReceiver(_Serving, ThreadingHTTPServer):
    """`reply(request)` gives a status, or that with a document and headers. None hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _WebHandler)
        self.requests, self.reply = [], lambda request: 200
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.ntfy = f"ntfy://{self.address}/{TOPIC}?mode=private"

    @property
    def accepted(self):
        return [request for request in self.requests if request.accepted]

    @property
    def documents(self):
        return [request.json for request in self.accepted]


class _MailHandler(socketserver.StreamRequestHandler):
    def handle(self):
        server = self.server
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            reply, command = b"250 fine", line[:4].upper()
            if command == b"EHLO":
                reply = b"250-hello\r\n250 AUTH PLAIN"
            elif command == b"AUTH":
                server.logins += 1
                reply = b"235 welcome" if server.takes_logins else b"535 5.7.8 Bad credentials"
            elif command == b"RCPT" and b"dead@" in line:
                reply = b"550 5.1.1 No such user"
            elif command == b"DATA":
                self.wfile.write(b"354 go on\r\n")
                text = b"".join(iter(self.rfile.readline, b".\r\n"))
                server.mails.append(email.message_from_bytes(text, policy=email.policy.default))
            self.wfile.write(reply + b"\r\n")


class MailServer(_Serving, socketserver.ThreadingTCPServer):
    """It has no user dead@."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _MailHandler)
        self.mails, self.logins, self.takes_logins = [], 0, True

    def url(self, to, password="right"):
        address = f"kit:{password}@127.0.0.1:{self.server_address[1]}"
        return f"mailto://{address}?from=kit@example.com&to={to}&mode=insecure"
