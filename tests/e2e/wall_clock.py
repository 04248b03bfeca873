"""A wall clock that a test can move, through libfaketime."""
import glob
import os

from harness import need


class Clock:
    """The wall clock of the programs that run in `environment`. Their monotonic clock is left alone."""

    def __init__(self, path, offset_s=0):
        libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
        need(libraries, "libfaketime")
        self.path = path
        self.environment = os.environ | {
            "LD_PRELOAD": libraries[0], "FAKETIME_TIMESTAMP_FILE": str(path), "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1"}
        self.set(offset_s)

    def set(self, offset_s):
        self.offset_s = round(offset_s)
        self.path.with_suffix(".next").write_text(f"{self.offset_s:+}")
        self.path.with_suffix(".next").replace(self.path)
