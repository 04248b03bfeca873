"""What the tests of live alerts share: a webhook, a real Alertmanager, and hosts that can be slowed."""
import http.server
import json
import ssl
import threading
import time
import urllib.request

from delivery import SECOND, Client, request
from harness import DIRECT, free_port, need_programs, wait_until


class Webhook:
    """Keeps what it is sent, unless `status` refuses it."""

    def __init__(self, certificate=None):
        self.events, self.headers, self.status, self.refused = [], [], 200, 0
        hook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                event, status = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), hook.status
                self.send_response(status)
                self.end_headers()
                self.wfile.write(self.path.encode())
                if status == 200:
                    hook.headers.append(self.headers)
                    hook.events.append(event)
                hook.refused += status != 200

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.server.socket = context.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def wait_for(self, status, **fields):
        def matching():
            return [event for event in self.events
                    if event["status"] == status and fields.items() <= event["alert"].items()]
        return wait_until(matching, f"a {status} alert with {fields}")[0]

    def story(self):
        return [(event["status"], event["alert"]["id"]) for event in self.events]


class Alertmanager:
    """Debian's, on loopback and with no cluster."""

    def __init__(self, spawn, folder, webhook=None, group_by="..."):
        need_programs("prometheus-alertmanager")
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        config = folder / "alertmanager.yml"
        config.write_text(json.dumps({
            "route": {"receiver": "pager", "group_by": [group_by], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "pager", "webhook_configs": [{"url": webhook.url}] if webhook else []}]}))
        spawn("prometheus-alertmanager", "--config.file", config, "--storage.path", folder / "alertmanager",
              "--web.listen-address", address, "--cluster.listen-address=").wait_for_log("Listening on")

    def ask(self, path, body=None):
        call = urllib.request.Request(f"{self.url}/api/v2/{path}", body and json.dumps(body).encode(),
                                      {"Content-Type": "application/json"})
        with DIRECT.open(call) as got:
            return json.load(got)

    def firing(self, **labels):
        """Those that are silenced too."""
        return [alert for alert in self.ask("alerts") if labels.items() <= alert["labels"].items()]

    def silence(self, **labels):
        self.ask("silences", {
            "matchers": [{"name": name, "value": value, "isRegex": False} for name, value in labels.items()],
            "startsAt": "2020-01-01T00:00:00Z", "endsAt": "2100-01-01T00:00:00Z", "createdBy": "test",
            "comment": "maintenance"})


class Hosts:
    """Sends a summary a second for each host in `mean_ns`, beginning with some history."""
    EXITS = 10000

    def __init__(self, agg, names, history_s=0, late_s=0, labels=None):
        self.labels = labels or {}
        self.mean_ns, self.done = dict.fromkeys(names, 1000), threading.Event()
        self.client = Client(agg.local_endpoint)
        self.first_s = self.next_s = int(time.time()) - history_s - late_s - 1
        self.late_s = late_s
        self.thread = threading.Thread(target=self.run)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.thread.join()
        self.client.socket.close()

    def run(self):
        while not self.done.wait(self.next_s + 1 + self.late_s - time.time()):
            self.send_next()

    def send_next(self, stopping=()):
        for host, ns in list(self.mean_ns.items()):
            labels = sorted(self.labels.get(host, {}).items())
            message = request(host, sequence=self.next_s - self.first_s + 1, start_ns=self.next_s * SECOND,
                              vm_name=[b"db"], cell_count=[self.EXITS], cell_total_ns=[self.EXITS * ns],
                              cell_min_ns=[ns], cell_max_ns=[ns], bucket_counts=[self.EXITS],
                              label_keys=[key.encode() for key, _ in labels],
                              label_values=[value.encode() for _, value in labels])
            if host in stopping:
                message.status.stopped = True
            self.client.send(message)
        self.next_s += 1

    def wait(self, seconds):
        """For showing that something does not happen."""
        target = self.next_s + seconds
        wait_until(lambda: self.next_s >= target, "more summaries")
