"""Opens the report and the dashboard in headless Chromium, in light and dark and at phone width.

Usage: python3 -m tests.e2e.html_pages QUOTUM [FOLDER-FOR-SCREENSHOTS]
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Literal

from playwright.sync_api import Page, sync_playwright

QUOTUM = sys.argv[1]
SCREENSHOTS = Path(sys.argv[2]) if len(sys.argv) > 2 else None
HOSTILE = "<img src=x onerror=alert(1)></b>&amp;"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
LOOKS: list[tuple[Literal["light", "dark"], int]] = [
    ("light", 1200),
    ("dark", 1200),
    ("light", 375),
]
FLEET = """
apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPUInventory
metadata: {name: lab, annotations: {quotum.dev/virtual-nodes: "true"}}
spec:
  rackGroups:
    - {id: h100, count: 2, profileRef: {name: builtin-h100}}
    - {id: l40s, count: 1, profileRef: {name: builtin-l40s}}
---
apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPURuntimePolicy
metadata: {name: one-bad-gpu}
spec:
  targetRef: {group: mokka.nvidia.com, kind: SGPUInventory, name: lab,
    rackGroups: [l40s], rackIndexes: [0], nodeIndexes: [3], gpuIndexes: [0]}
  runtime: {deviceState: Failed}
"""
JOB = """---
apiVersion: batch/v1
kind: Job
metadata:
  {name: NAME, namespace: research, labels: {kueue.x-k8s.io/queue-name: gpus},
   annotations: {quotum.dev/runs-for: 2h}}
spec:
  parallelism: 5
  template: {spec: {restartPolicy: Never,
    containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 8}}}]}}
"""
# The contrast of the text against the card behind it, as WCAG defines it, at its lowest.
CONTRAST = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(it => it / 255)
    .map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4)
    .reduce((sum, it, at) => sum + it * [0.2126, 0.7152, 0.0722][at], 0.05);
  const card = light(getComputedStyle(document.querySelector('section')).backgroundColor);
  const texts = [...document.querySelectorAll('section :is(h2, td, th, p, li, em, a)')]
    .map(it => light(getComputedStyle(it).color));
  return Math.min(...texts.map(it => Math.max(it / card, card / it)));
}"""


def look_at(page: Page, address: str, name: str, sections: list[str]) -> None:
    requests: list[str] = []
    page.on("request", lambda it: requests.append(it.url))
    for scheme, width in LOOKS:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(address)
        assert [it.get_attribute("id") for it in page.locator("section").all()] == sections
        assert page.evaluate("document.documentElement.scrollWidth") <= width, "it scrolls sideways"
        assert page.evaluate(CONTRAST) >= 4.5, f"the text is faint in {scheme}"
        if SCREENSHOTS:
            page.screenshot(path=SCREENSHOTS / f"{name}-{scheme}-{width}.png", full_page=True)
    assert all(it.rstrip("/") == address for it in requests), requests


def check_report(page: Page, demo: Path) -> None:
    report, change = demo.parent / "report.html", demo.parent / "change.yaml"
    change.write_text(
        (demo / "teams.yaml").read_text().replace("nominalQuota: 32", "nominalQuota: 28")
    )
    simulate = [
        QUOTUM,
        "simulate",
        str(demo),
        "--report",
        str(report),
        "--trace",
        str(demo / "jobs.csv"),
    ]
    subprocess.run([*simulate, "--change", str(change)], check=True, stdout=subprocess.DEVNULL)
    look_at(
        page,
        report.as_uri(),
        "report",
        ["use", "plan", "waits", "tree", "racks", "waiting", "rightsizing"],
    )
    assert page.locator("#use .main polygon").count() == 3
    assert page.locator("#racks .nodes i").count() == 96
    assert page.locator("#racks .nodes .out").count() == 1

    hostile = demo.parent / "hostile.csv"
    hostile.write_text(f"name,queue,submit,duration,gpus\n{HOSTILE},evals,0,1,999\n")
    subprocess.run([*simulate, "--trace", str(hostile)], check=True, stdout=subprocess.DEVNULL)
    page.goto(report.as_uri())
    assert HOSTILE in page.locator("#waits").inner_text()
    assert page.locator("img").count() == 0


def check_dashboard(page: Page, demo: Path) -> None:
    (demo / "jobs.yaml").write_text(JOB.replace("NAME", "first") + JOB.replace("NAME", "second"))
    with subprocess.Popen(
        [QUOTUM, "dashboard", str(demo), "--port=0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout
            address = server.stdout.readline().strip()
            look_at(page, address, "dashboard", ["tree", "racks", "waiting"])
            page.get_by_role("link", name="research/second").click()
            assert "Starts   in 2h00m" in page.locator("body").inner_text()
            assert page.request.get(address, headers={"host": "example.com"}).status == 403
        finally:
            server.terminate()


with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    starter = Path(folder, "demo")
    subprocess.run([QUOTUM, "init", str(starter)], check=True, stdout=subprocess.DEVNULL)
    (starter / "fleet.yaml").write_text(FLEET)
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
    check_report(browser.new_page(), starter)
    check_dashboard(browser.new_page(), starter)
    print("The report and the dashboard are readable, and users' text stays text")
