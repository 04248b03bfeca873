"""The page behind proxies."""
import http.server
import re
import threading

import pytest

from browser import CRUMBS, LANES
from harness import ROOT, free_port, need_programs, wait_until
from web import WINDOW, certify, fleet_site

pytestmark = pytest.mark.plain
QUERY = f"since={WINDOW['since']}&until={WINDOW['until']}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with fleet_site(tmp_path_factory.mktemp("proxied")) as shared:
        yield shared


class Proxy(http.server.BaseHTTPRequestHandler):
    """Puts a slash in the place of /kvmstat, as nginx does, unless its server has a `refusal` to give."""

    def do_GET(self):
        answer = self.server.site.get("/" + self.path.removeprefix("/kvmstat") if "kvmstat" in self.path else "/none")
        status, headers, body = self.server.refusal or (answer.status, answer.headers, answer.body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy(site):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.site, server.refusal, server.url = site, None, f"http://127.0.0.1:{server.server_port}/kvmstat"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_path_without_its_last_slash_gets_one(tab, proxy):
    tab.visit(f"{proxy.url}?{QUERY}")
    assert tab.driver.current_url == f"{proxy.url}/?{QUERY}" and tab.texts(LANES)[0] == "hv3"
    assert tab.link().startswith(f"{proxy.url}/?")
    # The browser complains of the files that it looked for before it had the slash.
    tab.driver.get_log("browser")


def test_a_sign_in_page_or_a_bad_gateway_is_named_and_leaves_the_data(tab, proxy):
    tab.visit(f"{proxy.url}/?{QUERY}")
    html = {"Content-Type": "text/html"}
    for proxy.refusal, words in (((200, html, b"<h1>Sign in</h1>"), "sign in again"),
                                 ((502, html, b"<h1>Bad Gateway</h1>"), "A proxy gave status 502"),
                                 ((302, {"Location": "/sign-in"}, b""), "sign in again")):
        tab.refresh(301)
        assert words in tab.text("#stale") and tab.texts(LANES)[0] == "hv3"


@pytest.mark.long
def test_the_manuals_nginx_serves_the_page_over_tls(tab, site, spawn, tmp_path):
    need_programs("nginx")
    port, (cert, key) = free_port(), certify(tmp_path, "ops")
    server, = re.findall(r"(?ms)^```nginx\n(.*?)^```", (ROOT / "docs" / "web.md").read_text())
    for manuals, ours in (("listen 443", f"listen 127.0.0.1:{port}"), ("127.0.0.1:9463", f"127.0.0.1:{site.port}"),
                          ("/etc/ssl/ops.crt", cert), ("/etc/ssl/private/ops.key", key)):
        assert manuals in server
        server = server.replace(manuals, str(ours))
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders}\n{server}}}")
    spawn("nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr")
    wait_until((tmp_path / "nginx.pid").exists, "nginx")

    tab.driver.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})
    try:
        # This stands for typing the token. One in the address would be lost in nginx's redirect to the slash.
        tab.visit(f"https://anyone:{site.token}@127.0.0.1:{port}/kvmstat/")
        tab.visit(f"https://127.0.0.1:{port}/kvmstat?{QUERY}")
        for _ in range(3):
            tab.click(LANES)
    finally:
        tab.driver.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": False})
    assert tab.texts(CRUMBS) == ["Fleet", "hv3", "db-3", "EPT_MISCONFIG"] and tab.texts(".failure") == []
    assert tab.link().startswith(f"https://127.0.0.1:{port}/kvmstat/?") and site.token not in tab.link()
