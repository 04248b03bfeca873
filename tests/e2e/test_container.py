"""The container image under podman on an emulated KVM host, and the DaemonSet in a real Kubernetes control plane."""
import json
import shlex
import shutil

import pytest
import yaml

import lab
from harness import BUILD, ROOT, free_port, need_programs, run, wait_until
from staging import TOOLS

pytestmark = [pytest.mark.long, pytest.mark.timeout(1800)]
CONTAINER = ROOT / "deploy/container"
MANIFEST = CONTAINER / "daemonset.yaml"
SCHEDULABLE = "kubevirt.io/schedulable"


def podman_options():
    """What the DaemonSet asks of a container engine. Kubernetes itself adds a cgroup namespace, and no seccomp."""
    pod = list(yaml.safe_load_all(MANIFEST.read_text()))[1]["spec"]["template"]["spec"]
    container, = pod["containers"]
    security = container["securityContext"]
    sources = {volume["name"]: volume.get("hostPath", {"path": "/tmp/secret"})["path"] for volume in pod["volumes"]}
    sources["spool"] = "/tmp/spool"
    return shlex.join([
        "--cgroupns=private", "--security-opt=seccomp=unconfined", "--network=host",
        f"--pid={'host' if pod['hostPID'] else 'private'}", f"--user={security['runAsUser']}",
        f"--read-only={security['readOnlyRootFilesystem']}", "--read-only-tmpfs=false",
        f"--security-opt=no-new-privileges={not security['allowPrivilegeEscalation']}",
        *(f"--cap-{change}={name}" for change, names in security["capabilities"].items() for name in names),
        *(f"--volume={sources[mount['name']]}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}"
          for mount in container["volumeMounts"]),
        container["image"],
        *(word.replace("agg.example.com", "127.0.0.1").replace("$(NODE_NAME)", "node-1") for word in container["args"]),
    ])


UNDER_PODMAN = TOOLS + r"""
for folder in /var/lib /var/cache /var/tmp; do mount -t tmpfs none $folder; done
podman() { command podman --storage-driver vfs --cgroup-manager cgroupfs --events-backend none "$@"; }
podman build --layers=false -f "$shared/Containerfile" -t kvmstat-agent "$shared/context" >build.log 2>&1
start_aggregator prod
mkdir -m 700 /tmp/secret /tmp/spool
mv prod.key /tmp/secret/agent.key
podman run --pull=never --name agent OPTIONS --time-quantum 1s >agent.log 2>&1 &
container=$!
await grep -q ready agent.log

storm -name guest=counted -n 500 -d 1000
mkdir $groups/capped
echo '30000 100000' >$groups/capped/cpu.max
start capped storm -k compute
sleep 6
end $vm
kvmstat-agg report --data-dir data --vm counted --ev-name io --group-by host,label:engine --format json >counted.json
kvmstat-agg explain --data-dir data --vm capped --format json >capped.json
podman stop agent
wait $container
"""


@pytest.mark.lab
def test_the_image_counts_and_names_a_cause_under_podman(tmp_path, packages):
    need_programs("podman", "crun")
    (tmp_path / "context").mkdir()
    shutil.copy(*packages.glob("kvmstat-agent-*.tar.gz"), tmp_path / "context")
    shutil.copy(CONTAINER / "Containerfile", tmp_path)
    host = lab.boot(tmp_path, UNDER_PODMAN.replace("OPTIONS", podman_options()), programs=[BUILD / "tests/victim"])
    row, = host.json("counted.json")["rows"]
    assert (row["host"], row["label:engine"], row["sample"]) == ("node-1", "bpf", 500)
    explained = host.json("capped.json")
    assert (explained["findings"][0]["cause"], explained["findings"][0]["culprit"]) == ("cpu_quota", "/capped")
    assert explained["notes"] == []


@pytest.fixture
def kubectl(tmp_path, spawn):
    """Of a control plane on loopback, which makes, places and deletes pods. No kubelet runs them."""
    need_programs("micromamba", "etcd", "openssl")
    programs = BUILD / "kubernetes/bin"
    if not programs.exists():
        run("micromamba", "create", "-y", "-p", programs.parent, "-c", "conda-forge", "kubernetes-server=1.34",
            "kubernetes-client=1.34", timeout=1200)
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    key, tokens, config = tmp_path / "accounts.key", tmp_path / "tokens.csv", tmp_path / "kubeconfig"
    run("openssl", "genrsa", "-out", key)
    tokens.write_text("test,admin,admin,system:masters\n")
    config.write_text(json.dumps({
        "clusters": [{"name": "test", "cluster": {"server": f"https://127.0.0.1:{port}",
                                                  "certificate-authority": "certificates/apiserver.crt"}}],
        "users": [{"name": "test", "user": {"token": "test"}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "kvmstat"}}],
        "current-context": "test"}))
    spawn("etcd", "--data-dir", tmp_path / "etcd", "--listen-client-urls", store, "--advertise-client-urls", store,
          "--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", f"default={peer}")
    spawn(programs / "kube-apiserver", "--etcd-servers", store, "--bind-address=127.0.0.1", f"--secure-port={port}",
          "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--cert-dir", tmp_path / "certificates",
          "--token-auth-file", tokens, "--service-account-issuer=test", "--service-account-key-file", key,
          "--service-account-signing-key-file", key, "--service-cluster-ip-range=10.0.0.0/24",
          "--shutdown-watch-termination-grace-period=1s")

    def call(*argv, **more):
        return run(programs / "kubectl", "--kubeconfig", config, "--cache-dir", tmp_path / "cache", *argv, **more)
    wait_until(lambda: call("get", "--raw", "/readyz", status=None).stdout == "ok", "the API server", 300)
    client = ["--kubeconfig", config, "--secure-port=0", "--leader-elect=false"]
    spawn(programs / "kube-controller-manager", *client, "--controllers=daemonset-controller,serviceaccount-controller")
    spawn(programs / "kube-scheduler", *client)
    return call


def test_the_daemonset_stays_on_a_node_that_kubevirt_marks_unschedulable(kubectl):
    def add_node(name, labels, taints=()):
        kubectl("create", "-f", "-", input=json.dumps({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints}, "status": {"capacity": {"cpu": "8", "memory": "8Gi", "pods": "10"}}}))

    def pods():
        return {pod["spec"].get("nodeName"): pod["metadata"]["uid"]
                for pod in json.loads(kubectl("get", "pods", "-o", "json").stdout)["items"]
                if "deletionTimestamp" not in pod["metadata"]}

    add_node("plain", {})
    add_node("busy", {SCHEDULABLE: "true"})
    add_node("retired", {SCHEDULABLE: "true"})
    add_node("tainted", {SCHEDULABLE: "false"}, [{"key": "vms-only", "effect": "NoExecute"}])
    assert kubectl("apply", "--validate=strict", "-f", MANIFEST).stderr == ""
    wait_until(lambda: set(pods()) == {"busy", "retired", "tainted"}, "a pod on each KubeVirt node", 300)
    before = pods()

    kubectl("label", "--overwrite", "node", "busy", f"{SCHEDULABLE}=false")
    kubectl("label", "node", "retired", f"{SCHEDULABLE}-")
    wait_until(lambda: "retired" not in pods(), "the controller to see both changes")
    assert pods() == {node: before[node] for node in ("busy", "tainted")}
