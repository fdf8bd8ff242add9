from tests.client.conftest import client, events, server

__all__ = ["client", "events", "server"]
