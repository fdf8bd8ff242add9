"""Runs huggingface_hub in a process of its own: lists a repository at one commit."""

from jetson_kit.store.child import Message, reply_with

_TIMEOUT_S = 30


def _answer(question: Message) -> Message:
    import huggingface_hub as hub
    from huggingface_hub.hf_api import RepoFile

    repo, token, api = question["ref"], hub.get_token(), hub.HfApi()
    try:
        commit = api.model_info(repo, revision=question["revision"], timeout=_TIMEOUT_S).sha
        tree = api.list_repo_tree(repo, revision=commit, recursive=True)
        files = [item for item in tree if isinstance(item, RepoFile)]
        urls = {file.path: hub.hf_hub_url(repo, file.path, revision=commit) for file in files}
        if files:
            # Anyone may list a gated repository; only its files are refused.
            largest = max(files, key=lambda file: file.size)
            hub.get_hf_file_metadata(urls[largest.path], timeout=_TIMEOUT_S)
    except ImportError:
        raise
    except Exception as error:
        kinds = [kind.__name__ for kind in type(error).__mro__]
        return {
            "failed": kinds,
            "status": getattr(getattr(error, "response", None), "status_code", None),
            "connection": repr(error) if "TransportError" in kinds else None,
            "has_token": bool(token),
        }
    listed = [
        {"path": f.path, "size": f.size, "lfs": f.lfs and f.lfs.sha256, "blob": f.blob_id}
        for f in files
    ]
    return {"commit": commit, "files": listed, "urls": urls, "token": token}


if __name__ == "__main__":
    reply_with(_answer)
