"""Where the platform says why it stopped a job: the words for that, and the next step."""

from typing import NamedTuple

from tfcoroner.logs.facts import StopReason
from tfcoroner.model.pods import PodStopReason


class StopWording(NamedTuple):
    summary: str
    next_step: str


STOPS: dict[StopReason | PodStopReason | None, StopWording] = {
    "evicted_for_memory": StopWording(
        "The kubelet evicted the job's pod, since its node was short of memory.",
        "Give the job's container a memory request as large as its real use: the pods furthest over their "
        "requests are evicted first.",
    ),
    "evicted_for_disk": StopWording(
        "The kubelet evicted the job's pod, for the disk space that it used (ephemeral-storage).",
        "Give the pod a larger ephemeral-storage request and limit, or keep .terraform on a volume.",
    ),
    "evicted": StopWording(
        "The kubelet evicted the job's pod.",
        "The pod's events say why: `kubectl get events --field-selector reason=Evicted`.",
    ),
    "pod_deleted": StopWording(
        "The job's container was stopped, and its pod was deleted.",
        "Find out who deleted the pod: the CI system at a cancel or a time-out, a drain of the node, or the "
        "scheduler, to make room for another pod.",
    ),
    "runner_lost": StopWording(
        "The runner was shut down or lost during the run.",
        "Look at the runner's machine: it may have been reclaimed, drained or restarted, or run out of "
        "memory. Its kernel log shows an OOM kill.",
    ),
    "test_time_limit": StopWording(
        "A Go test hung or was too slow, and `go test` stopped it at its time limit. Nothing crashed.",
        "Its stacks show what it was waiting for. If it was only slow, raise `go test -timeout`, which is "
        "10 minutes by default.",
    ),
    "time_limit": StopWording(
        "The job reached its time limit during the run.",
        "If it was only slow, raise the limit or split the root module. `tfcoroner run --deadline` stops it "
        "in good order before the limit.",
    ),
}
