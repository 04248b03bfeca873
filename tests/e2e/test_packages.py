"""The Debian packages, the self-contained programs, and all else that deploy/ ships."""
import json
import os
import re
import shutil

import pytest
import yaml

import lab
from harness import AGG, BUILD, DATA, LAB, ROOT, STORM, need_kvm, need_programs, need_root, run, run_json

pytestmark = pytest.mark.plain
DEPLOY = ROOT / "deploy"
RECORDING = DATA / "recordings" / "intel-6.1.dat"


def one(folder, pattern):
    path, = folder.glob(pattern)
    return path


def test_lintian_has_nothing_to_say(packages):
    need_programs("lintian")
    assert run("lintian", "--fail-on", "error,warning", *packages.glob("*.deb"), timeout=300).stdout == ""


@pytest.mark.parametrize("program, limit", [("kvmstat-agg", 3.0), ("kvmstat-agent", 3.5),
                                            ("kvmstat-agent-labels", 3.0)])
def test_the_units_are_sandboxed(program, limit):
    need_programs("systemd-analyze")
    verdict = run("systemd-analyze", "security", "--offline=true", BUILD / "deploy" / f"{program}.service").stdout
    assert float(re.search(r"exposure level for \S+: ([\d.]+)", verdict)[1]) < limit


def test_cmake_installs_everything_and_keeps_the_settings(tmp_path):
    def install():
        run("cmake", "--install", BUILD, env={**os.environ, "DESTDIR": str(tmp_path)})
    install()
    (tmp_path / "etc/kvmstat/agent.conf").write_text("mine")
    install()
    assert (tmp_path / "etc/kvmstat/agent.conf").read_text() == "mine"
    for program in ("kvmstat-agent", "kvmstat-agg"):
        assert run(tmp_path / "usr/local/bin" / program, "--version").stdout.startswith(program)
        page = run("man", "--warnings", "-l", tmp_path / f"usr/local/share/man/man1/{program}.1")
        assert "--group-by" in page.stdout and not page.stderr


def test_cmake_names_each_library_that_is_too_old(tmp_path):
    for package, version in ("sqlite3", "3.34.1"), ("libcurl", "7.76.1"):
        (tmp_path / f"{package}.pc").write_text(f"Name: {package}\nDescription: old\nVersion: {version}\n")
    said = run("cmake", "-S", ROOT, "-B", tmp_path / "build", env={**os.environ, "PKG_CONFIG_PATH": str(tmp_path)},
               status=1).stderr
    assert "sqlite3 3.34.1 is too old: 3.35" in said and "libcurl 7.76.1 is too old: 7.85" in said


@pytest.mark.parametrize("program, name", [("kvmstat-agent", "agent.conf"), ("kvmstat-agg", "agg.conf")])
def test_every_example_in_a_configuration_file_is_valid(tmp_path, agg, program, name):
    settings = tmp_path / name
    settings.write_text(re.sub(r"(?m)^#(?=[a-z[])", "", (DEPLOY / "config" / name).read_text()))
    if program == "kvmstat-agent":
        done = run(BUILD / program, "run", "--config", settings, "--key-file", tmp_path / "none", status=1)
        assert "none" in done.stderr and name not in done.stderr
    else:
        settings.write_text(re.sub(r"(?m)^(clickhouse|http-cert|http-key|.*-file)\b.*", "", settings.read_text()))
        settings.write_text(re.sub(r"\w+\.example\.com(:\d+)?", "127.0.0.1:1", settings.read_text()))
        agg.serve("--config", settings, "--http", "0")


def test_bash_and_zsh_complete_columns():
    need_programs("zsh")
    bash = f". {DEPLOY}/completion/bash; COMP_WORDS=(x report -k me); COMP_CWORD=3; _kvmstat {AGG}; echo $COMPREPLY"
    zsh = f"compadd() {{ echo $@; }}; words=({AGG} report --group-by cl); CURRENT=4; . {BUILD}/deploy/_kvmstat-agg"
    assert run("bash", "-c", bash).stdout == "mean_t\n"
    assert run("zsh", "-fc", zsh).stdout == "-- class\n"


