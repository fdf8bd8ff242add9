import signal
from collections.abc import Iterator
from contextlib import contextmanager

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds as Ctrl-C does."""


class HungUp(KeyboardInterrupt):
    """SIGHUP: the terminal is gone."""


def interrupt_on_signals() -> None:
    """Make a kill or a dropped SSH connection clean up as Ctrl-C does. nohup's choice is kept."""

    def terminate(number: int, frame: object) -> None:
        raise HungUp if number == signal.SIGHUP else Terminated

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, terminate)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, terminate)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back Ctrl-C until a clean-up is done. For the main thread."""
    held: list[int] = []
    before = {each: signal.signal(each, lambda n, _: held.append(n)) for each in ENDING_SIGNALS}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        if held:
            signal.raise_signal(held[0])
