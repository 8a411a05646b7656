"""Which resources depend on which, from `graph`. Only that sees through locals."""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache

from tfcoroner.logs.syntax.addresses import module_instance, module_path
from tfcoroner.recovery.rehearsal.plan import block_address

_EDGE = re.compile(r'^\s*"\[root\] ([\w.-]+)(?: \(expand\))?" -> "\[root\] ([\w.-]+)(?: \(expand\))?"$', re.M)
_MODULES = re.compile(module_path())
_MODULE = re.compile(module_instance())


class Dependencies:
    """The graph joins blocks. An edge to the end of a whole module only sets an order, and is left out."""

    def __init__(self, graph: str) -> None:
        self._edges: defaultdict[str, list[str]] = defaultdict(list)
        for child, parent in _EDGE.findall(graph):
            self._edges[child].append(parent)
        self._reached = cache(self._walk)

    def uses(self, child: str, parent: str, *, not_through: Collection[str] = frozenset()) -> bool:
        """Returns whether one instance depends on another, on a path through none of those blocks."""
        reached = self._reached(block_address(child), frozenset(not_through))
        return block_address(parent) in reached and _in_same_instances(child, parent)

    def _walk(self, start: str, ends: frozenset[str]) -> set[str]:
        reached: set[str] = set()
        waiting = [start]
        while waiting:
            parents = set(self._edges[waiting.pop()]) - reached
            reached |= parents
            waiting += parents - ends
        return reached


def _in_same_instances(one: str, other: str) -> bool:
    """Returns False for resources of two instances of one module, which cannot refer to each other."""
    for mine, theirs in zip(_modules(one), _modules(other), strict=False):
        if mine != theirs:
            return block_address(mine) != block_address(theirs)
    return True


def _modules(address: str) -> list[str]:
    path = _MODULES.match(address)
    return _MODULE.findall(path[0] if path else "")
