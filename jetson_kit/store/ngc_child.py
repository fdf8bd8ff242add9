"""Runs ngcsdk in a process of its own: checks the key, lists a version and signs its URLs."""

import re
from typing import Any

from jetson_kit.store.child import Message, reply_with


def _answer(question: Message) -> Message:
    import ngcbase.api.connection
    import ngcbase.util.utils
    import ngcsdk

    # The first would look up the route to a public address. Pauses are the parent's to make.
    ngcbase.util.utils.get_outbound_nic = lambda *_, **__: None
    ngcbase.api.connection.CAS_RETRY_SLEEP_SECONDS = 0
    last = _watch_requests()
    step = "key"
    try:
        client = ngcsdk.Client()
        client.configure(api_key=question["key"], org_name=question["org"])
        step = "model"
        files = [
            {"path": file.path, "size": file.sizeInBytes or 0, "sha256": file.sha256_base64}
            for file in client.registry.model.list_files(question["ref"])
        ]
        return {"files": files, "urls": _signed_urls(client, question["ref"])}
    except ImportError:
        raise
    except Exception as error:
        orgs = re.search(r"Invalid org\. Choose from \[(.*?)\]", str(error))
        return {"failed": step, "error": type(error).__name__, "orgs": orgs and orgs[1], **last}


def _watch_requests() -> Message:
    """Keep the outcome of the latest request. The SDK reports an outage as a bad key."""
    from requests.adapters import HTTPAdapter

    last: Message = {"status": None, "connection": None}
    send = HTTPAdapter.send

    def watched(*args: Any, **options: Any) -> Any:
        try:
            response = send(*args, **options)
            response.content  # noqa: B018  (a connection can also break within the body)
        except OSError as error:
            last.update(status=None, connection=repr(error))
            raise
        last.update(status=response.status_code, connection=None)
        return response

    HTTPAdapter.send = watched  # type: ignore[method-assign]
    return last


def _signed_urls(client: Any, ref: str) -> dict[str, str]:
    from ngcbase.api.pagination import pagination_helper
    from registry.api.utils import ModelRegistryTarget

    target = ModelRegistryTarget(ref, org_required=True, name_required=True)
    route = client.registry.model.get_direct_download_URL(
        target.name, target.version, org=target.org, team=target.team
    )
    pages = pagination_helper(client.connection, route, operation_name="fetch download urls")
    return {
        path: url
        for page in pages
        for path, url in zip(page.get("filepath", ()), page.get("urls", ()), strict=True)
    }


if __name__ == "__main__":
    reply_with(_answer)
