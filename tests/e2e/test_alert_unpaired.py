"""The `lossy` alert on hosts whose exits are unpaired, on both stores."""

from samples import cell, summary


def load(store, hosts):
    """Ten minutes of hosts, each in a group of its own and given as (exits, unpaired, lost, unpaired until)."""
    store.load(summary(host, [cell("CPUID", "v", {900: exits})], at_s, host)
               | {"unpaired": unpaired * (at_s < until_s), "lost_events": lost}
               for at_s in range(0, 600, 10) for host, (exits, unpaired, lost, until_s) in hosts.items())


def backtest(store, rules=""):
    return {alert["host"]: alert for alert in store.backtest(rules)}


def test_a_high_share_of_unpaired_exits_is_lossy(store):
    load(store, {"high": (9500, 500, 0, 600), "low": (9950, 50, 0, 600), "idle": (10, 2, 0, 600),
                 "mended": (9500, 500, 0, 240), "both": (9500, 500, 1000, 600)})
    alerts = backtest(store)
    assert {host: (alert["kind"], alert["value"], alert["outcome"]) for host, alert in alerts.items()} == {
        "high": ("lossy", 5, None), "mended": ("lossy", 5, "recovered"), "both": ("lossy", 5, None)}
    assert alerts["high"]["description"].startswith("Unpaired: high (5.00%). ")
    assert alerts["both"]["description"].startswith("Lost: both (5.00%). ")


def test_a_rule_can_tolerate_more(agg):
    load(agg, {"some": (9500, 500, 0, 600), "many": (8000, 2000, 0, 600)})
    assert list(backtest(agg, "[alert default]\nlossy = 10%\n")) == ["many"]
