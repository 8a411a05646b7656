"""CPU and memory under the shipped unit, with every source on. Run it with `python -m bench.service`."""

import json
from pathlib import Path

from bench.daemon import BYSTANDERS, PEER_CONFIG, peer_program
from tests.support.guest import DEFAULT_MACHINE, another_guest
from tests.support.guest_runner import URL, Runner, install

PEER_ADDRESS = "127.0.0.1:9256"
# A provider logs every call at trace level, into a pipe, whatever TF_LOG says.
CHATTY = 'resource "random_id" "a" {\n  count = 300\n  byte_length = 8\n}\n'
APPLY_AND_DESTROY = """
export TF_LOG=trace TF_LOG_PATH=tf.log
while true; do terraform apply -auto-approve; terraform destroy -auto-approve; done
"""


def measure():
    files = [peer_program(), PEER_CONFIG, Path(__file__).with_name("cpu.py")]
    with another_guest(DEFAULT_MACHINE, files=files) as guest:
        install(guest)
        runner = Runner(guest)
        runner.watch()
        guest.run(
            f"""
            systemd-run --unit=peer /opt/tools/{peer_program().name} \
                -config.path /opt/tools/{PEER_CONFIG.name} -web.listen-address {PEER_ADDRESS}
            for _ in $(seq {BYSTANDERS}); do busybox sleep 3000 & done > /dev/null 2>&1
            until curl -sf http://{PEER_ADDRESS}/metrics > /dev/null; do sleep 1; done
            """,
            900,
        )
        figures = {"mib_after_using_the_api": resident_mib(guest)}
        # Setting up has listed the incidents, which loads the web application.
        guest.run("systemctl restart tfcoroner")
        figures["idle"] = side_by_side(guest)
        job = runner.job(CHATTY).start(APPLY_AND_DESTROY)
        guest.run(f"until grep -q 'Received request' {job.folder}/tf.log; do sleep 1; done", 900)
        before = work_done(guest, job)
        figures["logging"] = side_by_side(guest)
        job_seconds, our_seconds, log_bytes = (
            b - a for a, b in zip(before, work_done(guest, job), strict=True)
        )
        figures["logging"] |= {
            "percent_of_the_jobs_cpu": round(100 * our_seconds / job_seconds, 2),
            "log_mb": round(log_bytes / 1e6, 1),
        }
        return figures


def resident_mib(guest):
    status = "/proc/$(systemctl show --value -p MainPID tfcoroner)/status"
    return round(int(guest.run(f"awk '/^VmRSS/ {{ print $2 }}' {status}").stdout) / 1024, 1)


def side_by_side(guest):
    def pid(unit):
        return int(guest.run(f"systemctl show --value -p MainPID {unit}").stdout)

    rivals = {"ours": (pid("tfcoroner"), URL), "peer": (pid("peer"), f"http://{PEER_ADDRESS}")}
    return json.loads(guest.run("python3 /opt/tools/cpu.py", 900, stdin=json.dumps(rivals).encode()).stdout)


def work_done(guest, job):
    """The CPU seconds of the job and of the daemon, and the size of the job's log."""
    counters = " ".join(
        f"/sys/fs/cgroup/system.slice/{unit}.service/cpu.stat" for unit in (job.unit, "tfcoroner")
    )
    read = f"awk '/^usage_usec/ {{ print $2 / 1e6 }}' {counters}; stat -c %s {job.folder}/tf.log"
    return [float(word) for word in guest.run(read).stdout.split()]


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
