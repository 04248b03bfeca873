"""The real recordings, and the comparison of a report with their known answers."""
import csv
import lzma

import pytest

from harness import DATA

FOLDER = DATA / "recordings"
KINDS = ["vmexit", "ioport", "mmio", "msr", "userspace"]
EXACT = ["sample", "time", "min_t", "max_t"]
FIELDS = ["--fields", ",".join(["ev_name", *EXACT, "mean_t", "stddev_t", "p50_t", "p90_t", "p99_t"])]


def recording(name, scratch):
    """The path of a recording, which is unpacked into `scratch` if it is kept packed."""
    if (FOLDER / name).exists():
        return FOLDER / name
    (scratch / name).write_bytes(lzma.decompress((FOLDER / f"{name}.xz").read_bytes()))
    return scratch / name


def answers(name, kind):
    with open(FOLDER / ("intel-6.1.dat.csv" if name.startswith("intel") else f"{name}.csv")) as file:
        return {row["ev_name"]: row for row in csv.DictReader(file) if row["event"] == kind}


def assert_right(rows, name, kind):
    wanted = answers(name, kind)
    assert sorted(row["ev_name"] for row in rows) == sorted(wanted), (name, kind)
    for row in rows:
        want = wanted[row["ev_name"]]
        assert [row[column] for column in EXACT] == [int(want[column]) for column in EXACT], (name, row)
        for column in "mean_t", "stddev_t":
            assert row[column] == pytest.approx(float(want[column]), abs=0.0011), (name, column, row)
        for column in "p50_t", "p90_t", "p99_t":
            assert row[column] == pytest.approx(int(want[column]), rel=0.07), (name, column, row)
