"""A site's rules file, with secrets typed into it, and its camera."""

import io
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

RULES = """
name = "${{SITE}}"  # The old password was hunter2.

[[camera]]
name = "gate"
source = "http://admin:${{GATE_PASSWORD}}@{camera}/snap.jpg"
detect_blindness = false

[[rule]]
name = "visitor"
alert = "Is the visitor red?"

[webhook]
url = "http://{receiver}/alerts"
token = "hunter2"

[notify]
urls = "json://{receiver}/phone?:key=hunter2"
"""


def red_visitor():
    picture = Image.frombytes("L", (320, 240), random.Random(1).randbytes(320 * 240)).convert("RGB")
    picture.paste("red", (60, 40, 260, 200))
    picture.save(jpeg := io.BytesIO(), "JPEG")
    return jpeg.getvalue()


class SnapshotCamera(ThreadingHTTPServer):
    """Any path gives the picture, but for those in `lost`."""

    request_queue_size = 64

    def __init__(self):
        jpeg, self.lost = red_visitor(), set()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(503 if self.path in self.server.lost else 200)
                self.send_header("Content-Type", "image/jpeg")
                self.send_header("Content-Length", str(len(jpeg)))
                self.end_headers()
                self.wfile.write(jpeg)

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
