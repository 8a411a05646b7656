"""Evictions and deletions of pods, from the kubelet's own log.

... "Eviction manager: must evict pod(s) to reclaim" resourceName="memory"
... "Eviction manager: pods ranked for eviction" pods=["ci/a","ci/b"]
I1012 19:34:45.445 2480 manager.go:627] "Eviction manager: pod is evicted successfully" pod="ci/a"

The kubelet quotes what jobs have written, so a message counts only at the very start of a line.
"""

import re

from tfcoroner.model.pods import PodStop, PodStopReason

MAX_MESSAGE = 1 << 16
_LINE = re.compile(r'[IWE]\d{4} [\d:.]{8,20} +\d{1,10} \w{1,80}\.go:\d{1,6}\] "([^"]{1,80})" (.*)')
_POD = re.compile(r"[a-z0-9-]{1,63}/[a-z0-9.-]{1,253}")
_RESOURCE = re.compile(r'resourceName="?([\w-]{1,40})')
_UID = re.compile(r'podUID="?([0-9a-f-]{32,36})')
_REASONS: dict[str, PodStopReason] = {
    "memory": "evicted_for_memory",
    "ephemeral-storage": "evicted_for_disk",
    "inodes": "evicted_for_disk",
}


class KubeletLog:
    """Takes the kubelet's messages in order."""

    def __init__(self) -> None:
        self._shortage: tuple[PodStopReason, str] | None = None
        self._ranked: list[str] = []

    def feed(self, text: str, time: float) -> list[PodStop]:
        line = _LINE.match(text[:MAX_MESSAGE])
        if line is None:
            return []
        message, fields = line.groups()
        match message:
            case "Eviction manager: must evict pod(s) to reclaim" if resource := _RESOURCE.match(fields):
                self._shortage, self._ranked = (_REASONS.get(resource[1], "evicted"), text), []
            case "Eviction manager: pods ranked for eviction":
                self._ranked = _POD.findall(fields)
            # It "fails" when the pod is slow to end, and the kubelet then goes on ending it.
            case "Eviction manager: pod is evicted successfully" | "Eviction manager: pod failed to evict":
                return [self._evicted(pod, text, time) for pod in _POD.findall(fields.rpartition("pod=")[2])]
            # These two need `--v=2`.
            case "SyncLoop DELETE" | "SyncLoop REMOVE":
                return [_deleted(pod, text, time) for pod in _POD.findall(fields.partition("pods=")[2])]
            # The only sign at the default verbosity. A pod is orphaned once the API no longer has it.
            case "Cleaned up orphaned pod volumes dir" if uid := _UID.match(fields):
                return [_deleted(uid[1], text, time)]
        return []

    def _evicted(self, pod: str, text: str, time: float) -> PodStop:
        # A pod that is over its own limit of storage is evicted with no shortage and no ranking.
        shortage = self._shortage if pod in self._ranked else None
        self._shortage, self._ranked = None, []
        if shortage is None:
            return PodStop(reason="evicted", time=time, pod=pod, lines=(text,))
        return PodStop(reason=shortage[0], time=time, pod=pod, lines=(shortage[1], text))


def _deleted(pod: str, text: str, time: float) -> PodStop:
    return PodStop(reason="pod_deleted", time=time, pod=pod, lines=(text,))