def inside(root, *argv, setup="", namespaces=(), **more):
    """Runs a command in `root`, with the kernel's file systems mounted there only for it."""
    script = f"""for d in proc sys dev; do mkdir -p {root}/$d; done
        mount -t proc proc {root}/proc; mount --rbind /sys {root}/sys; mount --rbind /dev {root}/dev
        mount -t tracefs none {root}/sys/kernel/tracing 2>/dev/null || true
        {setup}
        exec chroot {root} "$@" """
    return run("unshare", "--mount", *namespaces, "sh", "-ec", script, "-", *argv, **more)


PORTABLE_JOB = r"""
kvmstat-agg enroll --host-group prod >/key
kvmstat-agg serve --listen "$1" --http 0 2>/log &
trap "kill $!" EXIT
timeout 60 sh -c 'until grep -q ready /log; do sleep 0.1; done'
kvmstat-agent replay /dat --aggregator "$1" --key-file /key --start 1m
KVMSTAT_TOKEN=$(cat /var/lib/kvmstat/token) kvmstat-agg report --server "$(grep -o 'http://[^ ]*' /log)" \
    --ev-name CPUID --format json
"""


@pytest.mark.parametrize("form", ["tarball", "rpm"])
def test_the_portable_programs_need_only_busybox(packages, tmp_path, agg, form):
    need_kvm()
    root = tmp_path / "root"
    (root / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), root / "bin")
    run("chroot", root, "/bin/busybox", "--install", "-s", "/bin")
    for package in packages.glob("*.rpm" if form == "rpm" else "*.tar.gz"):
        if form == "rpm":
            needs = run("rpm", "-qpR", package).stdout.splitlines()
            assert {each for each in needs if not each.startswith(("rpmlib(", "config("))} == {"/bin/sh"}
            run("rpm", "--root", root, "--nodeps", "--install", package)
        else:
            run("tar", "-xf", package, "-C", root)
    assert {path.name for path in root.glob("etc/kvmstat/*")} == (
        {"agent.conf", "agg.conf"} if form == "rpm" else set())
    assert len(list(root.glob("usr/lib/systemd/system/*.service"))) == 3
    shutil.copy(RECORDING, root / "dat")
    assert json.loads(inside(root, "sh", "-ec", PORTABLE_JOB, "-", agg.endpoint).stdout)["total"]["sample"] == 600
    checks = json.loads(inside(root, "kvmstat-agent", "check", "--format", "json", status=None).stdout)["checks"]
    assert {check["status"] for check in checks if check["check"].startswith("engine")} == {"ok"}


def test_the_containers_command_runs_in_its_image_and_notices_a_pid_namespace(packages, tmp_path, agg):
    """Without a container engine: the image is the tarball, and the runtime is chroot and setpriv."""
    need_root()
    root = tmp_path / "image"
    (root / "etc/kvmstat").mkdir(parents=True)
    run("tar", "-xf", one(packages, "kvmstat-agent-*.tar.gz"), "-C", root)
    entry = json.loads(re.search(r"ENTRYPOINT (.*)", (DEPLOY / "container/Containerfile").read_text())[1])
    pod = list(yaml.safe_load_all((DEPLOY / "container/daemonset.yaml").read_text()))[1]["spec"]["template"]["spec"]
    container, = pod["containers"]
    assert pod["hostPID"] and {m["name"] for m in container["volumeMounts"]} == {v["name"] for v in pod["volumes"]}

    agg.serve()
    shutil.copy(agg.enroll("prod"), root / "etc/kvmstat/agent.key")
    shutil.copy(shutil.which("busybox"), root)
    argv = " ".join(container["args"]).replace("agg.example.com", agg.endpoint).replace("$(NODE_NAME)", "node-1")
    kept = "".join(",+" + name.lower() for name in container["securityContext"]["capabilities"]["add"])
    limited = f'exec setpriv --bounding-set -all,+sys_chroot{kept} chroot {root} "$@"'
    log = inside(root, "/busybox", "timeout", "3", *entry, *argv.split(), setup=limited).stderr
    assert "bpf" in log and "namespace" not in log
    assert [(host["host"], host["host_group"]) for host in agg.json("hosts")["hosts"]] == [("node-1", "prod")]
    confined = inside(root, *entry, "report", "--for", "100ms", namespaces=("--pid", "--fork"), status=None)
    assert "pid namespace" in confined.stderr


