"""A Debian guest under QEMU, for all that must not happen on the machine that runs the tests.

TFCORONER_GUEST_ACCEL=kvm uses KVM, and TFCORONER_GUEST_KERNEL=6.12 the newer kernel.
`python -m tests.support.guest` keeps a guest up and prints the variable that makes tests use it.
"""

import base64
import contextlib
import fcntl
import io
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tarfile
import tempfile
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import guest_image, toolchain

REPOSITORY = Path(__file__).parents[2]
BOOT_SECONDS = 600
HOST_ADDRESS = "10.0.2.100"
# With norandmaps QEMU reuses its translation of a program, which halves the time to start Terraform.
KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rootwait rw loglevel=1 mitigations=off cryptomgr.notests audit=0 "
    "apparmor=0 selinux=0 init_on_alloc=0 no_timer_check tsc=reliable panic=-1 norandmaps "
    "systemd.show_status=error"
)


@dataclass(frozen=True)
class Machine:
    recipe: guest_image.Recipe = guest_image.DEFAULT
    kernel: str = os.environ.get("TFCORONER_GUEST_KERNEL", "6.1")
    """Its major and minor version, or `*` for the recipe's only one."""
    memory_mib: int = 1024
    kernel_arguments: str = ""
    host_port: int | None = None
    """A port on the host's loopback, which the guest reaches at HOST_ADDRESS. It can reach nothing else."""
    has_own_clock: bool = False
    """It has one processor, on which an instruction takes 1 ns. So a slow or busy host decides no race."""


DEFAULT_MACHINE = Machine()


@dataclass
class Result:
    status: int
    data: bytes
    stderr: str

    @property
    def stdout(self):
        return self.data.decode(errors="replace")


