"""Writes recordings from a script of events, in forms that no machine at hand can record.

Run as a program, it makes the seeds of the fuzzers.
"""
import collections
import pathlib
import struct
import zlib

PAGE = 4096
COMMON = ["unsigned short common_type", "unsigned char common_flags", "unsigned char common_preempt_count",
          "int common_pid"]
CODES = {"unsigned short": "H", "unsigned char": "B", "int": "i", "u32": "I", "u64": "Q"}
EXIT_NAMES = ('"%s", (REC->isa == 1) ? __print_symbolic(REC->exit_reason & 0xffff, { 12, "HLT" }, '
              '{ 30, "IO_INSTRUCTION" }) : __print_symbolic(REC->exit_reason, { 0x07b, "io" })')
FORMATS = {
    "kvm_exit": (["u32 exit_reason", "u32 isa", "u32 vcpu_id"], EXIT_NAMES),
    "kvm_entry": (["u32 vcpu_id"], '""'),
    "kvm_pio": (["u32 rw", "u32 port"], '""'),
    "kvm_mmio": (["u32 type", "u32 len", "u64 gpa"], '""'),
    "kvm_fast_mmio": (["u64 gpa"], '""'),
    "kvm_userspace_exit": (["u32 reason", "int errno"], '"%s", __print_symbolic(REC->reason, { 2, "KVM_EXIT_" "IO" })'),
    "kvm_fpu": (["u32 load"], '""'),
    "kvm_vcpu_wakeup": (["u64 ns"], '""'),
}
IDS = {name: 100 + number for number, name in enumerate(FORMATS)}

Event = collections.namedtuple("Event", "time cpu tid name values")
# Events of this CPU were lost before its next one.
Lost = collections.namedtuple("Lost", "time cpu count")
ROUND = "the end of a round"


def leave(time, cpu=0, tid=7, reason=30, vcpu=0):
    return Event(time, cpu, tid, "kvm_exit", (reason, 1, vcpu))


def enter(time, cpu=0, tid=7, vcpu=0):
    return Event(time, cpu, tid, "kvm_entry", (vcpu,))


def exit_of(duration, at, cpu=0, tid=7, reason=30, vcpu=0):
    return [leave(at, cpu, tid, reason, vcpu), enter(at + duration, cpu, tid, vcpu)]


def codes(fields):
    return "".join(CODES[field.rsplit(" ", 1)[0]] for field in fields)


def format_text(name):
    fields, print_format = FORMATS[name]
    text, offset = f"name: {name}\nID: {IDS[name]}\nformat:\n", 0
    for field in COMMON + fields:
        size = struct.calcsize("<" + codes([field]))
        text += f"\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:0;\n" + "\n" * (field == COMMON[-1])
        offset += size
    return f"{text}\nprint fmt: {print_format}\n".encode()


def zstd_frame(data):
    """One stored block, which needs no library."""
    return b"\x28\xb5\x2f\xfd\x00\x58" + (len(data) << 3 | 1).to_bytes(3, "little") + data


class Writer:
    def __init__(self, order="<"):
        self.order = order

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def sized(self, data, width="Q"):
        return self.pack(width, len(data)) + data

    def raw(self, event):
        return self.pack(codes(COMMON + FORMATS[event.name][0]), IDS[event.name], 0, 0, event.tid, *event.values)

    def preamble(self, version):
        return b"\x17\x08\x44tracing" + version + b"\0" + bytes([self.order == ">", 8]) + self.pack("I", PAGE)

    def headers(self):
        page = (b"\tfield: u64 timestamp;\toffset:0;\tsize:8;\n\tfield: local_t commit;\toffset:8;\tsize:8;\n"
                b"\tfield: char data;\toffset:16;\tsize:4080;\n")
        return b"header_page\0" + self.sized(page) + b"header_event\0" + self.sized(b"")

    def formats(self):
        return (self.pack("I", 1) + b"kvm\0" + self.pack("I", len(FORMATS))
                + b"".join(self.sized(format_text(name)) for name in FORMATS))

    def tracing_data(self, version, names=b""):
        return (self.preamble(version) + self.headers() + self.pack("I", 0) + self.formats() + self.pack("II", 0, 0)
                + self.sized(names))


