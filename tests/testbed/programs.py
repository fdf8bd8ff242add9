"""Programs from conda-forge, installed into the cache on first use."""

from tests.testbed.support import cached, program, run_checked


def conda_program(package, program_name):
    """The path of a program of a conda-forge package, such as ("etcd", "etcd")."""

    def install(prefix):
        channel = ["--override-channels", "--channel", "conda-forge"]
        run_checked(program("micromamba"), "create", "-y", "-q", "-p", prefix, *channel, package)

    path = cached(package.split("=")[0], install, package) / "bin" / program_name
    assert path.exists(), f"{package} has no program {program_name}"
    return path


def python_of(version):
    """An interpreter such as "3.10". It is shared: install into a venv, not into it."""
    return conda_program(f"python={version}", "python")
