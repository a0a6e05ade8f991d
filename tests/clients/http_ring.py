"""Rings whose nodes also serve HTTP."""

import http.client
import json

from prometheus_client.parser import text_string_to_metric_families
from ring import HOST, PORTS, RingTest, eventually, is_listening

HOSTILE = """<img src=x onerror="document.title='pwned'">\\"&amp;</td>"""


def fetch(port, path, method="GET", body=None, headers=None, host=HOST):
    connection = http.client.HTTPConnection(host, port, timeout=60)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


class Scrape:
    def __init__(self, node):
        families = text_string_to_metric_families(fetch(node.http, "/metrics").text)
        self.samples = [sample for family in families for sample in family.samples]

    def matching(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels."""
        found = self.matching(name, **labels)
        assert found, f"no {name} with {labels}"
        return sum(sample.value for sample in found)


class HttpRingTest(RingTest):
    def join(self, *flags):
        port = next(PORTS)
        node = super().join("--http-listen", f"{HOST}:{port}", *flags)
        node.http = port
        eventually(lambda: is_listening(port))
        return node

    def api(self, path, **options):
        response = fetch(self.nodes[0].http, f"/api/{path}", **options)
        self.assertEqual(response.status, 200, response.text)
        return json.loads(response.text)

    def fill(self, count):
        replies = self.connect().pipeline([["SET", f"key{i}", i] for i in range(count)])
        self.assertEqual(set(replies), {"OK"})
