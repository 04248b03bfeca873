"""Traces as they arrive in a mail or a bug tracker: the same report as the clean text, and none across a cut."""
import json
import quopri
import random
import textwrap

import pytest

from harness import AGENT, run
from test_recording_text import ALL_EXITS, enter, leave, line, read, samples

PASTED = (" CPU 0/KVM-501 [001] 10.000100: kvm_exit: reason MSR_WRITE rip 0x1000 info 0 0\n"
          " CPU 0/KVM-501 [001] 10.000102: kvm_entry: vcpu 0")
ACCESSES = {
    "io": "kvm_pio: pio_read at 0x1f0 size 2 count 256 val 0x0 (...)",
    "msr": "kvm_msr: msr_write 830 = 0x1000000fd",
    "npf": "kvm_mmio: mmio write len 4 gpa 0xfee000b0 val 0x0",
    "PF excp": "kvm_page_fault: vcpu 0 rip 0xffffffff8103be46 address 0x00007fffb62ba318 error_code 0x2",
    "interrupt": "kvm_apic_accept_irq: apicid 0 vec 239 (Fixed|edge)",
}


def trace(seed, count=30):
    """Two vCPUs, with one event between each exit and its entry."""
    choose, events = random.Random(seed), []
    for vcpu in 0, 1:
        now = 0
        for _ in range(count):
            reason = choose.choice(list(ACCESSES))
            for event in (f"kvm_exit: vcpu {vcpu} reason {reason} rip 0xffffffff8103be46 info1 0x0000000000000001 "
                          "info2 0x0000000000000000 intr_info 0x00000000 error_code 0x00000000",
                          ACCESSES[reason], f"kvm_entry: vcpu {vcpu}, rip 0xffffffff8103be48"):
                now += choose.randrange(1, 9)
                events.append((now, f"       CPU {vcpu}/KVM-{501 + vcpu}     [00{vcpu}] "
                                    f"{choose.choice(['d..1.', '.....'])}  9406.{now:06}: {event}\n"))
    return "".join(text for _, text in sorted(events))


def quoted(text, marks="> "):
    return "".join(marks + one for one in text.splitlines(True))


def wrapped(text, width):
    return "".join(textwrap.fill(one, width, break_long_words=False, break_on_hyphens=False) + "\n"
                   for one in text.splitlines())


def in_mail(text):
    return f"Subject: Linux 5.10: slow exits\n\nHi,\n\nI see kvm_exit a lot:\n\n{text}\nThanks\n-- \nA\n"


FORMS = {
    "quoted": lambda text: quoted(quoted(text), ">> "),
    "mail": in_mail,
    "fenced": lambda text: f"```text\n{text}```\n",
    "html": lambda text: "<pre>\n" + quoted(text, "&gt; ") + "</pre>\n",
    "crlf and bom": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "no-break spaces": lambda text: text.replace("  ", "\u00a0 ").replace(": ", ":\u202f"),
    "latin-1": lambda text: text.replace(" ", "\u00a0").encode("latin-1"),
    "tabs": lambda text: text.replace("   ", "\t"),
    "squeezed": lambda text: "".join(" ".join(one.split()) + "\n" for one in text.splitlines()),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "coloured": lambda text: text.replace("kvm_exit", "\033[01;31m\033[Kkvm_exit\033[m\033[K"),
    "quoted-printable": lambda text: (b"Content-Transfer-Encoding: quoted-printable\n\n"
                                      + quopri.encodestring(quoted(text).replace("  ", "\u00a0 ").encode())),
    "one line": lambda text: text.replace("\n", " "),
    "reply": lambda text: in_mail(text) + "On Monday, A wrote:\n" + quoted(in_mail(text)),
    "reply to a part": lambda text: quoted("".join(text.splitlines(True)[20:50])) + "\nWhy?\n\n" + text,
    "twice": lambda text: text + text,
    **{f"wrapped at {width}": lambda text, width=width: wrapped(text, width) for width in range(36, 100, 3)},
    **{f"wrapped, quoted and wrapped at {width}": lambda text, width=width: wrapped(quoted(wrapped(text, width)), width)
       for width in (72, 76, 78)},
    **{f"filled to {width}": lambda text, width=width: quoted(wrapped(" ".join(text.split()), width))
       for width in (60, 72, 80)},
}


