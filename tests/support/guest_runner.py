"""The guest as a CI runner: the package installed, the daemon under its unit, and real jobs."""

import io
import json
import shlex
import tarfile
import tempfile
import uuid
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.packaging.support import deb, eventually
from tests.support import toolchain
from tests.support.guest import REPOSITORY
from tests.support.workspace import Workspace

URL = "http://127.0.0.1:20936"
STATE = "/var/lib/tfcoroner"
# The package's own Python, which can import tfcoroner, and where that lies.
PYTHON = "/usr/lib/tfcoroner/libexec/tfcoroner -IB"
AGENT = "/usr/lib/tfcoroner/lib/python3.11/site-packages/tfcoroner"
LIMIT_BYTES = 250 << 20
LIMITED = (f"MemoryMax={LIMIT_BYTES}",)
PATIENCE_SECONDS = 180

# /srv/large is 700 MB of nothing.
PROVIDER_HOG = 'data "local_file" "a" { filename = "/srv/large" }\n'
CORE_HOG = 'output "a" { value = length(file("/srv/large")) }\n'
MACHINE_HOG = 'data "local_file" "a" { filename = "/dev/zero" }\n'
# Its provider waits inside a call until something writes to `gate`.
GATED = 'data "local_file" "a" { filename = "gate" }\n'
PLAN = "terraform plan -no-color"


def install(guest):
    if guest.run("test -x /usr/bin/tfcoroner", check=False).status:
        guest.put(deb(), "/opt/tfcoroner.deb")
        guest.run("dpkg --force-unsafe-io --install /opt/tfcoroner.deb", 600)
    else:
        # A guest that was kept up gets today's code without waiting for a package.
        guest.put(
            REPOSITORY / "agent/tfcoroner",
            AGENT,
            keep=lambda member: None if "__pycache__" in member.name else member,
        )
        guest.put(REPOSITORY / "systemd/tfcoroner.service", "/usr/lib/systemd/system/tfcoroner.service")
        guest.run(f"{PYTHON} -m compileall -qf {AGENT}\nsystemctl daemon-reload; systemctl stop tfcoroner")


class Job:
    """A folder that is ready to plan, and a unit that runs a script there with its output in a pipe."""

    def __init__(self, guest, config, tool):
        self.guest = guest
        self.unit = f"job-{uuid.uuid4().hex[:8]}"
        self.folder = f"/srv/{self.unit}"
        # On cgroup v1, systemd has a tree of its own.
        self._cgroup = (
            f"$(find /sys/fs/cgroup/{{systemd/,}}system.slice -prune 2>/dev/null || true)/{self.unit}.service"
        )
        # Initialised on the host, where it is a hundred times quicker.
        with tempfile.TemporaryDirectory() as scratch:
            Workspace(scratch, config, tool)
            guest.put(Path(scratch), self.folder, keep=_for_the_guest)

    def start(self, script, *properties, user="runner"):
        self.guest.write(f"{self.folder}/script", script)
        properties = ("OOMPolicy=continue", f"WorkingDirectory={self.folder}", *properties)
        self.guest.run(
            f"""
            cd {self.folder}; rm -f status; test -p gate || mkfifo -m 666 gate; truncate -s 700M /srv/large
            systemd-run --quiet --collect --unit={self.unit} --uid={user} \
                {" ".join(f"-p {shlex.quote(one)}" for one in properties)} \
                env -i PATH=/usr/bin:/bin:/opt/tools/bin HOME={self.folder} \
                CHECKPOINT_DISABLE=1 AWS_EC2_METADATA_DISABLED=true \
                bash -o pipefail -c 'bash script 2>&1 | cat > output; echo $? > status'
            """
        )
        return self

    def wait(self):
        """The script's status, or None if the whole unit was killed."""
        ending = f"cgroup={self._cgroup}; while test -d $cgroup; do sleep 0.3; done"
        status = self.guest.run(f"{ending}; cat {self.folder}/status || true", 600)
        return int(status.stdout) if status.stdout else None

    def wait_at_gate(self):
        """Returns the pids of core and of the provider, once that is inside its call."""
        self.hold_gate()
        return self.pid("terraform|tofu"), self.pid("terraform-provi")

    def hold_gate(self):
        self.guest.run(
            f"""
            cd {self.folder}
            setsid bash -c 'exec 3> gate; touch held; exec sleep 900' & echo $! > holder
            until test -e held; do test ! -e status || {{ cat output; exit 1; }}; sleep 0.3; done
            """,
            600,
        )

    def open_gate(self):
        self.guest.run(f"cd {self.folder}; if test -e holder; then kill $(cat holder); rm -f holder held; fi")

    def flood_gate(self):
        """Feeds the waiting provider until it is killed."""
        self.guest.run(f"head -c 2G /dev/zero > {self.folder}/gate || true", 600)

    def pid(self, name):
        return int(self.guest.run(f"pgrep -x '{name}' | grep -xFf {self._cgroup}/cgroup.procs").stdout)

    def output(self):
        return self.guest.read(f"{self.folder}/output")

    def remove(self):
        self.open_gate()
        self.guest.run(f"systemctl kill -s KILL {self.unit} || true")
        self.wait()


