"""The guest as a node of a cluster: a real kubelet and containerd, with the agent as the chart's pod."""

import contextlib
import hashlib
import io
import json
import subprocess
import tarfile

from tests.packaging.base_image import base_image
from tests.packaging.support import deb, eventually
from tests.support import guest_image, toolchain
from tests.support.guest import HOST_ADDRESS, Machine, another_guest
from tests.support.guest_runner import Job, Runner
from tests.support.kubernetes import VERSION, running_cluster

RECIPE = guest_image.smallest("bookworm", "linux-image-cloud-amd64").adding(
    "containerd", "iproute2", "runc", disabled=("containerd.service",)
)
IMAGE = "localhost/tfcoroner:test"
PATIENCE_SECONDS = 600
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "cgroupDriver": "systemd",
    "evictionHard": {"memory.available": "700Mi"},
    "evictionPressureTransitionPeriod": "1s",
    "makeIPTablesUtilChains": False,
    "resolvConf": "",
}
CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IMAGE}"
disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ SystemdCgroup = true }}
"""


class Node(Runner):
    def __init__(self, guest, cluster):
        super().__init__(guest)
        self.cluster = cluster

    def start_kubelet(self, *flags):
        self.run(
            f"""
            systemctl stop kubelet.service || true
            systemd-run --collect --unit=kubelet /opt/tools/kubelet --config=/etc/kubelet.json \
                --kubeconfig=/etc/kubeconfig {" ".join(flags)}
            until curl --silent --fail http://127.0.0.1:10248/healthz; do
                systemctl --quiet is-active kubelet || {{ journalctl -u kubelet -n 30 >&2; exit 1; }}
                sleep 1
            done
            """,
            PATIENCE_SECONDS,
        )

    def start_pod(self, namespace, pod):
        # No scheduler runs here.
        pod["spec"]["nodeName"] = "guest"
        self.cluster.call(f"/api/v1/namespaces/{namespace}/pods", pod)

    def start_job(self, name, config, script, **container):
        """Runs the script in the container `build` of a pod, in a folder that is ready to plan."""
        job = Job(self.guest, config, None)
        self.run(f"mkfifo -m 666 {job.folder}/gate; truncate -s 700M {job.folder}/large")
        return self.start_in_pod(name, job, script, **container)

    def start_in_pod(self, name, job, script, **container):
        variables = {"PATH": "/usr/bin:/opt/tools/bin", "HOME": "/tmp", "CHECKPOINT_DISABLE": "1"}
        variables["AWS_EC2_METADATA_DISABLED"] = "true"
        folders = {"tools": "/opt/tools", "job": job.folder}
        container |= {
            "name": "build",
            "image": IMAGE,
            "command": ["sh", "-c", script],
            "workingDir": job.folder,
            "env": [{"name": name, "value": value} for name, value in variables.items()],
            "volumeMounts": [
                {"name": name, "mountPath": path} for name, path in (folders | {"ram": "/ram"}).items()
            ],
        }
        volumes = [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()]
        spec = {
            "containers": [container],
            "volumes": [*volumes, {"name": "ram", "emptyDir": {"medium": "Memory"}}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 2,
            "securityContext": {"runAsUser": 1001, "runAsGroup": 1001},
            # The node has no network plugin.
            "hostNetwork": True,
        }
        self.start_pod("default", {"metadata": {"name": name}, "spec": spec})
        return job

    def pod_status(self, name):
        return self.cluster.call(f"/api/v1/namespaces/default/pods/{name}")["status"]

    def delete_pod(self, name):
        self.cluster.call(f"/api/v1/namespaces/default/pods/{name}", method="DELETE")


@contextlib.contextmanager
def running_node(folder):
    kubelet = toolchain.conda_prefix(f"kubernetes-node={VERSION}") / "bin/kubelet"
    files = [kubelet, _image_archive(folder)]
    with running_cluster(folder) as cluster:
        machine = Machine(RECIPE, kernel="*", memory_mib=2560, host_port=cluster.port)
        pod = cluster.install_chart(
            "tfcoroner", {"image": {"repository": "localhost/tfcoroner", "tag": "test"}}
        )
        account = {"metadata": {"name": "default"}, "automountServiceAccountToken": False}
        cluster.call("/api/v1/namespaces/default/serviceaccounts", account)
        with another_guest(machine, files=files) as guest:
            guest.write("/etc/kubelet.json", json.dumps(KUBELET))
            guest.write("/etc/containerd/config.toml", CONTAINERD)
            guest.write("/etc/api.crt", cluster.certificate.read_bytes())
            address = f"https://{HOST_ADDRESS}:{cluster.port}"
            guest.write("/etc/kubeconfig", cluster.kubeconfig(address, "/etc/api.crt"))
            guest.run(
                """
                modprobe virtio_net
                ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up; ip route add default dev eth0
                systemctl start containerd
                ctr --namespace k8s.io images import /opt/tools/image.tar
                """,
                2 * PATIENCE_SECONDS,
            )
            node = Node(guest, cluster)
            node.start_kubelet()
            node.start_pod("tfcoroner", pod)
            healthy = "curl --silent --fail http://127.0.0.1:20936/healthz"
            eventually(lambda: guest.run(healthy, check=False).status == 0, PATIENCE_SECONDS)
            yield node


def _image_archive(folder):
    """The package unpacked on the base image. Building the Containerfile under emulation has its own test."""
    unpack = ["dpkg-deb", "--fsys-tarfile", deb()]
    layers = {"base.tar": base_image().read_bytes(), "package.tar": subprocess.check_output(unpack)}
    digests = [f"sha256:{hashlib.sha256(layer).hexdigest()}" for layer in layers.values()]
    config = {
        "architecture": "amd64",
        "os": "linux",
        # With this command, it serves as the image of the pods' sandboxes too.
        "config": {"Cmd": ["sleep", "infinity"], "Env": ["PATH=/usr/sbin:/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": digests},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": list(layers)}]
    members = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    with tarfile.open(folder / "image.tar", "w") as archive:
        for name, content in (layers | members).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return folder / "image.tar"
