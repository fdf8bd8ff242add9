"""The checkpoint's integrity, and the keys."""

import shlex
from contextlib import suppress

from jetson_kit.engines.registry import engine_of
from jetson_kit.errors import KitError
from jetson_kit.events import Emit
from jetson_kit.host import keys
from jetson_kit.host.findings import FETCH, Change, Finding, from_error
from jetson_kit.host.home import Home
from jetson_kit.pages.record import password_file
from jetson_kit.planning.checkpoint import Checkpoint
from jetson_kit.planning.plan import Job
from jetson_kit.store import library, ngc_key
from jetson_kit.store.manifest import MANIFEST_NAME


def check_checkpoint(checkpoint: Checkpoint, emit: Emit) -> Finding:
    name, folder = checkpoint.name, checkpoint.folder
    if not checkpoint.present:
        state = "is missing a file" if folder.exists() else "is not downloaded"
        return Finding("checkpoint", "warning", f"{name} {state}.", advice=FETCH)
    if problems := library.verify(folder, emit):
        advice = "copy those files again, or install their bundle again"
        if checkpoint.source:
            advice = f"jetson-cosmos models remove {shlex.quote(checkpoint.source.ref)}; {FETCH}"
        return Finding("checkpoint", "problem", f"{name} is damaged.", tuple(problems), advice)
    if (folder / MANIFEST_NAME).exists():
        return Finding("checkpoint", "ok", f"Every file of {name} matches its checksum.")
    return Finding("checkpoint", "ok", f"{name} looks complete. It has no checksums to verify.")


def check_keys(home: Home, job: Job | None) -> list[Finding]:
    findings = [_ngc_key(home, job)]
    try:
        keys.given_key() or keys.stored_key(home)
    except KitError as error:
        findings.append(from_error("keys", error))
    for path in (ngc_key.credentials_file(home), keys.key_file(home), password_file(home)):
        with suppress(FileNotFoundError):
            if (mode := path.stat().st_mode & 0o777) & 0o077:
                hide = Change(
                    f"Make {path.name} private",
                    (("chmod", "600", str(path)),),
                    undo=f"chmod {mode:o} {shlex.quote(str(path))}",
                    as_root=False,
                )
                summary = f"{path} is open to other users."
                findings.append(Finding("keys", "warning", summary, changes=(hide,)))
    return findings


def _ngc_key(home: Home, job: Job | None) -> Finding:
    if job is None:
        return Finding("keys", "ok", "The NGC key was not checked, because no model can run yet.")
    source = None if job.checkpoint.present else job.checkpoint.source
    wanted = source.ref if source and source.kind == "ngc" else None
    if engine_of(job).fetches_model:
        wanted = f"the weights of {job.engine}"
    if wanted is None:
        return Finding("keys", "ok", "No NGC key is needed.")
    from jetson_kit.store.ngc import usable_credentials

    try:
        credentials = usable_credentials(wanted, ngc_key.find_credentials(home))
    except KitError as error:
        return from_error("keys", error)
    return Finding("keys", "ok", f"An NGC key is in {credentials.origin}. setup will test it.")
