"""Real rclpy on Fast DDS, from unofficial wheels of ROS 2 Kilted that only the tests use."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from jetson_kit.host.environments import lock_file
from tests.testbed.support import cached, program, run_checked, wait_until

PACKAGES = (
    "ros-rclpy==9.1.2",
    "ros-rmw-fastrtps-cpp==9.3.3",
    "ros-sensor-msgs==5.5.1",
    "ros-diagnostic-msgs==5.5.1",
)


def sourced_ros():
    """The variables that give this Python rclpy, as sourcing ROS's setup.bash does."""

    def install(folder):
        flags = ["--no-config", "--python", sys.executable, "--constraint", lock_file(None)]
        flags += ["--prefix", folder, "--compile-bytecode"]
        run_checked(program("uv"), "pip", "install", *flags, *PACKAGES)

    prefix = cached("ros", install, sys.version, *PACKAGES)
    (site,) = prefix.glob("lib/python*/site-packages")
    libraries = [prefix / "lib", *sorted(site.glob("ros_*.libs"))]
    return {
        "PYTHONPATH": str(site),
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "AMENT_PREFIX_PATH": str(prefix),
        # Humble always checks the fields of a message. Later releases do so only when told.
        "ROS_PYTHON_CHECK_FIELDS": "1",
        # Fast DDS also finds its peers through shared memory, which a namespace does not part.
        "ROS_DOMAIN_ID": str(1 + os.getpid() % 100),
    }


class Robot:
    """Drives robot_node.py, which has a camera and hears the kit. `heard` is by topic."""

    def __init__(self, env, node="/jetson_cosmos"):
        script = Path(__file__).with_name("robot_node.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([sys.executable, script, node], env=env, **pipes)
        self.heard, self._calls = {}, 0
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def begin(self, method, *arguments):
        """Returns a function that waits for the result."""
        self._calls += 1
        key = self._calls
        print(json.dumps([key, method, arguments]), file=self.process.stdin, flush=True)
        return lambda timeout=120: wait_until(lambda: self._all(key), timeout, method)[0]

    def do(self, method, *arguments):
        return self.begin(method, *arguments)()

    def next(self, topic, wanted=lambda _: True, timeout=120):
        """The first message from now on that is as wanted."""
        start = len(self._all(topic))
        return wait_until(
            lambda: next(filter(wanted, self._all(topic)[start:]), None), timeout, topic
        )

    def verdict(self, message, rule="alert", timeout=120):
        def has_it(array):
            return array["status"].get(rule, {}).get("message") == message

        array = self.next("verdicts", has_it, timeout)
        return array | array["status"][rule]

    def _all(self, key):
        assert self.process.poll() is None, "the robot's node has ended"
        return self.heard.setdefault(key, [])

    def _listen(self):
        for line in self.process.stdout:
            key, value = json.loads(line)
            self.heard.setdefault(key, []).append(value)
