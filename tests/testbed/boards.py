"""Copies of the files by which a Jetson is known, for JETSON_COSMOS_SYSROOT."""

from pathlib import Path

_ORIN = "nvidia,tegra234"
_AGX_ORIN_64 = {
    "model": "NVIDIA Jetson AGX Orin Developer Kit",
    "compatible": ["nvidia,p3737-0000+p3701-0005", "nvidia,p3701-0005", _ORIN, "nvidia,tegra23x"],
    "l4t": "36.4.4",
    "total_kib": 64_349_376,
    "available_kib": 60_500_000,
}
BOARDS = {
    "thor-r38": {
        "model": "NVIDIA Jetson AGX Thor Developer Kit",
        "compatible": ["nvidia,p4071-0000+p3834-0008", "nvidia,p3834-0008", "nvidia,tegra264"],
        "l4t": "38.4.0",
        "total_kib": 128_790_920,
        "available_kib": 122_000_000,
    },
    "agx-orin-64-r36": _AGX_ORIN_64,
    "agx-orin-64-r39": {**_AGX_ORIN_64, "l4t": "39.2.0"},
    "agx-orin-32-r36": {
        **_AGX_ORIN_64,
        "compatible": ["nvidia,p3737-0000+p3701-0004", "nvidia,p3701-0004", _ORIN],
        "total_kib": 31_434_000,
        "available_kib": 28_500_000,
    },
    "orin-nx-16-r36": {
        "model": "NVIDIA Jetson Orin NX Engineering Reference Developer Kit",
        "compatible": ["nvidia,p3768-0000+p3767-0000", "nvidia,p3767-0000", _ORIN],
        "l4t": "36.4.7",
        "total_kib": 16_032_000,
        "available_kib": 13_800_000,
    },
    "super-nano-r36": {
        "model": "NVIDIA Jetson Orin Nano Engineering Reference Developer Kit Super",
        "compatible": ["nvidia,p3768-0000+p3767-0005-super", "nvidia,p3767-0005", _ORIN],
        "l4t": "36.5.0",
        "total_kib": 7_802_736,
        "available_kib": 6_900_000,
    },
    "xavier-nx-r35": {
        "model": "NVIDIA Jetson Xavier NX Developer Kit",
        "compatible": ["nvidia,p3509-0000+p3668-0000", "nvidia,tegra194"],
        "l4t": "35.3.1",
        "total_kib": 7_000_000,
        "available_kib": 5_800_000,
    },
}


def write_board(folder, name=None, **changes):
    """Write one of BOARDS, with any field changed, and return the folder.

    With no name it starts from a 16 GB PC. A field that is None leaves its file out.
    """
    board = {**(BOARDS[name] if name else {}), **changes}
    for path, text in _files(**board).items():
        file = Path(folder, path)
        file.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            file.unlink(missing_ok=True)
        else:
            # A running kit may be reading it.
            draft = file.with_name(f"{file.name}.new")
            draft.write_text(text)
            draft.replace(file)
    return Path(folder)


def _files(model=None, compatible=None, l4t=None, total_kib=16_000_000, available_kib=None):
    if available_kib is None:
        available_kib = total_kib * 9 // 10
    return {
        "etc/nv_tegra_release": l4t and _release(l4t),
        "proc/device-tree/model": model and f"{model}\0",
        "proc/device-tree/compatible": compatible and "\0".join(compatible) + "\0",
        "proc/meminfo": _meminfo(total_kib, min(available_kib, total_kib)),
        "proc/sys/vm/drop_caches": "0\n",
    }


def _release(l4t):
    major, revision = l4t.split(".", 1)
    modern = int(major) >= 36
    text = (
        f"# R{major} (release), REVISION: {revision}, GCID: 41062509, "
        f"BOARD: {'generic' if modern else 't186ref'}, EABI: aarch64, "
        "DATE: Mon Jun 16 16:07:13 UTC 2025\n"
    )
    if modern:
        text += (
            "# KERNEL_VARIANT: oot\nTARGET_USERSPACE_LIB_DIR=nvidia\n"
            "TARGET_USERSPACE_LIB_DIR_PATH=usr/lib/aarch64-linux-gnu/nvidia\n"
        )
    return text


def _meminfo(total, available):
    rows = {
        "MemTotal": total,
        "MemFree": available - available // 5,
        "MemAvailable": available,
        "Buffers": 0,
        "Cached": available // 5,
        "SwapTotal": 0,
        "SwapFree": 0,
    }
    return "".join(f"{name + ':':<15}{kib:>10} kB\n" for name, kib in rows.items())
