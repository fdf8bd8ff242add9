"""Every secret that the kit knows of, so that what leaves this machine can be kept free of them."""

import os
import re
from contextlib import suppress
from pathlib import Path

from jetson_kit.errors import KitError
from jetson_kit.host.home import Home
from jetson_kit.host.keys import key_file
from jetson_kit.secrets import is_secret_name
from jetson_kit.store import ngc_key, ngc_key_files
from jetson_kit.text import read_text

_SHORTEST = 4


def known_secrets(home: Home) -> set[str]:
    found = {value for name, value in os.environ.items() if is_secret_name(name)}
    hub_home = Path(os.environ.get("HF_HOME") or "~/.cache/huggingface").expanduser()
    for path in (key_file(home), home.config / "webui_password", hub_home / "token"):
        with suppress(KitError):
            found.add(read_text(path, errors="replace"))
    with suppress(KitError):
        stored = read_text(ngc_key.credentials_file(home), errors="replace")
        found.update(re.findall(r'"key":\s*"([^"]+)"', stored))
    with suppress(KitError):
        found.add(ngc_key_files.read_stored(ngc_key.credentials_file(home))[0])
    found.add(ngc_key_files.read_cli_config()[0])
    return {each.strip() for each in found if len(each.strip()) >= _SHORTEST}
