"""Opens a report in headless Chromium, and tells what the browser made of it."""

import base64
import json
import os
import select
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars --remote-debugging-pipe"
)
_INSPECT = """({
  text: document.body.innerText,
  scripts: document.scripts.length,
  overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  charts: Object.fromEntries([...document.querySelectorAll("figure")].map(figure => {
    const svg = figure.querySelector("svg"), box = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")];
    const outside = text => {
      const own = text.getBoundingClientRect();
      return own.left < box.left - 1 || own.right > box.right + 1 || own.top < box.top - 1;
    };
    const crowded = text => texts.some(other => {
      const [one, two] = [text, other].map(label => label.getBoundingClientRect());
      // A line's box has about two pixels of white above and below its letters.
      const isLevel = one.top + 2 < two.bottom && two.top + 2 < one.bottom;
      return other !== text && isLevel && one.left < two.right && two.left < one.right;
    });
    return [figure.dataset.chart, {
      width: box.width,
      height: box.height,
      marks: [...svg.querySelectorAll("[clip-path]")].filter(mark => mark.getBoundingClientRect().width > 0).length,
      text: texts.map(text => text.textContent),
      cut_off: texts.filter(outside).map(text => text.textContent),
      crowded: texts.filter(crowded).map(text => text.textContent),
    }];
  })),
})"""


@dataclass
class Page:
    text: str
    scripts: int
    # Pixels by which the page is wider than the window.
    overflow: int
    charts: dict
    console: list
    requests: list


class Browser:
    """Speaks the DevTools protocol over a pipe, so that no port is opened."""

    def __init__(self):
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        flags = [*FLAGS.split(), f"--user-data-dir={self._profile.name}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", *flags, "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self._numbers, self._unread, self._events, self._session = count(1), b"", [], {}

    def __enter__(self):
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Log", "Runtime", "Network"):
            self._call(f"{domain}.enable")
        self._call("Emulation.setDeviceMetricsOverride", width=1000, height=800, deviceScaleFactor=1, mobile=False)
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._profile.cleanup()

    def _receive(self):
        while b"\0" not in self._unread:
            ready, _, _ = select.select([self._process.stdout], [], [], 90)
            if not (chunk := ready and self._process.stdout.read(2**20)):
                raise RuntimeError("Chromium does not answer")
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        self._events.append(json.loads(message))
        return self._events[-1]

    def _call(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != number:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def _seen(self, *methods):
        return [event["params"] for event in self._events if event.get("method") in methods]

    def open(self, path):
        self._events.clear()
        address = Path(path).resolve().as_uri()
        self._call("Page.navigate", url=address)
        while not self._seen("Page.loadEventFired"):
            self._receive()
        found = self._call("Runtime.evaluate", expression=_INSPECT, returnByValue=True)["result"]["value"]
        urls = [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]
        return Page(
            **found,
            console=self._seen("Log.entryAdded", "Runtime.consoleAPICalled", "Runtime.exceptionThrown"),
            requests=[url for url in urls if url != address and not url.startswith("data:")],
        )

    def pdf(self):
        return base64.b64decode(self._call("Page.printToPDF")["data"])

    def screenshot(self, width, height):
        self._call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)
        return base64.b64decode(self._call("Page.captureScreenshot")["data"])
