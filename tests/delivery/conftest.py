import pytest

from jetson_kit.host.home import Home
from tests.delivery.receivers import MailServer, WebReceiver
from tests.watch.conftest import broker

__all__ = ["broker", "home", "mail", "web"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("JETSON_COSMOS_HOME", str(tmp_path / "home"))
    return Home.current()


@pytest.fixture
def web(monkeypatch):
    """It also stands in for the services whose address Apprise does not let a URL choose."""
    from apprise.plugins import discord, slack, telegram

    with WebReceiver() as receiver:
        monkeypatch.setattr(telegram.NotifyTelegram, "notify_url", f"{receiver.url}/bot")
        monkeypatch.setattr(discord.NotifyDiscord, "notify_url", f"{receiver.url}/discord")
        monkeypatch.setattr(slack.NotifySlack, "api_url", f"{receiver.url}/slack/{{}}")
        monkeypatch.setattr(slack.NotifySlack, "request_rate_per_sec", 0)
        yield receiver


@pytest.fixture
def mail():
    with MailServer() as server:
        yield server