def result_of(data):
    data = data if isinstance(data, bytes) else data.encode()
    result = json.loads(run(AGENT, "report", "-", *ALL_EXITS, "--format", "json", input=data, text=False).stdout)
    return result["rows"], result["coverage"]["lost_events"]


def test_two_pasted_lines_are_a_sample():
    assert samples(PASTED) == [("MSR_WRITE", 2000)]


@pytest.mark.parametrize("fields, name", [
    ("vcpu 0 reason EXTERNAL_INTERRUPT intr_info 0x800000ec", "EXTERNAL_INTERRUPT"),
    ("reason PF excp info 2 7fffb62ba318", "PF excp"),
    ("reason 0x80000021 rip 0xfff0 info 0 0", "INVALID_STATE FAILED_VMENTRY"),
    ("reason UNKNOWN (2147483681) rip 0xfff0 info 0 0", "INVALID_STATE FAILED_VMENTRY")])
def test_an_exit_with_fewer_fields_or_a_failed_entry_alone_has_its_name(fields, name):
    assert samples(line(1, "kvm_exit: " + fields) + enter(3)) == [(name, 2000)]


def test_a_no_break_space_is_one_space():
    assert read(PASTED.replace(" ", "\u00a0")) == read(PASTED)


@pytest.mark.parametrize("form", FORMS)
def test_what_a_mailer_or_an_editor_does_changes_nothing(form):
    clean = trace(form)
    wanted = result_of(clean)
    assert len(wanted[0]) == 60
    assert result_of(FORMS[form](clean)) == wanted


@pytest.mark.parametrize("before", ["", line(11, "kvm_apic_accept_irq: apicid 0 vec 239 (Fixed|edge)")])
@pytest.mark.parametrize("cut", ["...\n", "[...]\n", "\u2026\n", "[snip]\n", "<snip>\n", "snip\n", "--\n", "\n", ":\n",
                                 "> ...\n", "(4000 lines omitted)\n", "2 seconds later\n", "--- 8< ---\n", "```\n```\n",
                                 "and after a while it looks like this:\n", "[...] ", "...", "# cut here\n",
                                 "\u4e2d\u7565\n", "=====\n", "kvm_entry: vcpu 0\n"])
def test_no_sample_spans_a_cut(cut, before):
    text = leave(1) + enter(3) + leave(10) + before + cut + enter(900000) + leave(900010) + enter(900014)
    result = read(text)
    assert [(row["sample"], row["max_t"]) for row in result["rows"]] == [(2, 4000)]
    assert result["coverage"]["unpaired"] == 1 and "in 2 pieces" in result["notes"][1]
    assert result["coverage"]["doubt"] == "the text has cuts"


def test_excerpts_are_put_in_order_of_time():
    late, early = leave(5000) + enter(5003) + leave(5010), enter(100) + leave(110) + enter(112) + leave(120)
    assert samples(late + early) == [("MSR_WRITE", 2000), ("MSR_WRITE", 3000)]
    assert [row["sample"] for row in read(late + early, "--time-quantum", "1ms")["rows"]] == [1, 1]


def test_the_files_of_single_cpus_give_no_sample_across_a_visit_to_another():
    first = leave(1) + enter(2) + leave(10) + enter(500)
    second = enter(12, cpu=2) + leave(20, cpu=2) + enter(23, cpu=2) + leave(490, cpu=2)
    assert samples(first + second) == [("MSR_WRITE", 1000), ("MSR_WRITE", 3000)]


def test_a_line_cut_short_anywhere_never_gives_a_wrong_row():
    lines = [leave(10, "EPT_MISCONFIG"), line(11, "kvm_mmio: mmio write len 4 gpa 0xfee000b0 val 0x0")]
    for which, whole in enumerate(lines):
        for length in range(whole.index("10.0") + 11, len(whole) - 1, 2):
            short = [*lines[:which], whole[:length] + "\n", *lines[which + 1:]]
            text = leave(1, "HLT") + enter(2) + "".join(short) + enter(15)
            rows = {(row["ev_name"], row["access"], row["time"]) for row in read(text, *ALL_EXITS)["rows"]}
            assert {row[0::2] for row in rows} <= {("HLT", 1000), ("EPT_MISCONFIG", 5000)}, text
            assert all(row[1] == "0xfee000b0:W" for row in rows if row[0] != "HLT"), text
