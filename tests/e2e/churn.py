"""Hosts that start new VMs all the time."""
import pathlib
import re
import time

from delivery import BACKLOG, LIVE, SECOND, STORED, Client, request

MINUTE = 60 * SECOND
REASONS = 12
SAMPLES_OF_VM = 3 * REASONS


def vm_name(host, minute, number):
    return f"{host:08x}-{minute:04x}-4000-8000-{number:012x}"


class Farm:
    """Each host sends one summary a minute, of VMs that no other summary has."""

    def __init__(self, agg, start_s, hosts, vms=500):
        self.client, self.start_s, self.hosts, self.vms = Client(agg.local_endpoint), start_s, hosts, vms
        cells = vms * REASONS
        self.message = request(
            length_ns=MINUTE, measured_ns=MINUTE, reason_event=[0] * REASONS, reason_isa=[1] * REASONS,
            reason_code=range(100, 100 + REASONS), reason_name=[b"R%d" % each for each in range(REASONS)],
            vm_id=[b""] * vms, vm_pid=[0] * vms, vm_times_ns=[MINUTE, MINUTE, 0, 0, 0] * vms,
            cell_reason=list(range(REASONS)) * vms, cell_vm=[each // REASONS for each in range(cells)],
            cell_count=[3] * cells, cell_total_ns=[3000] * cells, cell_min_ns=[1000] * cells,
            cell_max_ns=[1000] * cells, cell_m2=[0] * cells, bucket_bits=b"\1" * cells, bucket_counts=[3] * cells)
        self.minutes = 0

    def send_minute(self, kind=BACKLOG):
        """Returns the longest wait for an acknowledgement, in seconds."""
        summary, sent = self.message.summary, []
        self.message.kind = kind
        summary.sequence = self.minutes + 1
        summary.start_ns = (self.start_s + 60 * self.minutes) * SECOND
        waits = []
        for host in range(self.hosts):
            summary.host = b"ci%d" % host
            summary.vm_name[:] = [vm_name(host, self.minutes, number).encode() for number in range(self.vms)]
            self.client.send(self.message)
            sent.append(time.monotonic())
            while len(waits) < len(sent) and (host == self.hosts - 1 or self.client.socket.poll(0)):
                assert self.client.reply().verdict == STORED
                waits.append(time.monotonic() - sent[len(waits)])
        self.minutes += 1
        return max(waits)

    def samples(self):
        return self.minutes * self.hosts * self.vms * SAMPLES_OF_VM

    def window(self):
        return "--since", f"@{self.start_s}", "--until", f"@{self.start_s + 86400}"


def probe_ack_s(client, sequence, now_s):
    """How long a calm host waits for its acknowledgement."""
    began = time.monotonic()
    assert client.ask(request("calm", "calm", sequence, LIVE, start_ns=int(now_s - 1) * SECOND)).verdict == STORED
    return time.monotonic() - began


def peak_mb(process):
    return int(re.search(r"VmHWM:\s+(\d+)", pathlib.Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024
