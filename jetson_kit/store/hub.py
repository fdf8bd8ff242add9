"""A model on Hugging Face, and what each refusal means."""

import os
import re
import threading

from jetson_kit.errors import AccessError, DownloadError, KitError, UsageError
from jetson_kit.store import failures
from jetson_kit.store.child import Message, ask
from jetson_kit.store.listing import Listing
from jetson_kit.store.manifest import FileEntry

_SERVICE = "Hugging Face"
_REF = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
_SET_TOKEN = "set HF_TOKEN to a read token from https://huggingface.co/settings/tokens"


def list_repository(ref: str, cancel: threading.Event, revision: str | None = None) -> Listing:
    if not _REF.fullmatch(ref):
        raise _bad_name(ref)
    if not re.fullmatch(r"[!-~]*", os.environ.get("HF_TOKEN", "").strip()):
        raise AccessError("HF_TOKEN holds characters that no token has.", next_step=_SET_TOKEN)
    env = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"}
    reply = ask("hub_child", _SERVICE, {"ref": ref, "revision": revision}, env, cancel)
    if "failed" in reply:
        raise _explain(reply, ref, revision)
    if not reply["commit"]:
        raise failures.unexpected(_SERVICE, "It named no commit.")
    files = tuple(map(_entry, reply["files"]))
    return Listing(_SERVICE, reply["commit"], files, reply["urls"], reply["token"])


def _entry(file: Message) -> FileEntry:
    # A large file's blob is only its pointer.
    if file["lfs"]:
        return FileEntry(file["path"], file["size"], sha256=_hash(file["lfs"], 64))
    return FileEntry(file["path"], file["size"], git_sha1=_hash(file["blob"], 40))


def _hash(text: str | None, digits: int) -> str | None:
    return text if text and re.fullmatch(rf"[0-9a-f]{{{digits}}}", text) else None


def _bad_name(ref: str) -> UsageError:
    return UsageError(
        f"{ref!r} is not the name of a model on Hugging Face.", next_step="write it as owner/name"
    )


def _explain(reply: Message, ref: str, revision: str | None) -> KitError:
    kinds, status, page = reply["failed"], reply["status"] or 0, f"https://huggingface.co/{ref}"
    if reply["connection"]:
        return failures.connection_failure(_SERVICE, reply["connection"])
    if "HFValidationError" in kinds:
        return _bad_name(ref)
    if "OfflineModeIsEnabled" in kinds:
        return DownloadError(
            f"{ref} is not on this machine, and HF_HUB_OFFLINE forbids the download.",
            next_step="unset HF_HUB_OFFLINE",
        )
    if status >= 500 or status in (408, 429):
        return failures.outage(_SERVICE, status)
    if status == 401 and reply["has_token"]:
        return AccessError(
            "Hugging Face refused your token.",
            evidence=["It came from HF_TOKEN or `hf auth login`, and may be expired or revoked."],
            next_step=_SET_TOKEN,
        )
    if "GatedRepoError" in kinds and status == 401:
        return AccessError(
            f"{ref} is gated: it needs a Hugging Face token.",
            next_step=f"accept the terms at {page}, then {_SET_TOKEN}",
        )
    if "GatedRepoError" in kinds:
        return AccessError(
            f"The terms of {ref} have not been accepted, or your request awaits approval.",
            next_step=f"sign in at {page}, accept them, then run the command again",
        )
    if status == 403:
        return AccessError(
            f"Hugging Face denies access to {ref}.",
            evidence=["A fine-grained token needs the right to read gated repositories."],
            next_step=f"check your access at {page}, and {_SET_TOKEN}",
        )
    if "RevisionNotFoundError" in kinds:
        return DownloadError(f"{ref} has no commit {revision}.", next_step=f"look it up at {page}")
    if status in (401, 404):
        return DownloadError(
            f"Hugging Face has no model {ref}, or it is private.",
            next_step=f"check the name; for a private model, {_SET_TOKEN}",
        )
    return failures.unexpected(_SERVICE, f"{kinds[0]}, HTTP {status}" if status else kinds[0])
