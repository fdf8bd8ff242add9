import base64
import io

import httpx
from PIL import Image

from tests.testbed import free_port, wait_until


class Server:
    """`serve` on a port of its own, with the same choices every time."""

    def __init__(self, kit, *choices):
        self.kit, self.port = kit, free_port()
        self.choices = list(choices)
        self.http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False)

    def detach(self, *flags, timeout=300):
        arguments = ["serve", "--detach", "--port", self.port, *self.choices, *flags]
        return self.kit.run(*arguments, timeout=timeout)

    def start(self, *flags, timeout=300):
        done = self.detach(*flags, timeout=timeout)
        assert done.returncode == 0, done.stderr
        return done

    def foreground(self, *flags):
        return self.kit.popen("serve", "--port", self.port, *self.choices, *flags)

    def wait_for(self, what, **expected):
        def reached():
            status = self.kit.json("status")
            return status if expected.items() <= status.items() else None

        return wait_until(reached, 180, what)

    def ask(self, colour="green", size=(320, 240), **fields):
        picture = io.BytesIO()
        Image.new("RGB", size, colour).save(picture, "PNG")
        url = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
        content = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": "What color is this? Answer with one word."},
        ]
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": 8}
        body |= {"model": "/models/cosmos-reason2-2b", "temperature": 0, **fields}
        return self.http.post("/v1/chat/completions", json=body, timeout=300)

    def names(self, colour="green"):
        reply = self.ask(colour)
        assert reply.status_code == 200, reply.text
        return colour in reply.json()["choices"][0]["message"]["content"].lower()