class Guest:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(self.folder / "agent"))
        self._answers = self._socket.makefile("rb")

    def run(self, shell, timeout=180, *, check=True, stdin=b""):
        """Runs bash as root, with -e and pipefail. What it starts in the background lives on."""
        request = {"id": uuid.uuid4().hex, "shell": shell, "timeout": timeout}
        self._socket.settimeout(timeout + 120)
        self._socket.sendall(
            json.dumps(request | {"stdin": base64.b64encode(stdin).decode()}).encode() + b"\n"
        )
        # A test that was interrupted leaves its answer behind.
        while request["id"].encode() not in (line := self._answers.readline()):
            assert line, (
                f"The guest has gone:\n{(self.folder / 'console').read_text(errors='replace')[-4000:]}"
            )
        _, status, out, err = json.loads(line)
        result = Result(status, base64.b64decode(out), base64.b64decode(err).decode(errors="replace"))
        detail = f"{shell}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
        assert status is not None, f"Still running after {timeout} s: {detail}"
        assert status == 0 or not check, f"Status {status}: {detail}"
        return result

    def read(self, path):
        return self.run(f"cat {shlex.quote(str(path))}").data

    def write(self, path, content):
        quoted = shlex.quote(str(path))
        data = content.encode() if isinstance(content, str) else content
        self.run(f'mkdir -p "$(dirname {quoted})"; cat > {quoted}', stdin=data)

    def put(self, source, target, *, keep=lambda member: member):
        """Copies a file or a folder in. `keep` is tarfile's filter."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(source, str(target).lstrip("/"), filter=keep)
        self.run("tar -x -C / --warning=no-timestamp", stdin=archive.getvalue())

    def close(self):
        self._answers.close()
        self._socket.close()


@contextlib.contextmanager
def booted(machine=DEFAULT_MACHINE, *, count_instructions=False, providers=toolchain.PROVIDERS, files=()):
    """Yields the folder of a running guest. With `count_instructions`, its clock ticks once for each.

    Each of `files`, a file or a folder, appears under its name in /opt/tools. That is quicker than `put`.
    """
    image = guest_image.image(machine.recipe)
    with (
        open("/var/tmp/tfcoroner-guest.lock", "a") as one_at_a_time,
        tempfile.TemporaryDirectory(prefix="guest-", dir=toolchain.CACHE) as name,
    ):
        fcntl.flock(one_at_a_time, fcntl.LOCK_EX)
        folder = Path(name)
        _make_tools_disk(folder, providers, files)
        # The socket is ready before QEMU starts, and QEMU ends with this process.
        with socket.create_server(str(folder / "agent"), family=socket.AF_UNIX) as server:
            command = _qemu(machine, image, folder, server.fileno(), count_instructions)
            qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                stdin=subprocess.DEVNULL,
                pass_fds=[server.fileno()],
            )
        try:
            with contextlib.closing(Guest(folder)) as first:
                first.run("systemctl is-system-running --wait || true", BOOT_SECONDS)
            yield folder
        finally:
            qemu.kill()
            qemu.wait()


def _qemu(machine, image, folder, agent_fd, count_instructions):
    (kernel,) = image.glob(f"vmlinuz-{machine.kernel}")
    program, console = "qemu-system-x86_64", "ttyS0"
    if machine.recipe.architecture == "arm64":
        program, console = "qemu-system-aarch64", "ttyAMA0"
        # The processor of Graviton 2.
        processor = "-machine virt -accel tcg,thread=multi -smp 2 -cpu neoverse-n1"
    elif count_instructions:
        processor = "-accel tcg -icount shift=0,sleep=off -smp 1 -cpu Nehalem"
    elif machine.has_own_clock:
        processor = "-accel tcg -icount shift=0 -smp 1 -cpu Nehalem,+rdrand"
    elif os.environ.get("TFCORONER_GUEST_ACCEL") == "kvm":
        processor = "-accel kvm -smp 2 -cpu host"
    else:
        # Emulated AVX is slower than the plain code that it replaces.
        processor = "-accel tcg,thread=multi -smp 2 -cpu Nehalem,+rdrand"
    return [
        program,
        *processor.split(),
        *f"-m {machine.memory_mib} -nodefaults -no-reboot -display none".split(),
        *("-nic", _network(machine.host_port)),
        *("-kernel", kernel, "-append", f"{KERNEL_ARGUMENTS} console={console} {machine.kernel_arguments}"),
        *("-serial", f"file:{folder / 'console'}"),
        *("-drive", f"file={image / 'root.ext4'},format=raw,if=none,id=root,snapshot=on"),
        *("-device", "nvme,drive=root,serial=root"),
        *("-drive", f"file={folder / 'tools.ext4'},format=raw,if=virtio,readonly=on"),
        *("-chardev", f"socket,id=agent,fd={agent_fd},server=on,wait=off"),
        *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent"),
    ]


def _network(port):
    if port is None:
        return "none"
    relay = f"{toolchain.debian_prefix('busybox-static')}/bin/busybox nc 127.0.0.1 {port}"
    return f"user,model=virtio-net-pci,restrict=on,guestfwd=tcp:{HOST_ADDRESS}:{port}-cmd:{relay}"


def _make_tools_disk(folder, providers, files):
    """Becomes /opt/tools, with bin/terraform, bin/tofu and plugins/."""
    tools = folder / "tools"
    (tools / "bin").mkdir(parents=True)
    for program in (toolchain.terraform(), toolchain.opentofu()):
        os.link(program.resolve(), tools / "bin" / program.name)
    shutil.copytree(
        toolchain.plugin_dir(providers),
        tools / "plugins",
        copy_function=lambda a, b: os.link(os.path.realpath(a), b),
    )
    subprocess.run(["cp", "-aH", Path(__file__).with_name("guest_agent.py"), *files, tools], check=True)
    make = ["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tools, folder / "tools.ext4", "3G"]
    subprocess.run(make, check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def another_guest(machine, **options):
    """A guest of a test's own. It waits for the `guest` fixture's, so its tests run before those."""
    with booted(machine, **options) as folder, contextlib.closing(Guest(folder)) as running:
        yield running


@pytest.fixture(scope="session")
def guest():
    kept = os.environ.get("TFCORONER_GUEST")
    with contextlib.closing(Guest(kept)) if kept else another_guest(DEFAULT_MACHINE) as running:
        yield running


if __name__ == "__main__":
    started = time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), booted() as kept_folder:
        print(f"export TFCORONER_GUEST={kept_folder}  # up in {time.monotonic() - started:.0f} s", flush=True)
        signal.pause()
