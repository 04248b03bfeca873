"""/metrics, read by promtool and by a real Prometheus."""
import concurrent.futures
import datetime
import itertools
import json
import math
import re
import urllib.parse

import pytest

from delivery import SECOND, STORED, Client, request
from harness import DIRECT, ROOT, free_port, need_programs, run, wait_until
from web import ESCAPES, MARKUP, Site, cell, summary

MSR_WRITE = '{ev_name="MSR_WRITE",class="msr",event="vmexit",host_group="prod"}'


def live_fleet(agg, *options):
    """Returns a server whose alerts have learned two hosts' last hour, and a function that sends from both."""
    now = datetime.datetime.now(datetime.timezone.utc).replace(second=0, microsecond=0)
    agg.load({**summary(host, 0, [cell(vm, "MSR_WRITE", 200_000, 1000)]),
              "start": (now - datetime.timedelta(minutes=minute)).isoformat()}
             for minute in range(60) for host, vm in (("hv0", MARKUP), ("hv1", ESCAPES)))
    site, sequences = Site(agg, *options), itertools.count(1)

    def send(sequence=None):
        sequence = sequence or next(sequences)
        with Client(agg.local_endpoint) as client:
            for host, vm in (("hv0", MARKUP), ("hv1", ESCAPES)):
                message = request(host, sequence=sequence, vm_name=[vm.encode()],
                                  vm_times_ns=[SECOND, SECOND, SECOND, SECOND // 10, SECOND // 5])
                assert client.ask(message).verdict == STORED

    return site, send


def scrape(site):
    lines = site.get("/metrics").body.decode().split("\n")
    samples = [line.rpartition(" ") for line in lines if line and not line.startswith("#")]
    assert len({series for series, _, _ in samples}) == len(samples)
    return {series: float(value) for series, _, value in samples}


def test_each_summary_counts_once_and_nothing_goes_down(agg):
    site, send = live_fleet(agg)
    for sequence in (1, 2, 2):
        send(sequence)
    first = wait_until(lambda: (got := scrape(site))["kvmstat_ingest_duplicates_total"] == 2 and got, "counters")
    assert first[f"kvmstat_exits_total{MSR_WRITE}"] == first[f"kvmstat_exit_duration_seconds_count{MSR_WRITE}"] == 12
    assert first['kvmstat_host_exit_seconds_total{host_group="prod",host="hv0",event="vmexit"}'] == 6e-6
    assert first['kvmstat_host_runq_seconds_total{host_group="prod",host="hv0"}'] == 0.2
    assert first['kvmstat_agent_up{host_group="prod",host="hv1"}'] == first["kvmstat_store_up"] == 1
    assert not [series for series in first if "vm=" in series]

    agg.run("hosts", "--forget", "hv0")
    second = scrape(site)
    assert second["kvmstat_hosts"] == 1
    assert all(second[series] >= value for series, value in first.items() if re.search("_total|_bucket", series))


def test_summaries_are_stored_while_more_clients_ask_than_the_server_has_readers(agg):
    site, send = live_fleet(agg)
    heavy = {"since": "2h", "group-by": "vm,ev_name", "time-quantum": "1m", "histogram": ""}
    with concurrent.futures.ThreadPoolExecutor(10) as clients:
        answers = [clients.submit(site.get, *asked) for asked in 40 * [("/api/v1/report", heavy), ("/metrics",)]]
        for _ in range(20):
            send()
    assert {answer.result().status for answer in answers} == {200}
    wait_until(lambda: scrape(site)[f"kvmstat_exits_total{MSR_WRITE}"] == 120, "all to be counted")


def test_promtool_finds_nothing_and_the_manual_names_every_metric(agg):
    need_programs("promtool")
    site, send = live_fleet(agg, "--metrics-per-vm")
    send()
    wait_until(lambda: f"kvmstat_exits_total{MSR_WRITE}" in scrape(site), "counters")
    answer = site.get("/metrics")
    assert answer.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    checked = run("promtool", "check", "metrics", input=answer.body, text=False)
    assert checked.stdout + checked.stderr == b""
    documented = re.findall(r"`((?:kvmstat|process)_\w+)`", (ROOT / "docs" / "metrics.md").read_text())
    assert set(re.findall(r"^# TYPE (\w+)", answer.body.decode(), re.M)) == set(documented)


def with_causes(sequence):
    """A host with parts, 25% of overhead, wake-ups of 1 us, and a backlog."""
    def measures(*items):
        return {"measured": [sum(1 << number for number in item) for item in items],
                "values": [value for item in items for value in item.values()]}
    message = request(
        "hv2", sequence=sequence, events=1 | 1 << 5, reason_event=[0, 5], reason_isa=[1, 0], reason_code=[32, 0],
        reason_name=[b"MSR_WRITE", b"WAKEUP"], cell_reason=[0, 1], cell_vm=[0, 0], cell_count=[3, 3],
        cell_total_ns=[3000] * 2, cell_min_ns=[1000] * 2, cell_max_ns=[1000] * 2, cell_m2=[0, 0], bucket_bits=b"\1\1",
        bucket_counts=[3, 3], vm_name=[b"split"], vm_times_ns=[],
        cell_measures=measures(dict.fromkeys(range(5, 10), 600), {}),
        vm_measures=measures({0: SECOND, 1: SECOND, 10: 12000, 11: 3000, 13: SECOND, 14: SECOND, 15: SECOND}))
    message.version, message.status.spooled_bytes = 2, 4096
    return message


@pytest.mark.plain
def test_prometheus_scrapes_and_every_query_of_the_dashboard_has_data(agg, spawn, tmp_path):
    need_programs("prometheus")
    site, send = live_fleet(agg, "--metrics-per-vm")
    address, config = f"127.0.0.1:{free_port()}", tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [{
        "job_name": job, "authorization": {"credentials_file": str(agg.dir / "token")},
        "static_configs": [{"targets": [f"127.0.0.1:{site.port}"]}]} for job in ("kvmstat", "its-twin")]}))
    spawn("prometheus", f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'tsdb'}",
          f"--web.listen-address={address}").wait_for_log("ready to receive web requests")
    sequences = itertools.count(1)

    def query(expression):
        send()
        with Client(agg.local_endpoint) as client:
            assert client.ask(with_causes(next(sequences))).verdict == STORED
        with DIRECT.open(f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}") as got:
            result = json.load(got)["data"]["result"]
        return [series for series in result if math.isfinite(float(series["value"][1]))]

    dashboard = json.loads((ROOT / "deploy" / "grafana-dashboard.json").read_text())
    values = {}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$host_group", ".+").replace("$event", "vmexit")
            result = wait_until(lambda: query(expression.replace("$__rate_interval", "1m")), expression)
            values[panel["title"]] = float(result[0]["value"][1])
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(result[0]["metric"])
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert label in query(metric)[0]["metric"]

    assert values["Mean exit latency"] == pytest.approx(1e-6)
    assert values["Overhead by group"] == values["Hosts with the most overhead"] == pytest.approx(0.25)
    assert values["Wake-up delay"] == pytest.approx(1e-6) and values["Agents' spools"] == 4096
    assert 512e-9 < values["99th percentile"] <= 1024e-9
    assert values["Hosts whose vCPUs wait most for a CPU"] == pytest.approx(0.1)
    assert {series["metric"]["vm"] for series in query("kvmstat_vm_exits_total")} == {MARKUP, ESCAPES, "split"}


def test_a_vm_s_series_have_its_given_name_and_its_owner(agg):
    site = Site(agg, "--metrics-per-vm")
    with Client(agg.local_endpoint) as client:
        message = request(vm_name=[b"i-1"], vm_label_count=[3], vm_label_keys=[b"flavor", b"name", b"project"],
                          vm_label_values=[b"xl", b'"web"\n', b"acme"])
        assert client.ask(message).verdict == STORED
    series = (r'kvmstat_vm_exits_total{host_group="prod",host="hv1",vm="i-1",vm_label_name="\"web\"\n",'
              r'vm_label_project="acme",event="vmexit"}')
    assert wait_until(lambda: scrape(site).get(series), "the VM's series") == 3
