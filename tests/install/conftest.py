import shutil

import pytest

from tests.testbed import REPO, require
from tests.testbed.support import program, run_checked


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A git repository of the working tree as it is now, with nothing that git ignores."""
    require((REPO / ".git").exists(), "needs a git checkout")
    git = program("git")
    copy = tmp_path_factory.mktemp("checkout")
    listing = run_checked(git, "ls-files", "-z", "-co", "--exclude-standard", cwd=REPO)
    for name in listing.split("\0"):
        if (REPO / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPO / name, copy / name)
    settings = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "Copy"]):
        run_checked(git, *settings, *step, cwd=copy)
    return copy
