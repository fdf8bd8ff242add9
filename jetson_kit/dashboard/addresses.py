"""A camera's address as the page may see it, and as the page may change it."""

import os
import re

from jetson_kit.dashboard.refusals import FieldError, in_words
from jetson_kit.errors import UsageError
from jetson_kit.media.addresses import VARIABLE, Address, split_address, without_keys
from jetson_kit.media.cameras.devices import local_cameras
from jetson_kit.media.cameras.pasted import refuse_pasted
from jetson_kit.secrets import MASK

# Not a file, a GStreamer pipeline or a variable: whoever has the page must not read the board.
_NETWORK = re.compile(r"(?i:((?:rt[sm]ps?|https?)(?:\+\w+)*)://)(\S.*)")
_ON_THE_BOARD = re.compile(r"csi://\d+|/dev/video\d+|browser://[\w-]*|ros://\S+")
_CHOICES = re.compile(r"(\?|&)(channel|camera|subtype|stream)=\d{1,3}")


def shown_address(source: str) -> str:
    """Without its login, and with `***` for everything from the first part that may be secret."""
    if not (parts := _parts(source)):
        is_plain = _ON_THE_BOARD.fullmatch(source) or VARIABLE.fullmatch(source)
        is_path = re.fullmatch(r"[\w ./~-]+", source) or os.path.isfile(source)
        return source if is_plain or is_path or _is_listed(source) else MASK
    scheme, address = parts
    hidden = _hidden_end(address)
    start = scheme + address.origin.removeprefix(address.scheme)
    return start + address.rest.removesuffix(hidden) + (MASK if hidden else "")


def has_login(source: str) -> bool:
    return bool((parts := _parts(source)) and parts[1].login)


def changed_source(typed: str, saved: str = "") -> str:
    """What was typed, with the saved login and hidden end put back where it has none."""
    typed = typed.strip()
    try:
        refuse_pasted(typed)
    except UsageError as error:
        raise FieldError(source=in_words(error)) from None
    if "${" not in typed and (_ON_THE_BOARD.fullmatch(typed) or _is_listed(typed)):
        return typed
    if "${" in typed or not (found := _NETWORK.fullmatch(typed)):
        raise FieldError(
            source="Write a camera's address, such as rtsp://192.168.1.20/stream or /dev/video0. "
            "A file, a pipeline or a variable can only be written in the rules file."
        )
    if not (old := _parts(saved)):
        return typed
    new = _parts(typed)
    login = f"{old[1].login}@" if old[1].login and new and not new[1].login else ""
    tail, hidden = found[2], _hidden_end(old[1])
    if hidden and tail.endswith(MASK):
        # Run into the host's name, the secret would be looked up, and quoted in the error.
        if not (new and new[1].rest):
            raise FieldError(source=f"Keep the / or the ? before {MASK}.")
        tail = tail.removesuffix(MASK) + hidden
    source = f"{found[1]}://{login}{tail}"
    # Moved to a place that is shown, a hidden part could be read back.
    if hidden and typed.endswith(MASK) and not _hides(source, hidden):
        raise FieldError(source=f"With this change, write out the part that is shown as {MASK}.")
    return source


def _hides(source: str, secret: str) -> bool:
    return bool((parts := _parts(source)) and _hidden_end(parts[1]).endswith(secret))


def _parts(source: str) -> tuple[str, Address] | None:
    """The scheme with its options, as in rtsp+udp, and the address."""
    found = _NETWORK.fullmatch(source.strip())
    address = found and split_address(f"{found[1].partition('+')[0]}://{found[2]}", is_camera=True)
    return (found[1], address) if found and address else None


def _hidden_end(address: Address) -> str:
    path, mark, query = address.rest.partition("?")
    safe = without_keys(address.shown).partition("?")[0].removeprefix(address.origin)
    safe = re.split(r"\*\*\*|\$\{", safe)[0]
    if safe != path:
        return address.rest[len(safe) :].removeprefix("/")
    return query if _CHOICES.sub("", mark + query) else ""


def _is_listed(source: str) -> bool:
    return source in {each.stable_source for each in local_cameras()}
