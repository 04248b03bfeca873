"""The file of a SQLite store, handled behind the aggregator's back."""
import contextlib
import sqlite3

from harness import DATA, run


def unpack(agg, sample):
    """Gives the aggregator a sample from tests/data/formats as its store."""
    agg.dir.mkdir()
    run("zstd", "-d", DATA / "formats" / f"{sample}.db.zst", "-o", agg.dir / "store.db")


def read_value(agg, sql):
    """The one value that a query gives. It changes no byte of the file, and may run beside a writer."""
    with contextlib.closing(sqlite3.connect(f"file:{agg.dir}/store.db?mode=ro", uri=True, timeout=30)) as database:
        [[value]] = database.execute(sql)
    return value


def query(agg, sql, *parameters):
    with contextlib.closing(sqlite3.connect(agg.dir / "store.db")) as database, database:
        return database.execute(sql, parameters).fetchall()


def flip_block(agg, level, host=""):
    """Of the host's first part at that level."""
    pack, at = query(agg, "SELECT pack, head_at FROM parts LEFT JOIN hosts ON hosts.id = host"
                          " WHERE level = ? AND coalesce(name, '') = ? ORDER BY start_ns", level, host)[0]
    data = bytearray(query(agg, "SELECT data FROM packs WHERE id = ?", pack)[0][0])
    data[at + 30] ^= 4
    query(agg, "UPDATE packs SET data = ? WHERE id = ?", bytes(data), pack)
