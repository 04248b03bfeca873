"""The HTTP server: its token, its API, its bounds and TLS."""
import base64
import contextlib
import gzip
import http.client
import os
import signal
import socket
import ssl
import stat

import pytest

from alerting import Webhook
from delivery import STORED, Client, request
from harness import wait_until
from web import ESCAPES, MARKUP, NOT_QUITE_LOOPBACK, WINDOW, Site, alerting_site, certify, fleet, fleet_site

PATHS = ["/", "/main.js", "/chart.min.js", "/metrics", "/nothing", "/healthz/", "/healthz/../metrics"] + [
    f"/api/v1/{call}" for call in ("report", "report.pb", "diff", "hosts", "alerts", "overview", "columns")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with fleet_site(tmp_path_factory.mktemp("http")) as shared:
        yield shared


def basic(text):
    return {"Authorization": "Basic " + base64.b64encode(text.encode()).decode()}


def as_options(parameters):
    return [f"--{name}={value}" if value else f"--{name}" for name, value in parameters]


def test_without_the_token_there_is_nothing_but_health(site):
    wrong = site.token[:-1] + "x"
    offers = [{}, basic(f"me:{wrong}"), basic("me:"), basic(site.token), {"Authorization": "Basic !"},
              {"Authorization": site.token}]
    offers += [{"Authorization": f"Bearer {token}"} for token in ("", wrong, site.token[:-1], site.token + "0")]
    answers = [site.get(path, headers=offer) for path in PATHS for offer in offers]
    answers.append(site.get("/metrics", {"token": site.token}, headers={}))
    assert {(answer.status, answer.body) for answer in answers} == {(401, answers[0].body)}
    assert answers[0].headers["WWW-Authenticate"].startswith("Basic")
    health = site.get("/healthz", headers={})
    assert health.body == b"ok\n"
    assert {answer.headers["Connection"] for answer in [*answers, health]} == {"close"}


def test_the_token_opens_as_bearer_or_as_password(site):
    for offer in ({"Authorization": f"bearer {site.token}"}, basic(f"me:{site.token}"), basic(f":{site.token}")):
        assert site.get("/", headers=offer).status == 200


def test_the_token_is_private_outlives_a_restart_and_can_be_changed(agg):
    first = Site(agg)
    assert stat.S_IMODE((agg.dir / "token").stat().st_mode) == 0o600
    assert first.server.stop() == 0 and first.token not in first.server.log()
    site = Site(agg)
    assert site.token == first.token
    (agg.dir / "token").write_bytes(b"\xef\xbb\xbfsaved-by-an-editor-on-windows \r\n")
    site.server.child.send_signal(signal.SIGHUP)
    wait_until(lambda: site.get("/").status == 401, "the old token to stop working")
    assert site.get("/", headers=basic(":saved-by-an-editor-on-windows")).status == 200


WEAK_TOKENS = [("\n", 0o600, "token"), ("short\n", 0o600, "16 to"), ("x" * 40, 0o644, "chmod")]


@pytest.mark.parametrize("text, mode, complaint", WEAK_TOKENS)
def test_the_old_token_stops_even_if_the_new_one_is_refused(agg, text, mode, complaint):
    site = Site(agg)
    (agg.dir / "token").write_text(text)
    (agg.dir / "token").chmod(mode)
    site.server.child.send_signal(signal.SIGHUP)
    site.server.wait_for_log("no token is valid")
    assert any(complaint in line and "no token is valid" in line for line in site.server.log().splitlines())
    assert {site.get("/", headers=basic(f":{token}")).status for token in (site.token, text.strip())} == {401}
    (agg.dir / "token").unlink()
    site.server.child.send_signal(signal.SIGHUP)
    wait_until((agg.dir / "token").exists, "a new token")
    site.token = (agg.dir / "token").read_text().strip()
    wait_until(lambda: site.get("/").status == 200, "the new token to work")


@pytest.mark.parametrize("text, mode, complaint", WEAK_TOKENS)
def test_a_weak_token_stops_the_server_from_starting(agg, text, mode, complaint):
    agg.dir.mkdir()
    (agg.dir / "token").write_text(text)
    (agg.dir / "token").chmod(mode)
    assert complaint in agg.run("serve", "--listen", agg.endpoint, "--http", "0", status=1).stderr


@pytest.mark.parametrize("call, parameters", [
    ("report", []),
    ("report", [("group-by", "vm"), ("sort", "mean_t:asc"), ("limit", "5"), ("fields", "+p50_t")]),
    ("report", [("host", "hv1"), ("host", "hv[23]"), ("time-quantum", "10m"), ("histogram", "")]),
    ("report", [("vm", MARKUP), ("no-idle", ""), ("label", "kernel=6.1.*")]),
    ("diff", [("host", "hv2"), ("vs", ""), ("host", "hv3")]),
])
@pytest.mark.parametrize("form", ["json", "csv", "table"])
def test_the_api_answers_as_the_command_prints(site, call, parameters, form):
    parameters = [*WINDOW.items(), ("format", form), *parameters]
    answer = site.get(f"/api/v1/{call}", parameters)
    assert answer.body == site.agg.run(call, *as_options(parameters), text=False).stdout
    assert answer.headers.get_content_type() == {"json": "application/json", "csv": "text/csv",
                                                 "table": "text/plain"}[form]


def test_alerts_are_listed_as_by_the_command_and_link_to_the_page(agg):
    with Webhook() as hook:
        site, alert = alerting_site(agg, "--webhook", hook.url)
        assert hook.wait_for("firing")["url"] == f"{site.url}?{alert['query']}"
    for form in ("json", "csv", "table"):
        printed = agg.run("alerts", "--config", agg.dir.parent / "agg.conf", "--format", form, text=False).stdout
        assert b"db-1" in printed and site.get("/api/v1/alerts", {"format": form}).body == printed


def test_an_aggregator_without_a_page_links_to_another(agg):
    site, alert = alerting_site(agg)
    site.server.stop()
    with Webhook() as hook:
        agg.serve("--config", agg.dir.parent / "agg.conf", "--webhook", hook.url, "--http-url", f"{site.url}kvmstat")
        assert hook.wait_for("firing")["url"] == f"{site.url}kvmstat/?{alert['query']}"


def test_names_come_back_exactly_and_never_as_a_page(site):
    parameters = {**WINDOW, "host": "hv0", "group-by": "vm"}
    assert {row["vm"] for row in site.api("report", parameters)["rows"]} == {MARKUP, ESCAPES}
    refusal = site.get("/api/v1/report", {"sort": MARKUP})
    assert refusal.headers["Content-Type"] == "application/json"
    assert refusal.headers["X-Content-Type-Options"] == "nosniff"


def test_every_column_of_an_answer_is_described(site):
    columns = site.api("columns")
    rows = {"report": site.api("report", {**WINDOW, "group-by": "vcpu,ev_name"})["rows"],
            "diff": site.api("diff", {**WINDOW, "vs": "", "host": "hv3"})["rows"],
            "hosts": site.api("hosts")["hosts"]}
    for call, answer in rows.items():
        assert set(answer[0]) <= {column["name"] for column in columns[call]}
    overview = site.api("overview")
    assert (overview["data"], overview["hosts"], overview["host_groups"]) == (WINDOW, 6, ["prod"])


@pytest.mark.parametrize("path, status, complaint", [
    ("/api/v1/report?gruop-by=host", 400, "group-by"),
    ("/api/v1/report?sort=nothing", 400, "mean_t"),
    ("/api/v1/report?since=soon", 400, "since"),
    ("/api/v1/report?since=1h&until=2h", 400, "before"),
    ("/api/v1/report?limit", 400, "limit"),
    ("/api/v1/report?host=hv1%00x", 400, "not text"),
    ("/api/v1/report?host=%ff", 400, "not text"),
    ("/api/v1/report?data-dir=elsewhere", 400, "unknown"),
    ("/api/v1/report?config=agg.conf", 400, "unknown"),
    ("/api/v1/hosts?forget=hv1", 400, "unknown"),
    ("/api/v1/overview?x=1", 400, "no parameters"),
    ("/api/v1/diff", 400, "vs"),
    ("/api/v1/enroll", 404, "report"),
    ("/../token", 404, "no such page"),
])
def test_a_wrong_request_is_told_why(site, path, status, complaint):
    answer = site.get(path)
    assert answer.status == status and complaint in answer.json()["error"]


def test_only_reading_methods_are_taken(site):
    for method in ("POST", "PUT", "DELETE"):
        assert site.get("/api/v1/hosts", method=method).status == 405
    head = site.get("/", method="HEAD")
    assert (head.status, head.body) == (200, b"")


def test_a_connection_serves_many_requests_and_large_answers_are_compressed(site):
    with contextlib.closing(site.connect()) as connection:
        for _ in range(2):
            connection.request("GET", "/chart.min.js", headers={**basic(f":{site.token}"), "Accept-Encoding": "gzip"})
            response = connection.getresponse()
            assert not response.will_close
            assert gzip.decompress(response.read()) == site.get("/chart.min.js").body


def test_an_overlong_request_is_refused_and_a_body_is_never_awaited(site):
    for text, status in ((f"GET /?{'a' * 66000} HTTP/1.1\r\n\r\n", b"414"),
                         ("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999999\r\n\r\n", b"401")):
        with socket.create_connection(("127.0.0.1", site.port), timeout=60) as client:
            client.sendall(text.encode())
            assert client.recv(12).endswith(status)


def test_results_are_bounded(agg):
    agg.load(fleet())
    site = Site(agg, "--http-max-rows", "6")
    assert len(site.api("report", {**WINDOW, "group-by": "host"})["rows"]) == 6
    answer = site.get("/api/v1/report", {**WINDOW, "group-by": "vm"})
    assert answer.status == 422 and "more than 6 rows" in answer.json()["error"]


@pytest.mark.plain
def test_an_answer_ends_at_64_mib_but_long_names_do_not_cost_a_scrape(agg):
    site, vms = Site(agg, "--metrics-per-vm"), 14_000
    one_each = dict(vm_id=b"", vm_pid=0, cell_reason=0, cell_count=3, cell_total_ns=3000, cell_min_ns=1000,
                    cell_max_ns=1000, cell_m2=0, bucket_counts=3)
    message = request(vm_name=[b"%d" % vm + b"\x1b" * 1000 for vm in range(vms)], vm_times_ns=[1] * 5 * vms,
                      cell_vm=range(vms), bucket_bits=b"\1" * vms,
                      **{field: [value] * vms for field, value in one_each.items()})
    with Client(agg.local_endpoint) as client:
        assert client.ask(message).verdict == STORED
    refusal = site.get("/api/v1/report", {"group-by": "vm"})
    assert refusal.status == 422 and "64 MiB" in refusal.json()["error"]
    assert len(site.api("report", {"group-by": "vm", "limit": 10})["rows"]) == 10
    scrape = site.get("/metrics")
    assert len(scrape.body) > 64 << 20 and scrape.body.count(b"\nkvmstat_vm_exits_total{") == vms


def attempt(site, *asked):
    """None if the server hangs up."""
    with contextlib.suppress(OSError, http.client.HTTPException):
        return site.get(*asked)


@pytest.mark.parametrize("tls, most", [(False, 256), (True, 128)])
def test_connections_are_bounded_and_come_free_again(agg, tmp_path, tls, most):
    cert, key = certify(tmp_path, "one")
    secure = ssl.create_default_context(cafile=cert)
    site = Site(agg, "--http-cert", cert, "--http-key", key, tls=secure) if tls else Site(agg)
    address = ("127.0.0.1", site.port)
    with contextlib.ExitStack() as held:
        for _ in range(most - 1):
            held.enter_context(socket.create_connection(address))
        last = held.enter_context(contextlib.closing(site.connect()))
        last.request("GET", "/", headers=basic(f":{site.token}"))
        assert last.getresponse().status == 200
        assert attempt(site, "/healthz") is None
        if tls:
            other = http.client.HTTPSConnection(*address, source_address=("127.0.0.2", 0), context=secure)
            held.enter_context(contextlib.closing(other)).request("GET", "/healthz")
            assert other.getresponse().status == 200
    wait_until(lambda: attempt(site, "/healthz"), "a free connection")


def test_queries_and_slow_clients_are_bounded_in_time(agg):
    agg.load(fleet())
    site = Site(agg, "--http-timeout", "1ns")
    # On a busy machine, this test may itself be the slow client.
    heavy = {**WINDOW, "group-by": "vm", "time-quantum": "1m"}
    answer = wait_until(lambda: attempt(site, "/api/v1/report", heavy), "an answer")
    assert answer.status == 503 and "--http-timeout" in answer.json()["error"]

    with socket.create_connection(("127.0.0.1", site.port), timeout=0.2) as client:
        def is_dropped():
            try:
                client.sendall(b"G")
                return client.recv(1) == b""
            except TimeoutError:
                return False
            except ConnectionError:
                return True
        assert wait_until(lambda: attempt(site, "/metrics"), "a scrape").status == 200
        wait_until(is_dropped, "the server to hang up on a trickle")


@pytest.mark.parametrize("address, complaint", [
    (f"{NOT_QUITE_LOOPBACK}:0", "--http-cert"),
    ("127.0.0.1:99999", "PORT"), ("http://127.0.0.1:1", "PORT"), (":", "PORT")])
def test_an_unsafe_or_wrong_address_is_refused(agg, address, complaint):
    assert complaint in agg.run("serve", "--listen", agg.endpoint, "--http", address, status=2).stderr


@pytest.mark.parametrize("options, complaint", [
    *((["--http-url", url], "such as") for url in ("localhost", "https://", "http://:1", "http://me@localhost/",
                                                   "http://localhost/?a", "http://localhost/\n")),
    (["--metrics-per-vm"], "give --http an"), (["--http-cert", "cert.pem"], "give --http an")])
def test_options_that_cannot_work_are_refused(agg, options, complaint):
    assert complaint in agg.run("serve", "--listen", agg.endpoint, *options, status=2).stderr


def test_a_port_alone_means_loopback_and_a_taken_one_is_explained(site, agg):
    assert site.url == f"http://127.0.0.1:{site.port}/"
    assert "in use" in agg.run("serve", "--listen", agg.endpoint, "--http", site.port, status=1).stderr


def test_tls_is_checked_by_the_client_and_renewed_without_a_restart(agg, tmp_path):
    agg.load(fleet())
    cert, key = certify(tmp_path, "first")
    site = Site(agg, "--http-cert", cert, "--http-key", key, tls=ssl.create_default_context(cafile=cert))
    assert site.url.startswith("https://") and site.get("/", headers={}).status == 401
    report = ["report", "--server", site.url, *as_options(WINDOW.items())]
    assert "MSR_WRITE" in agg.run(*report, "--server-ca", cert).stdout
    assert "--server-ca" in agg.run(*report, status=1).stderr

    new_cert, new_key = certify(tmp_path, "second")
    os.replace(new_cert, cert)
    site.server.child.send_signal(signal.SIGHUP)
    site.server.wait_for_log("belong together")
    assert site.get("/").status == 200
    os.replace(new_key, key)
    site.server.child.send_signal(signal.SIGHUP)
    wait_until(lambda: agg.run(*report, "--server-ca", cert, status=None).returncode == 0, "the new certificate")


def test_tls_files_that_cannot_work_are_explained(agg, tmp_path):
    cert, key = certify(tmp_path, "one")
    serve = ["serve", "--listen", agg.endpoint, "--http", "0"]
    assert "--http-key" in agg.run(*serve, "--http-cert", cert, status=1).stderr
    assert "--http-cert" in agg.run(*serve, "--http-key", key, status=2).stderr
    assert "No such file" in agg.run(*serve, "--http-cert", tmp_path / "none", status=1).stderr
    key.chmod(0o644)
    assert "chmod" in agg.run(*serve, "--http-cert", cert, "--http-key", key, status=1).stderr
