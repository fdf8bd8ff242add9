from dataclasses import asdict

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows

app = command_app()


@app.command(epilog="Example: jetson-cosmos cameras")
def cameras(as_json: JsonFlag = False) -> None:
    """List this machine's USB and CSI cameras, with what to type for each."""
    from jetson_kit.host.facts import read_meminfo, sysroot
    from jetson_kit.media.cameras import nvdec
    from jetson_kit.media.cameras.base import JOIN_GROUPS
    from jetson_kit.media.cameras.csi import ENABLE_SENSOR
    from jetson_kit.media.cameras.devices import local_cameras

    found, hardware = local_cameras(sysroot()), nvdec.is_installed(sysroot())
    if as_json:
        say_json({"cameras": [asdict(each) for each in found], "hardware_decoder": hardware})
        return
    if found:
        rows = [(each.source, each.kind.upper(), each.name) for each in found]
        say_rows([("SOURCE", "KIND", "NAME"), *rows])
        say(f'\nTry one: jetson-cosmos ask "What do you see?" {found[0].source}')
    else:
        say("No USB or CSI camera was found.")
        say("  USB: plug it in again, and look for it with lsusb.")
        say(f"  CSI: {ENABLE_SENSOR}.")
    if stable := [each for each in found if each.stable_source]:
        say("In a watch file, use these names, because the numbers can change at a reboot:")
        say_rows([(each.source, each.stable_source) for each in stable], indent="  ")
    if locked := [each.device for each in found if not each.accessible]:
        say(f"You have no permission to open {', '.join(locked)}.")
        say(f"  Next: {JOIN_GROUPS}")
    say("For a network camera, type its address: rtsp://USER:PASSWORD@HOST:554/PATH")
    decoder = "the hardware decoder" if hardware else "the CPU"
    if hardware and not nvdec.is_default(0, read_meminfo().get("MemTotal")):
        decoder = "the CPU up to 1080p, which takes less memory, and above that by the hardware"
    say(f"Network video is decoded by {decoder}.")
