"""Builds the images of tests/images. None needs a base image from a registry."""

import re
import subprocess
from pathlib import Path

import docker

from tests.testbed.support import REPO, cached, fingerprint, locked, program, run_checked

RECIPES = REPO / "tests/images"
_GLIBC = r"lib(c|m|dl|rt|util|pthread|resolv|mvec)\.so\.\d"
# An image sets nothing that the kit must set itself. docs/testing.md lists what these do set.
_CPU_SETTINGS = {"VLLM_CPU_KVCACHE_SPACE": "1", "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
_VLLM_SETTINGS = {
    "PATH": "/opt/vllm/bin:/usr/bin:/bin",
    "VLLM_CACHE_ROOT": "/opt/vllm/vllm-cache",
    **_CPU_SETTINGS,
}


def ensure_image(client, name, build, *recipe):
    """The tag of the image that `build(tag)` makes, built once for each recipe and engine."""
    tag = f"testbed/{name}:{fingerprint(*recipe)}"
    with locked(f"image-{name}"):
        try:
            client.images.get(tag)
        except docker.errors.ImageNotFound:
            build(tag)
    return tag


def import_image(client, tag, programs, folders=(), env=None, exclude=(), moved=None):
    """Make an image of this machine's `programs` with their libraries, and of whole folders.

    `folders` keep their paths. `moved` maps a path in the image to a folder of the cache: the
    kit mounts a volume over an engine's /root/.cache.
    """
    files = {*programs, *(library for path in programs for library in _libraries(path))}
    libc = next(Path(file) for file in files if file.endswith("/libc.so.6"))
    files |= {str(file) for file in libc.parent.iterdir() if re.fullmatch(_GLIBC, file.name)}
    system = cached("system", lambda root: _write_system(root, files), *sorted(files))
    argv = ["tar", "--create", *(f"--exclude={pattern}" for pattern in exclude)]
    argv += ["-C", system, "."]
    for target, folder in (moved or {}).items():
        argv += [f"--transform=s|^{folder.name}|{target[1:]}|S", "-C", folder.parent, folder.name]
    argv += [word for folder in folders for word in ("-C", "/", str(folder).lstrip("/"))]
    repository, version = tag.split(":")
    changes = [f"ENV {name}={value}" for name, value in (env or {}).items()]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as tar:
        chunks = iter(lambda: tar.stdout.read(1 << 20), b"")
        reply = client.api.import_image_from_data(chunks, repository, version, changes)
    if tar.returncode or '"error"' in reply:
        client.images.remove(tag)
        raise RuntimeError(f"could not import {tag}: tar exited with {tar.returncode}; {reply}")


def _libraries(path):
    listing = subprocess.run(["ldd", path], capture_output=True, text=True).stdout
    return re.findall(r"(/\S+) \(0x", listing)


def _write_system(root, files):
    for folder in ("etc", "root", "tmp"):
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    (root / "etc/passwd").write_text("root:x:0:0:root:/root:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    run_checked("cp", "--parents", "--dereference", *files, root)


def vllm_prefix():
    """A Python environment with vLLM, torch and transformers 5."""

    def install(prefix):
        program("micromamba")
        run_checked(RECIPES / "vllm-cpu/install", prefix)

    return cached("vllm-cpu", install, RECIPES / "vllm-cpu")


def vllm_release_prefix(release):
    """A Python environment with the CPU build of a vLLM release that a pinned image holds."""
    script = RECIPES / "vllm-releases/install"

    def install(prefix):
        program("micromamba")
        run_checked(script, prefix, release)

    return cached(f"vllm-{release}", install, script)


def transformers4_folder():
    """A folder for PYTHONPATH that gives `vllm_prefix()` transformers 4.57."""
    script = RECIPES / "vllm-cpu-tf4/install"
    python = vllm_prefix() / "bin/python"
    return cached("transformers4", lambda folder: run_checked(script, python, folder), script)


def build_vllm_image(client):
    def build(tag):
        prefix = vllm_prefix()
        tools = ["/bin/sh", *(program(name) for name in ("lscpu", "grep", "cat", "uname", "env"))]
        unused = ["*.a", f"{prefix.name}/include"]
        moved = {"/opt/vllm": prefix}
        import_image(client, tag, tools, env=_VLLM_SETTINGS, exclude=unused, moved=moved)

    return ensure_image(client, "vllm-cpu", build, RECIPES / "vllm-cpu", _VLLM_SETTINGS)


def build_vllm_image_tf4(client):
    base = build_vllm_image(client)
    recipe = RECIPES / "vllm-cpu-tf4"

    def build(tag):
        client.images.build(
            path=str(transformers4_folder()),
            dockerfile=str(recipe / "Dockerfile"),
            buildargs={"BASE": base},
            tag=tag,
            rm=True,
        )

    return ensure_image(client, "vllm-cpu-tf4", build, base, recipe)


def vllm_releases_image(client):
    """It runs the `vllm_release_prefix` that is mounted at /opt/vllm."""
    recipe = RECIPES / "vllm-releases"
    env = {"PATH": "/usr/local/bin:/usr/bin:/bin", **_CPU_SETTINGS}

    def build_base(tag):
        tools = ["/bin/sh", *(program(name) for name in ("lscpu", "grep", "cat", "uname", "env"))]
        import_image(client, tag, tools, env=env)

    def build(tag):
        base = ensure_image(client, "vllm-releases-base", build_base, env)
        client.images.build(path=str(recipe), buildargs={"BASE": base}, tag=tag, rm=True)

    return ensure_image(client, "vllm-releases", build, env, *sorted(recipe.rglob("*")))
