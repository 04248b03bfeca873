"""A flipped bit in the definitions of the tables costs no data."""
import pytest

from samples import WINDOW, cell, summary


@pytest.mark.parametrize("mender", ["verify", "serve"])
@pytest.mark.parametrize("text, at", [
    (b"CREATE TABLE parts", 2), (b"CREATE TABLE store (id", 21), (b"CREATE TABLE holes (level", 22),
    (b"tablehostshosts", 6), (b"CREATE TABLE totals", 15), (b"sqlite_autoindex_hosts", 2),
])
def test_a_writer_restores_the_definitions(agg, mender, text, at):
    agg.load(summary("hv1", [cell("CPUID", "web", {1000: 1})], at_s) for at_s in range(0, 120, 10))
    first, *others = (agg.dir / "store.db").read_bytes().split(text)
    assert others
    (agg.dir / "store.db").write_bytes((text[:at] + bytes([text[at] ^ 1]) + text[at + 1:]).join([first, *others]))
    assert "--repair" in agg.run("verify", status=1).stderr
    if mender == "serve":
        agg.serve()
    else:
        assert "definitions of its tables are restored" in agg.run("verify", "--repair").stderr
    assert "The store is sound" in agg.run("verify").stdout
    report = agg.json("report", *WINDOW, "--group-by", "vm")
    assert (report["total"]["sample"], report["coverage"]["missing_quanta"]) == (12, 0)
