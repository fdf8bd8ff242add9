"""What the `webui` command becomes once its page is open.

It only passes on the WebUI's output and waits, so it runs as a bare script, without the libraries
that the start needed. Its arguments are the WebUI's pid, the descriptors of that output and of the
command's lock, the exit code and message for a WebUI that ends by itself, and a command to run
after an interrupt.
"""

import os
import signal
import sys
from contextlib import suppress

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_INTERRUPTED = 130


def _tell(text: bytes) -> None:
    # Neither a full disk nor a closed terminal may end the WebUI.
    with suppress(OSError):
        os.write(2, text + b"\n")


def _follow(output: int) -> bool:
    """Whether it was interrupted. The signals are blocked until the handlers stand."""
    try:
        for number in _ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _ENDING_SIGNALS)
        with open(output, "rb") as lines:
            for line in filter(None, map(bytes.rstrip, lines)):
                _tell(b"WebUI: " + line)
    except KeyboardInterrupt:
        return True
    finally:
        for number in _ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
    return False


def main(pid: str, output: str, lock: str, code: str, message: str, *afterwards: str) -> int:
    interrupted = _follow(int(output))
    os.kill(int(pid), signal.SIGKILL)
    os.waitpid(int(pid), 0)
    os.close(int(lock))
    if not interrupted:
        _tell(os.fsencode(message))
        return int(code)
    if afterwards:
        os.spawnv(os.P_WAIT, afterwards[0], list(afterwards))
    return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
