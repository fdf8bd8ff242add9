"""Addresses pasted from Frigate or go2rtc, whose own forms each get their translation."""

import re

from jetson_kit.errors import UsageError

_ONLY_GO2RTC = (
    "onvif|tapo|vigi|kasa|dvrip|isapi|bubble|homekit|hass|roborock|xiaomi|wyze|tuya|doorbird"
    "|webrtc|nest|ring|exec|echo|expr"
)
STARTS = rf"(?i:ffmpeg:\S|(rt[sm]p|http)x://|({_ONLY_GO2RTC}):\S|(- +)?path: +\S+://|- +\S+://)"

_RESTREAM = "use the camera's RTSP address, or go2rtc's own: rtsp://HOST:8554/NAME"
# A pattern, what it is, and what to do. A group is the only part of an address that is repeated.
_FORMS = (
    (r"\A(?:- |path: )", "This is a line of YAML.", "give only the address in it"),
    (
        r"\Affmpeg:\w+://",
        "The prefix ffmpeg: is go2rtc's.",
        "leave it out",
    ),
    (r"\Affmpeg:", "Only go2rtc knows the source after ffmpeg:.", _RESTREAM),
    (
        r"\A(rt[sm]p|http)x://",
        "{0}x:// is go2rtc's name for TLS with no check of the certificate.",
        "write {0}s+insecure:// in its place",
    ),
    (rf"\A({_ONLY_GO2RTC}):", "{0}: is a kind of source that only go2rtc reads.", _RESTREAM),
    (
        r"(?<!\$)\{(FRIGATE_\w+)\}",
        "{{{0}}} is Frigate's way to write a variable.",
        "write ${{{0}}}, in single quotes on a command line, and export {0}=...",
    ),
    (
        r"#(video|audio|media|backchannel|timeout|transport|rotate|width|height|input|raw)=[^@]*\Z",
        "#{0}= is an option of go2rtc, which the camera would not understand.",
        "leave out the #options at the end",
    ),
)


def refuse_pasted(typed: str) -> None:
    """Names every form in it at once, so that one correction is enough."""
    causes, remedies, rest = [], [], typed
    for pattern, cause, remedy in _FORMS:
        if found := re.search(pattern, rest, re.IGNORECASE):
            causes.append(cause.format(*found.groups()))
            remedies.append(remedy.format(*found.groups()))
            rest = re.sub(r"\A((- +|path: +)+|ffmpeg:)", "", rest, flags=re.IGNORECASE)
    if causes:
        raise UsageError(" ".join(causes), next_step="; ".join(remedies))
