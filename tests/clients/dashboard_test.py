"""The dashboard, in headless Chromium."""

import json
import math
import os
import shutil

from http_ring import HOSTILE, HttpRingTest
from ring import HOST, eventually
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys


def open_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync no-proxy-server window-size=1440,1200"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Dashboard(HttpRingTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = open_browser()
        cls.addClassCleanup(cls.browser.quit)

    def visit(self):
        self.browser.get(f"http://{HOST}:{self.nodes[0].http}/")
        self.addCleanup(self.leave)

    def leave(self):
        self.browser.get("about:blank")
        # Requests fail when nodes are down. Anything else is a script's error, or against the policy.
        self.assertEqual([entry for entry in self.browser.get_log("browser") if entry["source"] != "network"], [])

    def each(self, selector, expression="e.textContent"):
        return self.browser.execute_script(f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector)

    def expect(self, selector, wanted, expression="e.textContent"):
        try:
            eventually(lambda: self.each(selector, expression) == wanted)
        except AssertionError:
            self.assertEqual(self.each(selector, expression), wanted)

    def type(self, field, text):
        element = self.browser.find_element(By.ID, field)
        element.send_keys(Keys.CONTROL, "a")
        element.send_keys(text)

    def marks(self):
        return self.each('#troubles path:not([d=""])', "e.classList[0]")

    def test_it_draws_the_ring_of_the_paper(self):
        self.join("--tokens", "8", "--route-cache", "0")
        self.chord("init", "--bits", "6")
        for tokens in ("1,14,38", "21,48", "32,51", "42,56"):
            self.join("--tokens", tokens, "--route-cache", "0")
        self.wait()
        self.fill(200)
        self.visit()

        self.expect("#health", ["Healthy"])
        self.expect("#nodes .node", [node.address for node in self.nodes])
        self.expect("#nodes td:nth-child(4)", [f"{100 * ids / 64:.1f}%" for ids in (7, 21, 13, 14, 9)])
        self.expect("#nodes td:nth-child(5)", [str(node["keys"]) for node in self.status()["nodes"]])
        self.expect("#fingers td:nth-child(1), #fingers td:nth-child(3)", ["1–3", "14", "4", "21", "5", "32", "6", "42"])
        self.expect("#overlay .finger", ["path"] * 4, "e.tagName")

        colours = self.each("#nodes .node", "getComputedStyle(e, '::before').backgroundColor")
        self.assertEqual(len(set(colours)), 5)
        box = self.each("#ring", "e.getBoundingClientRect().toJSON()")[0]

        def on_screen(id_):
            angle, radius = 2 * math.pi * id_ / 64, 0.423 * box["width"]
            middle = box["width"] / 2
            return round(box["x"] + middle + radius * math.sin(angle)), round(box["y"] + middle - radius * math.cos(angle))

        for id_, node in [(5, 0), (11, 1), (18, 2), (27, 3), (54, 4), (60, 1)]:
            script = "return getComputedStyle(document.elementFromPoint(...arguments)).stroke"
            self.assertEqual(self.browser.execute_script(script, *on_screen(id_)), colours[node], id_)

        def lookup(key):
            return json.loads(self.chord("lookup", key, "--route", "fingers", "--json"))

        key = next(key for key in map(str, range(1000)) if lookup(key)["id"] in ("52", "53", "54", "55", "56"))
        self.type("key", key)
        self.expect("#hops .id", ["8", "42", "51", "56"])
        self.expect("#hops .verdict .node", lookup(key)["replicas"])
        self.expect("#overlay .stop", ["0", "1", "2", "✓"])

        click = webdriver.ActionChains(self.browser)
        click.w3c_actions.pointer_action.move_to_location(*on_screen(40)).click()
        click.perform()
        self.expect("#fingers td:nth-child(3)", ["48", "51", "1", "14"])
        self.expect("#hops li", [])
        self.type("token", "50\n")
        self.expect("#token", ["51"], "e.value")
        self.expect("#nodes .chosen .node", [self.nodes[3].address])

    def test_keys_and_zones_stay_text(self):
        self.form_ring(1, "--zone", HOSTILE)
        self.visit()
        self.expect("#nodes .zone", [HOSTILE])
        key = f"{HOSTILE} é\u202e%00?a=b#"
        self.type("key", key)
        self.expect("#hub strong", [key])
        self.expect("#hops .id", [json.loads(self.chord("lookup", key, "--json"))["owner"]["token"]])

        redis = self.connect()

        def heat():
            redis.pipeline([["GET", key], ["GET", b"<b>\xff"]] * 2000)
            return sorted(self.each("#hot-keys bdi")) == [key, "in base64: PGI+/w=="]

        eventually(heat)
        self.assertEqual(self.each("main img, main b"), [])
        self.assertEqual(self.browser.title, "Healthy · ChordKV")
        self.assertEqual(self.each("html", "e.scrollWidth <= e.clientWidth"), [True])
        origins = self.browser.execute_script("return performance.getEntriesByType('resource').map(e => new URL(e.name).host)")
        self.assertEqual(set(origins), {f"{HOST}:{self.nodes[0].http}"})

    def test_it_follows_a_ring_through_its_life(self):
        self.join("--vnodes", "16")
        self.visit()
        eventually(lambda: "chord init" in self.each("#outage")[0])
        self.chord("init")
        for _ in range(2):
            self.join("--vnodes", "16")
        self.wait()
        self.fill(500)
        self.expect("#nodes .pill", ["up"] * 3)

        self.chord("handover", "pause")
        joiner = self.join("--vnodes", "16")
        self.expect("#health", ["Rebalancing"])
        eventually(lambda: joiner.address in self.each("#handover:not([hidden]) .flow + .node"))
        self.assertEqual(self.marks(), ["moving"])
        self.chord("handover", "resume")
        self.expect("#health", ["Healthy"])
        self.assertEqual((self.marks(), self.each("#handover", "e.hidden")), ([], [True]))

        joiner.stop()
        self.expect("#nodes .pill", ["down", "up", "up", "up"])
        self.expect("#health", ["Short of replicas"])
        self.assertIn("short", self.marks())
        self.assertEqual(len(self.each("#bands .owner.absent")), 1)
        self.assertTrue(any(f"{joiner.address} is down" in problem for problem in self.each("#problems li")))

        self.nodes[2].stop()
        self.expect("#health", ["Some keys unavailable"])
        self.assertIn("leaderless", self.marks())

        self.nodes[0].stop()
        self.expect("main", ["stale"], "e.className")
        for node in (self.nodes[0], *self.nodes[2:]):
            node.start()
        self.expect("#health", ["Healthy"])
        self.assertEqual(self.each("#outage", "e.hidden"), [True])
