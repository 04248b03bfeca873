"""A browser, and the web page in it."""
import contextlib
import os
import shutil
import urllib.parse

from harness import need_programs, wait_until

LANES = "#heat .names a"
CRUMBS = "#crumbs a:not(.drop)"


@contextlib.contextmanager
def chromium(profile):
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    need_programs("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                 "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1400,1000",
                 f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    try:
        yield driver
    finally:
        driver.quit()


class Page:
    """The web page in a browser. Each action returns once the page is drawn again, slow panels included."""

    def __init__(self, driver, site=None):
        self.driver = driver
        if site:
            self.use(site)

    def use(self, site):
        self.url = site.url.replace("://", f"://anyone:{site.token}@")

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def drawings(self):
        return self.driver.execute_script("return performance.getEntriesByName('complete').length")

    def visit(self, url):
        self.driver.get(url)
        wait_until(self.drawings, "the page")

    def open(self, parameters=()):
        self.visit(f"{self.url}?{urllib.parse.urlencode(parameters, doseq=True)}")

    def reload(self):
        self.driver.refresh()
        wait_until(self.drawings, "the page")

    def after(self, action):
        before = self.drawings()
        action()
        wait_until(lambda: self.drawings() > before, "the page to be drawn again")

    def skip(self, seconds):
        """Puts the browser's clock forward. The page notices within a second, or when it is shown again."""
        self.run("const now = window.Date.now; window.Date.now = () => now() + arguments[0] * 1000;"
                 "document.dispatchEvent(new Event('visibilitychange'))", seconds)

    def refresh(self, seconds=16):
        self.after(lambda: self.skip(seconds))

    def filter(self, kind, text):
        self.find(f".where option[value='{kind}']").click()
        self.after(lambda: self.find("#filter").send_keys(text + "\n"))

    def link(self):
        """What "Copy link" gives."""
        return self.find("#copy").get_attribute("value")

    def is_in_sight(self, selector):
        """Whether the first match lies between the left and the right edge of the screen."""
        return self.run("const { left, right } = document.querySelector(arguments[0]).getBoundingClientRect();"
                        "return left >= 0 && right <= document.documentElement.clientWidth", selector)

    @contextlib.contextmanager
    def on_a_phone(self):
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                    {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": False})
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    @contextlib.contextmanager
    def in_zone(self, zone):
        self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})
        try:
            yield
        finally:
            self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})

    def chart(self, card):
        """Maps the name of each line to its values, without the gaps."""
        return self.run("const { data } = Chart.getChart(document.querySelector(`#${arguments[0]} canvas`));"
                        "return Object.fromEntries(data.datasets.map((line) =>"
                        "[line.label, line.data.map(({ y }) => y).filter((y) => y >= 0)]))", card)

    def find(self, selector, text=None):
        found = self.driver.find_elements("css selector", selector)
        return next(each for each in found if text in (None, each.get_attribute("textContent")))

    def click(self, selector, text=None):
        self.after(self.find(selector, text).click)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        return " ".join(self.texts(selector))

    def column(self, name, card=":not(#slow)"):
        return self.texts(f'section{card} td[data-column="{name}"]')

    def parameters(self):
        return dict(urllib.parse.parse_qsl(self.driver.execute_script("return location.search.slice(1)")))