def with_systemd(folder, packages, script, seconds):
    """Runs `script` on an emulated KVM host whose process 1 is systemd. The packages are in /mnt/packages."""
    need_root()
    need_programs("systemctl", "qemu-system-x86_64")
    shutil.copytree(packages, folder / "packages")
    shutil.copytree(DEPLOY / "ansible", folder / "ansible")
    (folder / "bin").mkdir()
    for program in (STORM, LAB / "linux-guest", LAB / "with-systemd"):
        shutil.copy(program, folder / "bin")
    (folder / "script").write_text(lab.PRELUDE + "set -x" + script)
    done = run(LAB / "nested-kvm", "-1", "-t", seconds, "bin/with-systemd", "script", cwd=folder, status=None,
               timeout=seconds + 60)
    assert done.returncode == 0, done.stdout + (folder / "job.log").read_text()
    return lab.Results(folder / "out")


UNITS = r"""
# Reading the lent root's package database takes minutes here.
mount -t tmpfs none /var/lib/dpkg
install() { dpkg -i --force-depends /mnt/packages/*.deb; }
install >install.log 2>&1
systemctl is-active kvmstat-agg kvmstat-agent >installed || true
kvmstat-agg enroll --host-group prod >/etc/kvmstat/agent.key
useradd -G kvmstat reader
as_reader() { setpriv --reuid reader --regid reader --init-groups "$@"; }
counted() { as_reader kvmstat-agg report --vm "$1" --ev-name io -F sample --format csv | grep -x 500; }
trap 'journalctl -b -u "kvmstat*" >journal.log; tail -n 30 ./*.log; cp ./* /mnt/out' EXIT
(umask 077; mkdir -p /etc/pve/nodes/lab/qemu-server; cd /etc/pve
 echo 'pool:gold::100::' >user.cfg; echo 'cipassword: secret' >nodes/lab/qemu-server/100.conf)

for engine in bpf tracefs; do
    printf 'aggregator = localhost\nengine = %s\ntime-quantum = 1s\n' $engine >/etc/kvmstat/agent.conf
    systemctl restart kvmstat-agent
    grep -E '^(Uid|CapEff)' "/proc/$(systemctl show -P MainPID kvmstat-agent)/status" >$engine.status
    await test -e /run/kvmstat-agent/vm-labels/100
    storm -name guest=$engine-vm -n 500 -d 1000 -- -id 100
    await counted $engine-vm
done
systemctl reload kvmstat-agg
as_reader sh -c 'for file in /var/lib/kvmstat/* /etc/kvmstat/*; do ! [ -r $file ] || echo $file; done' >readable

install >upgrade.log 2>&1
storm -name guest=upgraded-vm -n 500 -d 1000
await counted upgraded-vm
as_reader kvmstat-agg report --group-by vm,label:engine --ev-name io --format json >report.json
as_reader kvmstat-agg export >export.jsonl
systemctl show -P NRestarts kvmstat-agg kvmstat-agent kvmstat-agent-labels | xargs >restarts
systemctl stop kvmstat-agent kvmstat-agg
await sh -c '! systemctl is-active kvmstat-agent-labels'
counted bpf-vm
ls /sys/kernel/tracing/instances >instances
"""


@pytest.mark.lab
def test_the_units_measure_under_systemd_and_survive_an_upgrade(packages, tmp_path):
    results = with_systemd(tmp_path, packages, UNITS, 400)
    assert results.text("installed").split() == ["active", "inactive"]
    assert {(row["vm"], row["label:engine"], row["sample"]) for row in results.json("report.json")["rows"]} == {
        ("bpf-vm", "bpf", 500), ("tracefs-vm", "tracefs", 500), ("upgraded-vm", "tracefs", 500)}
    for engine in ("bpf", "tracefs"):
        status = results.text(f"{engine}.status").split()
        assert status[1] != "0" and int(status[-1], 16) == 1 << 1 | 1 << 38 | 1 << 39
    assert "store.db" in results.text("readable") and "key" not in results.text("readable")
    assert results.text("restarts").split() == ["0", "0", "0"] and results.text("instances") == ""
    assert {(vm["vm"], vm.get("labels", {}).get("pool")) for line in results.text("export.jsonl").splitlines()
            for vm in json.loads(line).get("vms", [])} == {
        ("bpf-vm", "gold"), ("tracefs-vm", "gold"), ("upgraded-vm", None)}


