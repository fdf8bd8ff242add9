"""What a board's release and set-up mean for the model. `setup` shows these warnings too."""

import re

from jetson_kit.diagnose.rules.gpu import GPU_NOT_STARTED, POWER_CYCLE
from jetson_kit.host import board_state
from jetson_kit.host.board_state import Desktop, Power, Swap
from jetson_kit.host.findings import Change, Finding
from jetson_kit.host.privileges import own_name
from jetson_kit.planning.detect import Device, release
from jetson_kit.planning.target import Target
from jetson_kit.units import GIB, format_size

# Above this, the desktop's share and swap make no difference to a plan.
_TIGHT_BELOW = 22 * GIB
_FIRST_SUPER_RELEASE = (36, 4, 3)

_BOOT_HEADLESS = Change(
    "Boot without the desktop",
    (("systemctl", "set-default", "multi-user.target"),),
    undo="sudo systemctl set-default graphical.target",
)
END_DESKTOP = Change(
    "Close the desktop now",
    (("systemctl", "isolate", "multi-user.target"),),
    undo="sudo systemctl isolate graphical.target",
    interrupts="It ends every desktop login, and unsaved work there is lost.",
)
_NO_ZRAM = Change(
    "Turn zram off",
    (("systemctl", "disable", "nvzramconfig"),),
    undo="sudo systemctl enable nvzramconfig",
    then="reboot",
)
_ADD_SWAP = (
    "in a folder on the NVMe, not the SD card: sudo fallocate -l 16G swapfile && sudo chmod 600 "
    'swapfile && sudo mkswap swapfile && sudo swapon swapfile && echo "$PWD/swapfile none swap '
    'sw,nofail 0 0" | sudo tee -a /etc/fstab'
)


def setup_warnings(target: Target) -> list[str]:
    if target.soc is None or target.assumed:
        return []
    findings = [
        *judge_release(target.device),
        *judge_gpu(),
        *judge_power(board_state.read_power(), target.device),
        judge_desktop(board_state.read_desktop(), target.memory.total),
    ]
    return [
        f"{each.summary} jetson-cosmos doctor shows the fix."
        for each in findings
        if each.status != "ok"
    ]


def judge_release(device: Device) -> list[Finding]:
    if not device.l4t or device.refusal:
        return []
    if release(device.l4t) == (36, 4, 7):
        return [
            Finding(
                "release",
                "warning",
                "On L4T 36.4.7, users report that vLLM fails to start with NvMap error 12.",
                advice="upgrade to L4T 36.5: sudo sed -i 's/r36\\.4/r36.5/' /etc/apt/sources.list.d"
                "/nvidia-l4t-apt-source.list && sudo apt update && sudo apt dist-upgrade, then "
                "reboot. With a vendor's carrier board, flash the vendor's image instead",
            )
        ]
    return [Finding("release", "ok", f"L4T {device.l4t}, JetPack {device.jetpack or 'unknown'}.")]


def judge_cuda(device: Device) -> list[Finding]:
    """Apart from `judge_release`, since `setup` hears this from the plan."""
    if device.refusal or not (36,) <= release(device.l4t or "0") < (36, 4):
        return []
    summary = f"L4T {device.l4t} predates CUDA 12.6, and the engine images need CUDA 12.6."
    return [Finding("release", "warning", summary, advice="flash or upgrade to JetPack 6.2.2")]


def fastest_mode(modes: dict[int, str]) -> int | None:
    """By name, since the numbers differ: mode 0 is MAXN on an AGX Orin, and 15 W on a Nano."""

    def rank(number: int) -> tuple[bool, bool, int]:
        name = modes[number].upper()
        watts = re.search(r"(\d+)W", name)
        return "MAXN_SUPER" in name, "MAXN" in name, int(watts[1]) if watts else 0

    return max(modes, key=rank, default=None)


