"""The page's Diff says what `diff` says."""
import pytest

from web import WINDOW, cell, fleet_site, summary

pytestmark = pytest.mark.plain
DIFF = {**WINDOW, "view": "diff"}
OLD, NEW = "6.9.12", "6.12.9"


def rollout():
    """From minute 30, half of twelve hosts have a kernel that is 46% slower. Its key is the last of ten."""
    for minute in range(60):
        for h in range(12):
            is_new = h % 2 and minute >= 30
            ns = (1000 + 5 * ((minute + h) % 3)) * (146 if is_new else 100) // 100
            cells = [cell(f"db-{h}", "MSR_WRITE", 200_000, ns), cell(f"db-{h}", "EPT_MISCONFIG", 100_000, 2 * ns)]
            labels = {f"key{n}": f"value{h % 3}" for n in range(9)}
            yield summary(f"hv{h:02}", minute, cells, **labels, linux=NEW if is_new else OLD)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with fleet_site(tmp_path_factory.mktemp("diff"), rollout()) as shared:
        yield shared


def sides(page):
    return page.texts("#diff-a b, #diff-b b")


def test_the_newer_kernel_is_b_and_gets_the_verdict_of_the_command(page, site):
    page.open(DIFF)
    page.click("#diff > header option", "linux")
    assert sides(page) == [OLD, NEW] and page.texts("#diff-latency b") == ["+46.0%"]
    window = [word for name, time in WINDOW.items() for word in (f"--{name}", time)]
    said = site.agg.json("diff", *window, "--label", f"linux={OLD}", "--fail-above", "10%", "--vs", "--label",
                         f"linux={NEW}", status=3)
    assert page.texts("#verdict.bad") == [said["verdict_text"]] and page.texts("#diff-matched") == [said["matched"]]
    assert page.texts("#diff-worst a") == [each["host"] for each in said["worst_hosts"]] != []
    assert page.texts("#diff-a, #diff-b") == [f"{OLD}: {said['a']}", f"{NEW}: {said['b']}"]

    page.find("#threshold").clear()
    page.after(lambda: page.find("#threshold").send_keys("60\n"))
    assert len(page.texts("#verdict.good")) == 1 and page.parameters()["fail-above"] == "60"
    page.click("#diff-rows a", "Host")
    assert sorted(page.column("host")) == [f"hv{h:02}" for h in range(1, 12, 2)]


def test_too_little_data_is_not_green(page):
    """B looks much faster, but has one minute of one host."""
    page.open({**DIFF, "since": "2026-01-01T00:59:00Z", "compare": "host", "a": "hv01", "b": "hv00"})
    assert page.text("#diff-latency b").startswith("-3")
    assert "too little data" in page.text("#verdict.warn") and page.texts(".good") == []


def test_a_diff_by_time_is_split_where_the_link_says(page):
    page.open({**DIFF, "vm": "db-3", "at": "2026-01-01T00:30:00Z"})
    assert page.texts("tr.bad td:first-child") == ["EPT_MISCONFIG", "MSR_WRITE"]
    assert [round(float(change[:-1])) for change in page.column("change")] == [46, 46]
    assert "at=2026-01-01T00:30:00Z" in page.link()


@pytest.mark.parametrize("key, selection, expected", [
    ("label:linux", {"label": f"linux={OLD}"}, [OLD, NEW]), ("host", {"host": "hv02"}, ["all the others", "hv02"])])
def test_a_diff_by_key_starts_from_the_selected_value(page, key, selection, expected):
    page.open({**DIFF, "compare": key, **selection})
    assert sides(page) == expected


def test_a_key_with_one_value_has_nothing_to_compare(page):
    page.open({**DIFF, "until": "2026-01-01T00:20:00Z", "compare": "label:linux"})
    assert f"only {OLD}" in page.text("#diff .warn") and page.texts("#verdict, .failure") == []


def test_a_second_label_narrows_the_first(page):
    page.open(WINDOW)
    page.filter("label", f"linux={NEW}")
    page.filter("label", "key0=value1")
    assert sorted(page.column("host")) == ["hv01", "hv07"]
    page.filter("label", "key0=value2")
    assert sorted(page.column("host")) == ["hv05", "hv11"]
    page.click("#crumbs .drop")
    assert sorted(page.column("host")) == ["hv02", "hv05", "hv08", "hv11"]
