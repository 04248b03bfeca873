"""`--server URL` prints and exits as the same command does on the store."""
import contextlib
import http.server
import os
import threading

import pytest

from harness import AGG, free_port, run
from top import Top
from web import ESCAPES, MARKUP, NOT_QUITE_LOOPBACK, alerting_site, fleet_site

HOUR = ["--since", "2026-01-01T00:00:00Z", "--until", "2026-01-01T01:00:00Z"]
# The same hour for a client five and a half hours east of the server.
ZONE = "IST-5:30"
LOCAL_HOUR = ["--since", "2026-01-01 05:30", "--until", "2026-01-01 06:30"]
BEFORE_AND_AFTER = ["--host", "hv3", "--since", "2026-01-01 05:30", "--until", "2026-01-01 06:10",
                    "--vs", "--since", "2026-01-01 06:10", "--until", "2026-01-01 06:30"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with fleet_site(tmp_path_factory.mktemp("remote")) as shared:
        yield shared


@pytest.fixture
def ask(site, tmp_path):
    """Runs a command that has no store of its own."""
    def command(name, *argv, url=site.url, status=None, **variables):
        environment = {**os.environ, "TZ": ZONE, "KVMSTAT_TOKEN": site.token, **variables}
        return run(AGG, name, "--data-dir", tmp_path / "none", "--server", url, *argv, env=environment, status=status)
    return command


@pytest.mark.parametrize("status, argv", [
    (0, ["report", *LOCAL_HOUR]),
    (0, ["report", *HOUR, "--group-by", "vm,label:kernel", "-k", "p99_t", "--limit", "4", "--ns"]),
    (0, ["report", *HOUR, "--vm", ESCAPES, "--vm", MARKUP, "--time-quantum", "20m", "--format", "json"]),
    (0, ["report", *HOUR, "--ev-name", "HLT", "--host-group", "pr*", "--histogram", "-F", "+rate,hosts"]),
    (0, ["report", *HOUR, "--group-by", "host", "--label", "kernel=*26", "--format", "csv"]),
    (0, ["report", *HOUR, "--group-by", "class", "--no-idle", "--sort", "p90_t:asc", "-F", "class,time"]),
    (0, ["report", *HOUR, "--event", "mmio"]),
    (2, ["report", "--group-by", "hots"]),
    (0, ["hosts", "-F", "host,state,data_until,labels"]),
    (0, ["diff", *BEFORE_AND_AFTER]),
    (3, ["diff", *BEFORE_AND_AFTER, "--fail-above", "20%", "--format", "csv"]),
    (4, ["diff", *HOUR, "--fail-above", "20%", "--format", "json", "--vs", "--host", "none"]),
    (2, ["diff", *HOUR, "--vs"]),
])
def test_a_server_answers_as_its_store_does(site, ask, status, argv):
    local = site.agg.run(*argv, env={**os.environ, "TZ": ZONE}, status=status)
    remote = ask(*argv, status=status)
    assert (remote.stdout, remote.stderr) == (local.stdout, local.stderr)
    assert local.stdout or status == 2


def test_alerts_are_told_in_the_zone_of_the_client(agg):
    site, _ = alerting_site(agg)
    local, remote = (agg.run("alerts", *source, env={**os.environ, "TZ": ZONE}).stdout
                     for source in ([], ["--server", site.url]))
    assert remote.replace(f" --server {site.url}", "") == local and "db-1" in local and "IST" in local


def test_the_token_comes_from_a_file_before_the_environment_and_the_data_folder(site, ask, tmp_path):
    assert "hv5" in site.agg.run("hosts", "--server", f"localhost:{site.port}").stdout
    wrong = "not-the-token-at-all"
    refusal = ask("hosts", KVMSTAT_TOKEN=wrong, status=1).stderr
    assert "refused the token in $KVMSTAT_TOKEN" in refusal and wrong not in refusal
    ask("hosts", "--token-file", site.agg.dir / "token", KVMSTAT_TOKEN=wrong, status=0)
    assert "--token-file" in ask("hosts", KVMSTAT_TOKEN="", status=1).stderr
    assert "no token" in ask("hosts", KVMSTAT_TOKEN=f"{site.token}\r\nX: y", status=1).stderr


def test_the_token_is_not_given_away(site, ask):
    elsewhere = f"{NOT_QUITE_LOOPBACK}:{site.port}"
    assert "unencrypted" in ask("hosts", url=f"http://{elsewhere}", status=2).stderr
    assert "--token-file" in site.agg.run("hosts", "--server", f"https://{elsewhere}", status=2).stderr
    assert "cannot ask" in ask("hosts", url=f"http://[::1]:{free_port()}", status=1).stderr
    assert site.token not in ask("hosts", url=f"http://me:{site.token}@127.0.0.1:{site.port}", status=2).stderr
    ask("hosts", http_proxy=f"http://127.0.0.1:{free_port()}", no_proxy="", NO_PROXY="", status=0)


def test_top_refreshes_through_a_server(site):
    with contextlib.closing(Top("--data-dir", site.agg.dir, "--server", site.url, *HOUR, "--group-by", "vm")) as top:
        top.wait_for_table()
        assert b"Mean trend" in top.drawn and top.drawn.index(b"db-3") < top.drawn.index(b"web-1")
        assert b"db-3" in top.refresh() and b"db-3" in top.refresh()


def test_what_writes_is_refused(site, ask):
    assert "--server" in ask("hosts", "--forget", "hv1", status=2).stderr
    assert "hv1" in site.agg.run("hosts").stdout


def test_no_server_and_another_kind_of_server_are_explained(ask):
    class Login(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<h1>Log in</h1>")

    assert "serve --http" in ask("report", url=f"http://127.0.0.1:{free_port()}", status=1).stderr
    with http.server.HTTPServer(("127.0.0.1", 0), Login) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        done = ask("hosts", url=f"http://127.0.0.1:{other.server_port}", status=1)
    assert done.stdout == "" and "no answer of kvmstat's" in done.stderr
