"""A rules file as it travels to other boards: with a `${VARIABLE}` in place of each secret."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomlkit

from jetson_kit.errors import UsageError
from jetson_kit.media.addresses import VARIABLE, without_keys
from jetson_kit.media.cameras import find_camera
from jetson_kit.text import read_text
from jetson_kit.tomlfile import read_toml
from jetson_kit.watch.settings import WatchSettings, read_settings

RULES_FILE = "watch.toml"
CA_FILE = "broker-ca.pem"
_NETWORK_CAMERA = re.compile(r"(rt[sm]ps?|https?)(\+\w+)*://|\$\{\w+\}\Z", re.IGNORECASE)
# The name of a device or of a ROS topic may look like a key, and is none.
_MAY_HOLD_SECRETS = re.compile(
    r"\s*(gst:.*(pass\w*|pw)=|(?!\s*ros://).*://)", re.IGNORECASE | re.DOTALL
)
_SECRET_PLACES = re.compile(
    r"://[^:/]*:(.*)@"  # A password.
    r"|(?:pass\w*|pwd|pw|token|key|auth|secret|sig\w*|code)=([^&;]*)"
    r"|(?::744[17]|/webhooks?)/([^?]*)",  # UniFi's token, and a webhook's id.
    re.IGNORECASE,
)


@dataclass
class PortableRules:
    settings: WatchSettings
    tables: dict[str, Any]
    """Without comments, where people also keep passwords."""
    taken_out: dict[str, str] = field(default_factory=dict)
    """For each variable that replaces a secret, what it must be set to."""
    certificate: str | None = None

    @property
    def files(self) -> dict[str, str]:
        """They belong in one folder."""
        certificate = {CA_FILE: self.certificate} if self.certificate else {}
        return {RULES_FILE: tomlkit.dumps(self.tables), **certificate}

    @property
    def variables(self) -> list[str]:
        return sorted(set(VARIABLE.findall(self.files[RULES_FILE])))

    @property
    def local_cameras(self) -> dict[int, str]:
        """The sources that are not on the network, by the camera's number."""
        sources = enumerate((camera.source for camera in self.settings.camera), 1)
        return {number: source for number, source in sources if not _NETWORK_CAMERA.match(source)}

    @property
    def warnings(self) -> list[str]:
        return [
            f"Secrets are not copied. Where the rules run, set {variable} to {what}."
            for variable, what in self.taken_out.items()
        ]


def portable_rules(path: Path) -> PortableRules:
    rules = PortableRules(read_settings(path), read_toml(path))
    for table, key, variable, what in _secrets(rules.tables):
        table[key] = f"${{{variable}}}"
        rules.taken_out[variable] = what
    if (mqtt := rules.settings.mqtt) and mqtt.ca_file:
        text = read_text(path.parent / os.path.expanduser(mqtt.ca_file))
        if "PRIVATE KEY" in text:
            raise UsageError(
                f"{mqtt.ca_file} holds a private key, which must not be copied to other boards.",
                next_step="set ca_file to a file with only the certificate",
            )
        rules.certificate, rules.tables["mqtt"]["ca_file"] = text, CA_FILE
    return rules


def _secrets(tables: dict[str, Any]) -> Iterator[tuple[Any, str | int, str, str]]:
    """Where each one stands, a variable for it, and what it is."""
    for number, camera in enumerate(tables["camera"], 1):
        if _MAY_HOLD_SECRETS.match(camera["source"]) and _holds_secret(camera["source"]):
            name = camera.get("name") or _default_name(camera["source"]) or f"camera-{number}"
            if "name" not in camera:
                is_taken = any(each.get("name") == name for each in tables["camera"])
                name = camera["name"] = f"{name} ({number})" if is_taken else name
            yield camera, "source", f"CAMERA_{number}_SOURCE", f"the source of camera {name}"
    for output in ("mqtt", "webhook"):
        if _holds_secret(tables.get(output, {}).get("url", "")):
            yield tables[output], "url", f"{output.upper()}_URL", f"the url of [{output}]"
    if VARIABLE.sub("", tables.get("webhook", {}).get("token", "")).strip():
        yield tables["webhook"], "token", "WEBHOOK_TOKEN", "the token of [webhook]"
    if notify := tables.get("notify"):
        urls = notify["urls"] = (
            [notify["urls"]] if isinstance(notify["urls"], str) else notify["urls"]
        )
        for index, url in enumerate(urls):
            # Any part of such a URL may be its secret.
            host_as_path = url.replace("://", "://host/", 1)
            if not VARIABLE.search(url) or _holds_secret(url) or _holds_secret(host_as_path):
                yield urls, index, f"NOTIFY_URL_{index + 1}", f"notify URL {index + 1}"


def _default_name(source: str) -> str | None:
    """A source that is only a variable would be named after its host alone."""
    try:
        return find_camera(source).name
    except UsageError:
        return None


def _holds_secret(typed: str) -> bool:
    """Whether an address may hold one outside its variables."""
    address = typed.strip() if "://" in typed else f"mqtt://{typed.strip()}"
    for found in _SECRET_PLACES.finditer(address):
        if VARIABLE.sub("", "".join(found.groups(""))):
            return True
    scheme, _, rest = address.partition("://")
    login, _, place = rest.rpartition("@")
    path, _, query = place.partition("/")[2].partition("?")
    values = re.findall(r"=([^&;]*)", query or place.partition("?")[2])
    parts = [f"{scheme.lower()}://host/{path}", *(f"http://host/{v}" for v in (login, *values))]
    return any(without_keys(part) != part for part in parts)
