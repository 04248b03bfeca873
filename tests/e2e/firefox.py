"""Debian's Firefox, with as much of a WebDriver as `Page` needs. It speaks Marionette, for want of geckodriver."""
import contextlib
import json
import socket

from harness import free_port, need_programs, wait_until

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
# It looks up no name, and fetches nothing of its own.
PREFERENCES = {
    "network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5, "app.update.enabled": False,
    "app.update.disabledForTesting": True, "app.normandy.enabled": False, "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False,
    "toolkit.telemetry.enabled": False, "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False, "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False, "browser.region.update.enabled": False,
    "dom.push.connection.enabled": False, "media.gmp-manager.updateEnabled": False, "browser.startup.page": 0,
}


class Element:
    def __init__(self, driver, reference):
        self.driver, self.reference = driver, reference

    def click(self):
        self.driver.send("ElementClick", id=self.reference[ELEMENT])

    def get_attribute(self, name):
        return self.driver.execute_script("return arguments[0][arguments[1]]", self.reference, name)


class Marionette:
    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self.receive()
        self.send("NewSession")
        self.send("SetWindowRect", width=1400, height=1000)

    def receive(self):
        length = b""
        while (digit := self.stream.read(1)).isdigit():
            length += digit
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def get(self, url):
        self.send("Navigate", url=url)

    def execute_script(self, script, *arguments):
        return self.send("ExecuteScript", script=script, args=arguments)["value"]

    def find_elements(self, using, selector):
        return [Element(self, found) for found in self.send("FindElements", using=using, value=selector)]


@contextlib.contextmanager
def firefox(spawn, profile):
    need_programs("firefox-esr")
    port = free_port()
    profile.mkdir()
    (profile / "user.js").write_text("".join(f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
                                             for name, value in {**PREFERENCES, "marionette.port": port}.items()))
    spawn("env", f"HOME={profile}", "firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile)

    def connect():
        with contextlib.suppress(ConnectionRefusedError):
            return socket.create_connection(("127.0.0.1", port), 120)

    with wait_until(connect, "Firefox", 180) as connection:
        yield Marionette(connection)
