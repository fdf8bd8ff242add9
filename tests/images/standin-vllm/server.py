"""The routes of vLLM that the kit uses."""

import json
import os
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import chat
from kernel import get_killed
from log import API, log, say

GARBAGE = "!!!! ombo ombo ###ing ombo !!!! ingle ombo"


class Server(ThreadingHTTPServer):
    # As in vLLM, a second server on the same port binds with no error.
    allow_reuse_port = True
    request_queue_size = 128

    def __init__(self, flags, model, figures, control):
        self.flags, self.model, self.figures, self.control = flags, model, figures, control
        self.names = flags.served_model_name or [flags.model]
        self.keys = flags.api_key or os.environ.get("VLLM_API_KEY", "").split()
        super().__init__((flags.host, flags.port), Handler)

    def live(self, **message):
        state = {"behaviour": self.figures.behaviour, "answer": None}
        return state | self.control.call("/live", **message)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_request(self, code="-", size="-"):
        say(f'{API} INFO:     127.0.0.1:{self.client_address[1]} - "{self.requestline}" {code}')

    def route(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        keys = [f"Bearer {key}" for key in self.server.keys]
        if keys and path.startswith("/v1") and self.headers.get("Authorization") not in keys:
            return self.reply({"error": "Unauthorized"}, 401)
        action = {
            ("GET", "/health"): lambda: self.reply(None),
            ("GET", "/version"): lambda: self.reply({"version": "0.19.1"}),
            ("GET", "/v1/models"): self.models,
            ("POST", "/tokenize"): lambda: self.tokenize(json.loads(content)),
            ("POST", "/v1/chat/completions"): lambda: self.chat(json.loads(content)),
        }.get((self.command, path), lambda: self.reply({"detail": "Not Found"}, 404))
        try:
            return action()
        except chat.Refusal as refusal:
            return self.reply(refusal.body, refusal.status)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            return self.reply(chat.Refusal(f"1 validation error: {error!r}").body, 400)

    do_GET = do_POST = route

    def reply(self, document, status=200):
        content = b"" if document is None else json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def models(self):
        flags = self.server.flags
        card = {"object": "model", "created": 0, "owned_by": "vllm", "root": flags.model}
        card["max_model_len"] = flags.max_model_len
        self.reply({"object": "list", "data": [{"id": name} | card for name in self.server.names]})

    def tokenize(self, body):
        count = chat.Prompt(body, self.server.model).tokens
        context = self.server.flags.max_model_len
        self.reply({"count": count, "max_model_len": context, "tokens": [0] * count})

    def chat(self, body):
        server, figures = self.server, self.server.figures
        live = server.live(request=body)
        if body.get("model") and body["model"] not in server.names:
            raise chat.Refusal(f"The model `{body['model']}` does not exist.", 404, "NotFoundError")
        prompt = chat.Prompt(body, server.model)
        room = prompt.room(body, server.flags.max_model_len)
        while live["behaviour"] in ("hang", "crash", "killed"):
            time.sleep(0.1)
            live = server.live()
        if live["behaviour"] == "slow":
            time.sleep(figures.slow_s)
        broken = figures.fp8_kv_garbage and server.model.has_fp8_kv()
        garbage = broken or live["behaviour"] == "garbage"
        whole = chat.words(GARBAGE if garbage else live["answer"] or prompt.answer(body))
        tokens = whole[:room]
        usage = {"prompt_tokens": prompt.tokens, "completion_tokens": len(tokens)}
        usage["total_tokens"] = sum(usage.values())
        pieces = chat.fields(tokens, body, server.flags.reasoning_parser)
        finish = "length" if len(whole) > room else "stop"
        head = {"id": "chatcmpl-standin", "created": int(time.time()), "model": server.names[0]}
        if body.get("stream"):
            wanted = (body.get("stream_options") or {}).get("include_usage")
            return self.stream(head, pieces, finish, usage if wanted else None)
        message = {"role": "assistant"} | {
            field: "".join(text for name, text in pieces if name == field) or None
            for field in ("content", "reasoning")
        }
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        choices[0]["logprobs"] = prompt.logprobs(body, whole[0])
        return self.reply(head | {"object": "chat.completion", "choices": choices, "usage": usage})

    def stream(self, head, pieces, finish, usage):
        deltas = [({"role": "assistant", "content": ""}, None)]
        deltas += [({field: text}, None) for field, text in pieces] + [({"content": ""}, finish)]
        chunks = [
            {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}
            for delta, reason in deltas
        ]
        if usage:
            chunks.append({"choices": [], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream; charset=utf-8")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        head = head | {"object": "chat.completion.chunk"}
        for data in [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]:
            event = f"data: {data}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
        self.wfile.write(b"0\r\n\r\n")


def _core_died():
    died = "Engine core proc EngineCore died unexpectedly, shutting down client."
    log(API, "core_client.py:667", died, "ERROR")


def serve(flags, model, figures, control):
    server = Server(flags, model, figures, control)
    log(API, "api_server.py:594", f"Starting vLLM server on http://{flags.host}:{flags.port}")
    say(f"{API} INFO:     Application startup complete.")
    control.outcome("ready")
    Thread(target=server.serve_forever, daemon=True).start()
    while (behaviour := server.live()["behaviour"]) not in ("crash", "killed"):
        time.sleep(0.1)
    if behaviour == "killed":
        get_killed(control, figures, _core_died)
    _core_died()
    os._exit(figures.exit_code)
