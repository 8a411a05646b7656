"""Which container a line of `kubectl describe pod` is about.

Containers:
  build:
    State:          Terminated
  fluent-bit:
    Last State:     Terminated
      Reason:       OOMKilled
"""

import re

MAX_DESCRIPTION_LINES = 1000
_CONTAINER = re.compile(r"  (?P<name>[a-z0-9][a-z0-9-]{0,62}):$")


class PodDescription:
    def __init__(self) -> None:
        self.containers: list[str] = []
        self._began: int | None = None

    def is_open(self, number: int) -> bool:
        return self._began is not None and number - self._began < MAX_DESCRIPTION_LINES

    def feed(self, indented: str, number: int) -> None:
        if indented == "Containers:":
            self._began, self.containers = number, []
        elif self.is_open(number):
            if container := _CONTAINER.match(indented):
                self.containers.append(container["name"])
            elif indented in ("Conditions:", "Volumes:", "Events:"):
                self._began = None
