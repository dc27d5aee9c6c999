"""Chromium, with no network."""

import base64
import contextlib
import io

from PIL import Image
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By

FLAGS = (
    "--headless",
    "--no-sandbox",  # it cannot make one as root, and it opens only our own files
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,900",
)
BOXES = """return Array.from(document.querySelectorAll('.f'), box => ({
    element: box, lines: box.textContent.split('\\n'), marks: box.getAttribute('class'),
    x: +box.getAttribute('x'), y: +box.getAttribute('y'), width: +box.getAttribute('width')}))"""


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path):
        self.driver.get(path.as_uri())

    def find(self, name):
        return self.driver.find_element(By.CSS_SELECTOR, name)

    def text(self, name):
        return self.find(name).get_property("textContent")

    def boxes(self, name=""):
        """Those whose names have the text, the widest first."""
        found = (box for box in self.driver.execute_script(BOXES) if name in box["lines"][0])
        return sorted(found, key=lambda box: -box["width"])

    def click(self, element):
        self.driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        ActionChains(self.driver).move_to_element(element).click().perform()

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def errors(self):
        return self.driver.get_log("browser")

    def colours_of_legend(self, vision):
        """As the screen shows them to a reader who has that deficiency."""
        self.driver.execute_cdp_cmd("Emulation.setEmulatedVisionDeficiency", {"type": vision})
        found = {}
        for entry in self.driver.find_elements(By.CSS_SELECTOR, "#legend span"):
            at = entry.find_element(By.CSS_SELECTOR, "i").rect
            clip = {"x": at["x"] + 6, "y": at["y"] + 6, "width": 1, "height": 1, "scale": 1}
            shot = self.driver.execute_cdp_cmd("Page.captureScreenshot", {"clip": clip})
            with Image.open(io.BytesIO(base64.b64decode(shot["data"]))) as pixel:
                found[entry.get_property("textContent")] = pixel.convert("RGB").getpixel((0, 0))
        self.driver.execute_cdp_cmd("Emulation.setEmulatedVisionDeficiency", {"type": "none"})
        return found


@contextlib.contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    for flag in FLAGS:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as driver:
        yield Page(driver)
