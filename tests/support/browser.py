"""Debian's Chromium, headless and in a network namespace that has no network."""

import html
import json
import re

from . import provision
from .process import run


def prefetch():
    provision.apt("chromium", "fonts-dejavu-core")


def _chromium(page, *options):
    prefetch()
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--hide-scrollbars"]
    profile = f"--user-data-dir={page.parent}/chromium"
    return run(["unshare", "--net", "chromium", *flags, profile, *options, page.as_uri()])


def screenshot(page, image, width=1200, height=1000):
    _chromium(page, f"--window-size={width},{height}", f"--screenshot={image}")


def evaluate(page, body):
    """Runs the body of a JavaScript function once the page has been built, and returns its value.

    `all(selector)` gives an array of elements, and `texts(selector)` their text.
    """
    watcher = "<script>const errors = []; onerror = (text) => errors.push(text);</script>"
    probe = f"""<script>
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((found) => found.textContent);
        const value = (() => {{ {body} }})();
        document.body.innerHTML = "<output></output>";
        document.querySelector("output").textContent = JSON.stringify({{ errors, value }});
    </script>"""
    copy = page.with_name("probed.html")
    copy.write_text(page.read_text().replace("<body>", f"<body>{watcher}", 1) + probe)
    dom = _chromium(copy, "--window-size=1200,1000", "--dump-dom").stdout
    result = json.loads(html.unescape(re.search("<output>(.*?)</output>", dom, re.DOTALL)[1]))
    assert not result["errors"]
    return result["value"]