def _for_the_guest(member):
    member.uid, member.gid, member.uname, member.gname = 1001, 1001, "runner", "runner"
    member.linkname = member.linkname.replace(str(toolchain.plugin_dir()), "/opt/tools/plugins")
    member.mode |= 0o055 if member.isdir() else 0
    return member


class Runner:
    def __init__(self, guest):
        self.guest = guest
        self.run = guest.run
        self._jobs = []

    def watch(self, *without, sample_seconds=1):
        """Makes sure that the daemon runs with just these sources off. Only what follows counts as new."""
        config = f"without = {json.dumps(without)}\nsample_seconds = {sample_seconds}"
        self.run(
            f"""
            cd /etc/tfcoroner
            if ! systemctl -q is-active tfcoroner || test "$(< config.toml)" != '{config}'; then
                echo '{config}' > config.toml
                systemctl stop tfcoroner
                # With no record of an earlier start, it recovers no other test's kills.
                find {STATE} -mindepth 1 -delete
                systemctl start tfcoroner || {{ journalctl -u tfcoroner -n 40 >&2; exit 1; }}
            fi
            """
        )
        self.begin(*without)

    def begin(self, *without):
        """Only what follows counts as new. Every other source must be up."""
        self._known = {incident["id"] for incident in self._incidents()}
        self.count_from_here()
        down = {
            sample.labels["source"]
            for sample in self._before
            if sample.name == "tfcoroner_source_up" and not sample.value
        }
        assert down <= set(without), self.log()

    def count_from_here(self):
        self._before = self._samples()

    def count_from_zero(self):
        self._before = []

    def job(self, config, tool=None):
        self._jobs.append(Job(self.guest, config, tool))
        return self._jobs[-1]

    def tidy_up(self):
        while self._jobs:
            self._jobs.pop().remove()

    def get(self, path, *, token=True):
        """Returns the status and the body."""
        header = f'--header "Authorization: Bearer $(cat {STATE}/token)"' if token else ""
        data = self.run(f"curl --silent {header} --write-out '%{{http_code}}' {shlex.quote(URL + path)}").data
        return int(data[-3:]), data[:-3]

    def rise(self, metric, **labels):
        def total(samples):
            return sum(
                sample.value
                for sample in samples
                if sample.name == f"tfcoroner_{metric}" and labels.items() <= sample.labels.items()
            )

        return total(self._samples()) - total(self._before)

    def new_incidents(self, runs=1):
        """Waits until the daemon has finished with that many runs."""
        eventually(lambda: self.rise("runs_total") >= runs, PATIENCE_SECONDS)
        return self.stored_since()

    def stored_since(self):
        return [incident for incident in self._incidents() if incident["id"] not in self._known]

    def only_incident(self, runs=1):
        found = self.new_incidents(runs)
        assert len(found) == 1, found
        assert found[0]["final"]
        assert self.rise("incidents_total") == 1
        assert self.rise("incidents_total", cause=found[0]["cause"], role=found[0]["victim"]["role"]) == 1
        return found[0]

    def bundle(self, incident):
        status, data = self.get(f"/api/v1/incidents/{incident['id']}/bundle")
        assert status == 200
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            return {one.name.partition("/")[2]: tar.extractfile(one).read() for one in tar if one.isfile()}

    def kernel_victims(self):
        """By the kernel's own account, oldest first."""
        lines = self.run("dmesg --facility=kern | grep -oP 'Killed process \\K\\d+' || true").stdout
        return [int(pid) for pid in lines.split()]

    def signal_daemon(self, name):
        self.run(f"systemctl kill --signal={name} tfcoroner")

    def log(self):
        """What the running daemon has said."""
        invocation = "$(systemctl show --value -p InvocationID tfcoroner)"
        return self.run(f"journalctl -o cat _SYSTEMD_INVOCATION_ID={invocation}").stdout

    def _incidents(self):
        status, body = self.get("/api/v1/incidents?limit=100")
        assert status == 200, body
        return json.loads(body)["incidents"]

    def _samples(self):
        text = self.get("/metrics", token=False)[1].decode()
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]