class TraceDat(Writer):
    """`instances` maps a name to (clock, events); `options` is a list of (id, data)."""

    def __init__(self, order="<", options=(), names=b"", cpus=2):
        super().__init__(order)
        self.options, self.names, self.cpus = list(options), names, cpus

    def record_header(self, kind, delta):
        return self.pack("I", kind << 27 | delta if self.order == ">" else delta << 5 | kind)

    def pages(self, events, cpu):
        pages, last, missed = [], 0, 0
        for event in (event for event in events if event.cpu == cpu):
            if isinstance(event, Lost):
                missed = event.count
                continue
            if missed or not pages or len(pages[-1][2]) > PAGE - 128:
                pages.append((event.time, missed, bytearray()))
                last, missed = event.time, 0
            delta, raw = event.time - last, self.raw(event)
            if delta >> 27:
                pages[-1][2].extend(self.record_header(30, delta % 2**27) + self.pack("I", delta >> 27))
                delta = 0
            pages[-1][2].extend(self.record_header(len(raw) // 4, delta) + raw)
            last = event.time
        return [(self.pack("QQ", time, len(data) | (3 << 30 if missed else 0)) + data + self.pack("Q", missed))
                .ljust(PAGE, b"\0") for time, missed, data in pages]

    def option(self, number, data):
        return self.pack("H", number) + self.sized(data, "I")

    def v6(self, instances):
        out = bytearray(self.tracing_data(b"6", self.names) + self.pack("I", self.cpus) + b"options  \0")
        out += b"".join(self.option(*option) for option in self.options)
        pointers = {}
        for name in filter(None, instances):
            pointers[name] = len(out) + 6
            out += self.option(3, bytes(8) + name.encode() + b"\0")
        out += bytes(2)
        for name, (clock, events) in {"": ("local", []), **instances}.items():
            if name:
                struct.pack_into(self.order + "Q", out, pointers[name], len(out))
            table = len(out) + 10
            out += b"flyrecord\0" + bytes(16 * self.cpus) + self.sized(f"[{clock}]".encode())
            for cpu in range(self.cpus):
                out += bytes(-len(out) % PAGE)
                data = b"".join(self.pages(events, cpu))
                struct.pack_into(self.order + "QQ", out, table + 16 * cpu, len(out), len(data))
                out += data
        return bytes(out)

    def v7(self, instances, compression="none"):
        squeeze = {"none": None, "zlib": zlib.compress, "zstd": zstd_frame}[compression]
        out = bytearray(self.preamble(b"7") + compression.encode() + b"\0\0" + bytes(8))
        link = len(out) - 8

        def chunk(data):
            return self.pack("II", len(squeeze(data)), len(data)) + squeeze(data)

        def section(number, data, packed):
            out.extend(self.pack("HHI", number, packed, 0) + self.sized(chunk(data) if packed else data))

        def options(*options):
            nonlocal link
            struct.pack_into(self.order + "Q", out, link, len(out))
            section(0, b"".join(self.option(*option) for option in (*options, (0, bytes(8)))), False)
            link = len(out) - 8

        parts = [(8, self.pack("I", self.cpus))]
        for number, data in (16, self.headers()), (18, self.formats()), (21, self.sized(self.names)):
            parts.append((number, self.pack("Q", len(out))))
            section(number, data, bool(squeeze))
        options(*parts, *self.options)
        for name, (clock, events) in instances.items():
            start, table = len(out), []
            out += self.pack("HHIQ", 3, bool(squeeze), 0, 0)
            for cpu in range(self.cpus):
                if pages := self.pages(events, cpu):
                    out += bytes(-len(out) % PAGE)
                    data = self.pack("I", len(pages)) + b"".join(map(chunk, pages)) if squeeze else b"".join(pages)
                    table.append(self.pack("IQQ", cpu, len(out), len(data)))
                    out += data
            struct.pack_into(self.order + "Q", out, start + 8, len(out) - start - 16)
            options((3, self.pack("Q", start) + f"{name}\0{clock}\0".encode() + self.pack("II", PAGE, len(table))
                     + b"".join(table)))
        return bytes(out)


class PerfData(Writer):
    """A script holds events, losses, ROUND and ready-made records, in the order of the file."""
    SAMPLE_TYPE = 1 << 16 | 1 << 1 | 1 << 2 | 1 << 7 | 1 << 10  # identifier, tid, time, cpu, raw
    CPUS = 2

    def __init__(self, order="<", pids=None, period=1, features=()):
        super().__init__(order)
        self.pids, self.period, self.features = pids or {}, period, dict(features)

    def record(self, kind, body):
        body += bytes(-len(body) % 8)
        return self.pack("IHH", kind, 0, 8 + len(body)) + body

    def trailer(self, time, cpu):
        return self.pack("IIQIIQ", 0, 0, time, cpu, 0, self.id("kvm_exit", cpu))

    def id(self, name, cpu):
        return IDS[name] * self.CPUS + cpu

    def comm(self, pid, tid, name):
        return self.record(3, self.pack("II", pid, tid) + name.ljust(16, b"\0") + self.trailer(0, 0))

    def thread_end(self, time, tid):
        return self.record(4, self.pack("IIIIQ", tid, 1, tid, 1, time) + self.trailer(time, 0))

    def lost_total(self, cpu, count):
        return self.record(13, self.pack("Q", count) + self.trailer(0, cpu))

    def encode(self, item):
        if item is ROUND:
            return self.record(68, b"")
        if isinstance(item, Lost):
            return self.record(2, self.pack("QQ", 0, item.count) + self.trailer(item.time, item.cpu))
        if isinstance(item, Event):
            return self.record(9, self.pack("QIIQII", self.id(item.name, item.cpu), self.pids.get(item.tid, 5),
                                            item.tid, item.time, item.cpu, 0) + self.sized(self.raw(item), "I"))
        return item

    def records(self, script, packed_as=None):
        """`packed_as` is 81 or 83, the two kinds of compressed record; records then straddle them."""
        data = b"".join(map(self.encode, script))
        if not packed_as:
            return data
        frames = [zstd_frame(data[at:at + 100]) for at in range(0, len(data), 100)]
        if packed_as == 83:
            return b"".join(self.record(83, self.sized(frame)) for frame in frames)
        return b"".join(self.pack("IHH", 81, 0, 8 + len(frame)) + frame for frame in frames)

    def attr(self, name):
        sample_id_all = 1 << (63 - 18 if self.order == ">" else 18)
        return self.pack("IIQQQQQ", 2, 64, IDS[name], self.period, self.SAMPLE_TYPE, 0, sample_id_all) + bytes(16)

    def ids(self, name):
        return b"".join(self.pack("Q", self.id(name, cpu)) for cpu in range(self.CPUS))

    def pipe(self, script, **how):
        tracing = self.tracing_data(b"0.6")
        tracing += bytes(-len(tracing) % 8)
        return (self.pack("QQ", 0x32454c4946524550, 16)
                + b"".join(self.record(64, self.attr(name) + self.ids(name)) for name in FORMATS)
                + b"".join(self.record(80, self.pack("Q", number) + data) for number, data in self.features.items())
                + self.record(66, self.pack("I", len(tracing))) + tracing + self.records(script, **how))

    def file(self, script, **how):
        features = dict(sorted({1: self.tracing_data(b"0.6"), **self.features}.items()))
        ids = b"".join(map(self.ids, FORMATS))
        attrs = b"".join(self.attr(name) + self.pack("QQ", 104 + 8 * self.CPUS * number, 8 * self.CPUS)
                         for number, name in enumerate(FORMATS))
        data, start = self.records(script, **how), 104 + len(ids) + len(attrs)
        table, at = b"", start + len(data) + 16 * len(features)
        for feature in features.values():
            table += self.pack("QQ", at, len(feature))
            at += len(feature)
        header = self.pack("10Q", 0x32454c4946524550, 104, 80, 104 + len(ids), len(attrs), start, len(data), 0, 0,
                           sum(1 << number for number in features))
        return header + bytes(24) + ids + attrs + data + table + b"".join(features.values())


def write_seeds(folder):
    events = [leave(1000), Event(1100, 0, 7, "kvm_pio", (1, 0x3f8)), Event(1200, 0, 7, "kvm_userspace_exit", (2, 0)),
              Event(1300, 1, 7, "kvm_fpu", (1,)), Event(1400, 1, 7, "kvm_mmio", (2, 4, 0xfee00000)), enter(1500, 1),
              Lost(1900, 1, 3), *exit_of(2**30, 2000, cpu=1), Event(2**31, 0, 7, "kvm_vcpu_wakeup", (1,))]
    options = [(1, b"0x100\0"), (2, b"CPU: 1\noverrun: 3\ndropped events: 1\n\0"), (5, b"Linux host 6.1 x86_64\0"),
               (13, b"web\0" + struct.pack("<QIII", 0, 1, 0, 7)), (14, struct.pack("<IIQ", 3, 1, 0))]
    dat, perf = TraceDat(options=options, names=b"7 CPU 0/KVM\n"), PerfData(features={3: b"\2\0\0\0h\0", 29: bytes(24)})
    script = [perf.comm(5, 7, b"CPU 0/KVM"), perf.record(69, perf.pack("5Q", 1, 200, 0, 0, 0)), *events[:4], ROUND,
              *events[4:], ROUND, ROUND, perf.thread_end(2**32, 7), perf.lost_total(0, 2)]
    seeds = {
        "trace_dat/v6": dat.v6({"": ("mono", events)}),
        "trace_dat/v7-ticks": dat.v7({"": ("x86-tsc", events)}),
        "trace_dat/v7-zlib-instances": dat.v7({"": ("mono", events[:2]), "b": ("mono", events)}, "zlib"),
        "trace_dat/v7-zstd-big-endian": TraceDat(">").v7({"": ("mono", events)}, "zstd"),
        "perf_data/file": perf.file(script),
        "perf_data/pipe-packed": perf.pipe(script, packed_as=81),
        "perf_data/big-endian-packed": PerfData(">").file(events, packed_as=83),
    }
    for name, data in seeds.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


if __name__ == "__main__":
    write_seeds(pathlib.Path(__file__).resolve().parents[1] / "fuzz" / "seeds")
