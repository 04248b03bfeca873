"""Drives `kvmstat-agg top` as a user at a terminal would."""
import os
import pty
import select
import subprocess

from harness import AGG


class Top:
    """`kvmstat-agg top` on a terminal of 80x24, refreshing only when it is told to."""

    def __init__(self, *argv):
        self.terminal, its_end = pty.openpty()
        environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
        self.child = subprocess.Popen([str(word) for word in (AGG, "top", "--refresh", "1h", *argv)],
                                      stdin=its_end, stdout=its_end, stderr=its_end, env=environment)
        os.close(its_end)
        self.drawn = b""

    def close(self):
        self.child.kill()
        self.child.wait()
        os.close(self.terminal)

    def wait_for(self, text):
        while text not in self.drawn:
            assert select.select([self.terminal], [], [], 60)[0], self.drawn
            self.drawn += os.read(self.terminal, 1 << 16)

    def wait_for_table(self):
        """Its line of keys is drawn last."""
        self.wait_for(b"drill down")

    def refresh(self):
        """Reversing the order queries everything again. The filter's prompt is drawn only after that."""
        self.drawn = b""
        os.write(self.terminal, b"r/")
        self.wait_for(b"Filter:")
        table, self.drawn = self.drawn, b""
        os.write(self.terminal, b"\n")
        self.wait_for_table()
        return table
