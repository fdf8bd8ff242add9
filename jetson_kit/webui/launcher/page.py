"""The package's page, rewritten on its way out."""

import json
import re

from .settings import Settings

_CDN_SCRIPT = re.compile(r'<script src="https://[^"]*/([\w-]+)@[^"]*"></script>')
_OUR_SCRIPTS = ("controls", "captions", "status")
_ICE_SERVERS = re.compile(r"iceServers:\s*\[[^\]]*\]")


def rewritten(page: str, settings: Settings) -> str:
    def local_script(found: re.Match[str]) -> str:
        name = found[1]
        return f'<script src="/kit/{name}.js"></script>' if name in settings.scripts else ""

    chosen = json.dumps(
        {
            "prompt": settings.prompt,
            "maxTokens": settings.max_tokens,
            "maxPixels": settings.max_image_pixels,
        }
    )
    # No "<", so that a prompt cannot end the script.
    chosen = chosen.replace("<", "\\u003c")
    before = f'<script>const kit = {chosen};</script><script src="/kit/icons.js"></script>'
    page = _ICE_SERVERS.sub("iceServers: []", _CDN_SCRIPT.sub(local_script, page))
    after = "".join(f'<script src="/kit/{name}.js"></script>' for name in _OUR_SCRIPTS)
    page = page.replace("</body>", f'<link rel="stylesheet" href="/kit/page.css">{after}</body>', 1)
    return page.replace("<script", f"{before}<script", 1)
