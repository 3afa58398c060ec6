"""Runs a script in the page of a trace, in headless Chromium."""

import html
import json
import os
import re
import shutil

from support.programs import cli, execute, require_tool

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
DRIVER = """<script>
const seen = [];
const text = (id) => document.getElementById(id).innerText.replace(/\\s+/g, " ");
const all = (selector) => [...document.querySelectorAll(selector)];
const press = (key, shiftKey) => dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey }));
const click = (element) => element.dispatchEvent(new MouseEvent("click", { bubbles: true }));
addEventListener("error", (event) => seen.push(event.message));
try {
%s
} catch (error) { seen.push(error.stack); }
document.body.replaceChildren(JSON.stringify(seen));
</script>"""


def browse(folder, trace, script, address="", size="1280,720"):
    """Returns what the script pushed to `seen`."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    require_tool(browser, "Chromium")
    page = folder / "page.html"
    assert cli("view", trace, "-o", page).status == 0
    page.write_text(page.read_text().replace("</body>", DRIVER % script + "</body>"))
    flags = [*FLAGS.split(), f"--window-size={size}", f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = execute([browser, *flags, page.as_uri() + address]).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*\])", dom)[1]))
