import asyncio
import logging
import os
import re
import ssl
import sys
import tempfile
import threading

from .settings import READY_LINE, Settings


class _WithoutPasswords(logging.Formatter):
    """The package's errors quote camera URLs, and those often hold a password."""

    def format(self, record: logging.LogRecord) -> str:
        return re.sub(r"(rtsps?://)[^\n]*", r"\1...", super().format(record))


def _set_up_logging() -> None:
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_WithoutPasswords())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    # Without a GPU or jtop only the page's graphs are empty, which is not worth a log.
    logging.getLogger("live_vlm_webui.gpu_monitor").setLevel(logging.CRITICAL)
    logging.getLogger("aiortc").setLevel(logging.ERROR)
    # The error that ends a video, and with it the captions, is logged as a warning.
    logging.getLogger("aiortc.rtcrtpsender").setLevel(logging.WARNING)


def _end_with_the_kit() -> None:
    """A thread, because a camera that does not answer blocks the event loop."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(0)


def _tls(pem: str) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(pem)
        file.flush()
        context.load_cert_chain(file.name)
    return context


async def _serve(settings: Settings) -> None:
    from aiohttp import web

    from .app import build_app

    runner = web.AppRunner(await build_app(settings), access_log=None)
    await runner.setup()
    tls = _tls(settings.tls_pem) if settings.tls_pem else None
    await web.TCPSite(runner, settings.host, settings.port, ssl_context=tls).start()
    print(READY_LINE, flush=True)
    await asyncio.Event().wait()


def main() -> None:
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        return
    threading.Thread(target=_end_with_the_kit, daemon=True).start()
    _set_up_logging()
    try:
        asyncio.run(_serve(Settings.from_line(line)))
    except (ImportError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
