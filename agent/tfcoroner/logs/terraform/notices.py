"""How CI systems and Kubernetes say that they stopped a job, and why."""

import re

from tfcoroner.logs.facts import StopReason
from tfcoroner.logs.syntax.markers import stop_marker

_REASONS: dict[StopReason, str] = {
    "evicted_for_memory": r"[^=]{0,400}The node was low on resource: memory",
    "evicted_for_disk": r"[^=]{0,400}(?:The node was low on resource: ephemeral-storage"
    r"|Pod ephemeral local storage usage exceeds|Container \S{1,100} exceeded its local ephemeral storage)",
    "runner_lost": r"(?:Error: )?The runner has received a shutdown signal"
    r"|(?:Error: )?The (?:self-)?hosted runner:? .{0,200}lost communication|We stopped hearing from agent "
    r"|ERROR: Job failed \(system failure\): pod .{1,300} is disrupted",
    "test_time_limit": r"\** ?Test killed(?: with quit)?: ran too long|panic: test timed out after ",
    "time_limit": r"(?:Error: )?The (?:job|action) .{0,200}(?:exceeded the maximum execution time"
    r"|has timed out|ran longer than the max)"
    r"|ERROR: Job failed(?: \(system failure\))?: execution took longer"
    r"|Build timed out|Cancelling nested steps due to timeout|Too long with no output"
    r"|WARNING: (?:step_script could not run to completion"
    r"|This \w{1,20} has timed out and will now terminate)",
    "cancel": r"(?:Error: )?The (?:operation|job) was cancel+ed"
    r"|ERROR: Job failed(?: \(system failure\))?: (?:cancel+ed|aborted)|Aborted by \w"
    r"|Sending interrupt signal to process|Build was (?:aborted|canceled)|Finished: ABORTED"
    r"|# Received cancellation signal|(?:Interrupt|Terminated) signal received"
    r"|(?:Apply|Destroy) cancelled\.|\^C$",
}
_NOTICE = re.compile(
    "|".join(f"(?P<{why}>{pattern}|{re.escape(stop_marker(why))})" for why, pattern in _REASONS.items())
)


def read_notice(text: str) -> StopReason | None:
    notice = _NOTICE.match(text)
    return next(reason for reason in _REASONS if notice[reason]) if notice else None