def judge_power(power: Power, device: Device) -> list[Finding]:
    best = fastest_mode(power.modes)
    if best is None or power.current is None:
        return []
    name = power.modes.get(power.current, f"number {power.current}")
    if power.current != best:
        reboots = power.gpu_cores.get(best) != power.gpu_cores.get(power.current)
        change = Change(
            f"Select the power mode {power.modes[best]}",
            (("nvpmodel", "-m", str(best)),),
            undo=f"sudo nvpmodel -m {power.current}",
            interrupts="It reboots the board at once." if reboots else None,
            reboots=reboots,
        )
        summary = f"The power mode is {name}, and {power.modes[best]} is faster."
        cost = "It draws more power and needs more cooling."
        cost += " The change needs a reboot." if reboots else ""
        return [Finding("power", "warning", summary, (cost,), changes=(change,))]
    could_be_super = (
        device.board_id == "orin-nano-8" and release(device.l4t or "0") >= _FIRST_SUPER_RELEASE
    )
    if could_be_super and "SUPER" not in name.upper():
        return [
            Finding(
                "power",
                "warning",
                f"The power mode is {name}, and the board's Super modes are missing.",
                advice="update the firmware, or flash the jetson-orin-nano-devkit-super "
                "configuration if your carrier board supports it",
            )
        ]
    return [Finding("power", "ok", f"The power mode is {name}, the fastest.")]


def judge_desktop(desktop: Desktop, total_memory: int) -> Finding:
    if not (desktop.running or desktop.at_boot):
        return Finding("desktop", "ok", "No desktop is running.")
    state = "The desktop is running" if desktop.running else "The desktop starts at boot"
    if total_memory >= _TIGHT_BELOW:
        return Finding("desktop", "ok", f"{state}, and this board has memory to spare.")
    changes = (_BOOT_HEADLESS,) * desktop.at_boot + (END_DESKTOP,) * desktop.running
    summary = f"{state}, and takes about 0.8 GiB that the model could use."
    evidence = ("The isolate command ends every desktop login.",) * desktop.running
    return Finding("desktop", "warning", summary, evidence, changes=changes)


def judge_swap(swap: Swap | None, total_memory: int) -> list[Finding]:
    if swap is None:
        return []
    tight = total_memory < _TIGHT_BELOW
    on_disk = Finding("swap", "ok", f"{format_size(swap.disk_bytes)} of swap on disk.")
    if not swap.disk_bytes:
        on_disk = Finding("swap", "ok", "No swap on disk, and this board has memory to spare.")
        if tight:
            summary = "There is no swap on disk, so idle programs cannot make room for the model."
            on_disk = Finding("swap", "warning", summary, advice=_ADD_SWAP)
    zram = Finding("zram", "ok", f"zram is {'on' if swap.zram_bytes else 'off'}.")
    if swap.zram_bytes and tight:
        summary = (
            f"{format_size(swap.zram_bytes)} of zram is on. It uses memory that the GPU needs."
        )
        if swap.zram_at_boot:
            zram = Finding("zram", "warning", summary, changes=(_NO_ZRAM,))
        else:
            zram = Finding("zram", "warning", summary, advice="sudo swapoff /dev/zram*")
    return [on_disk, zram]


def judge_gpu() -> list[Finding]:
    findings = []
    if board_state.gpu_failed_to_start():
        findings.append(Finding("gpu", "problem", GPU_NOT_STARTED.summary, advice=POWER_CYCLE))
    if groups := board_state.missing_gpu_groups():
        user = own_name()
        join = Change(
            "Let this user open the GPU",
            (("usermod", "-aG", ",".join(groups), user),),
            undo="; ".join(f"sudo gpasswd -d {user} {group}" for group in groups),
            then="log out and in again",
        )
        summary = (
            f"This user lacks the group {' and the group '.join(groups)}, which hardware decoding,"
            " CSI cameras and engines outside Docker need."
        )
        findings.append(Finding("gpu", "warning", summary, changes=(join,)))
    return findings


def judge_mig(is_on: bool) -> list[Finding]:
    summary = "Multi-Instance GPU (MIG) is on, which can hide the GPU from the engine."
    return [Finding("mig", "warning", summary, advice="sudo nvidia-smi -mig 0")] if is_on else []