ANSIBLE = r"""
printf '[kvmstat_aggregator]\nlocalhost\n[prod]\nlocalhost\n[kvmstat_agents:children]\nprod\n' >inventory
cat >vars.json <<'END'
{"kvmstat_packages": "/mnt/packages", "ansible_python_interpreter": "/usr/bin/python3",
 "kvmstat_agent_settings": {"time-quantum": "1s", "label": ["rack=r1", "row=7"]},
 "kvmstat_alerts": {"prod": {"host-group": "prod"}}}
END
export ANSIBLE_PIPELINING=1
for round in first second; do
    ansible-playbook -c local -i inventory -e @vars.json /mnt/ansible/site.yml >$round.log 2>&1 </dev/null
done
linux-guest web-1 >guest.log
kvmstat-agg report --host-group prod --label rack=r1 --group-by vm --format json >report.json
"""


@pytest.mark.long
@pytest.mark.lab
@pytest.mark.timeout(3000)
def test_the_ansible_role_sets_all_up_and_then_changes_nothing(packages, tmp_path):
    need_programs("ansible-playbook")
    results = with_systemd(tmp_path, packages, ANSIBLE, 2400)
    assert "changed=0" not in results.text("first.log")
    assert re.search("changed=0 .* failed=0", results.text("second.log"))
    row, = results.json("report.json")["rows"]
    assert row["vm"] == "web-1" and row["sample"] > 10000


MAIN_JOB = r"""
kvmstat-agg enroll --host-group prod >/etc/kvmstat/agent.key
setpriv --reuid kvmstat-agg --regid kvmstat --clear-groups kvmstat-agg serve --listen "$1" --http 0 2>/log &
trap "kill $!" EXIT
timeout 30 sh -c 'until grep -q ready /log; do sleep 0.1; done'
kvmstat-agent replay /dat --aggregator "$1" --start 1m
kvmstat-agg report --host-group prod --ev-name CPUID --format json
"""


@pytest.fixture
def clean_debian(tmp_path):
    """A new Debian 12 that gets its packages from where this machine does."""
    need_root()
    need_programs("debootstrap")
    root = tmp_path / "debian"
    mirror = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm").stdout.split()[0]
    run("debootstrap", "--variant=minbase", "bookworm", root, mirror, timeout=900)
    shutil.copy("/etc/hosts", root / "etc")
    inside(root, "apt-get", "update")
    yield root
    shutil.rmtree(root)


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_the_packages_bring_all_they_need_to_a_clean_debian(packages, clean_debian, agg):
    shutil.copytree(packages, clean_debian / "packages")
    shutil.copy(RECORDING, clean_debian / "dat")
    inside(clean_debian, "sh", "-c", "apt-get install -y --no-install-recommends /packages/*.deb", timeout=900)
    assert json.loads(inside(clean_debian, "sh", "-ec", MAIN_JOB, "-", agg.endpoint).stdout)["total"]["sample"] == 600


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_clone_builds_and_runs_on_a_clean_debian(clean_debian):
    run("git", "clone", f"file://{ROOT}", clean_debian / "kvmstat")
    assert "4 of 4 hosts reporting" in inside(clean_debian, "/kvmstat/deploy/quickstart", timeout=1200).stdout


def test_the_report_of_the_portable_agent_equals_the_usual_one(packages, tmp_path):
    run("tar", "-xf", one(packages, "kvmstat-agent-*.tar.gz"), "-C", tmp_path)
    portable = run_json(tmp_path / "usr/bin/kvmstat-agent", "report", RECORDING)
    assert portable == run_json(BUILD / "kvmstat-agent", "report", RECORDING)
