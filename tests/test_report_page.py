"""The report, in real Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from recordings import foldlog, recording, saved

from foldlog import Compactor

FLAGS = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
HOSTILE = (
    "</script><script>window.ran=1</script><!--<script><img src=x onerror='window.ran=1'>"
    "</pre></title>$script ${style} <!--data--> &amp; \u2028 你好"
)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("FOLDLOG_REQUIRE_BROWSER") else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[f"--{flag}" for flag in FLAGS.split()])


@pytest.fixture
def page(browser, tmp_path):
    """Any error in the page, or request by it, fails the test."""
    page, faults, path = browser.new_page(), [], tmp_path / "report.html"
    page.set_default_timeout(20_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def show(page, tmp_path):
    path = tmp_path / "report.html"

    def show(*requests, name="talk"):
        files = [saved(tmp_path / f"{name}{index}.json", request) for index, request in enumerate(requests)]
        assert foldlog("replay", *files, "--window", 4000, "--html", path).code == 0
        page.goto(path.as_uri())
        return page

    return show


def test_hostile_text_stays_text(show):
    request = recording(30, model=HOSTILE, filler=HOSTILE + "\ud83d" + " word" * 100)
    for message in request["messages"]:
        if message["role"] == "user":
            message["content"] += HOSTILE
    page = show(request, name="<img src=x>")
    page.locator("#shadowed summary").nth(2).click()
    expect(page.locator("#shadowed pre")).to_contain_text(HOSTILE)
    for place in ("#saw", "#overview"):
        expect(page.locator(place)).to_contain_text(HOSTILE)
    page.get_by_role("searchbox").fill("${style} <!--DATA-->")
    expect(page.locator("#saw mark").first).to_have_text("${style} <!--data-->")
    page.get_by_role("radio", name="basic").check()
    expect(page.locator("#lost")).to_contain_text(HOSTILE)
    expect(page.get_by_role("heading", level=1)).to_have_text("<img src=x>0.json")
    assert page.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]


def test_the_keyboard_reaches_everything(show):
    page = show(recording(60))
    press, focused = page.keyboard.press, page.locator(":focus")
    press("Tab")
    expect(focused).to_have_accessible_name("default, window 4,000")
    press("ArrowUp")
    expect(page.locator("#missed")).to_contain_text("module_0.py")
    press("ArrowDown")
    expect(page.locator("#missed")).to_have_text("None.")

    press("Tab")
    expect(focused).to_have_role("slider")
    for key, request in (("End", 61), ("ArrowLeft", 60), ("Home", 1), ("ArrowLeft", 1), ("PageUp", 8)):
        press(key)
        expect(focused).to_have_attribute("aria-valuetext", re.compile(f"^Request {request} of 61"))
    press("ArrowUp")
    expect(page.locator("#rewrite option:checked")).to_contain_text("2 of")
    expect(page.locator("#shadowed summary").first).to_contain_text("checkpoint")

    press("Tab")
    press("Enter")
    expect(focused).to_have_accessible_name("Previous compaction")
    expect(focused).to_be_disabled()
    for _ in range(6):
        press("Tab")
    press("Enter")
    expect(page.locator("#shadowed details[open] pre")).to_have_text("Request 0: please keep the tests green.")


def test_a_click_on_a_mark_shows_that_checkpoint_beside_what_it_shadowed(show):
    page = show(recording(60))
    box = page.get_by_role("slider").bounding_box()
    page.mouse.click(box["x"] + box["width"] - 8, box["y"] + 8)
    expect(page.get_by_role("button", name="Next compaction")).to_be_disabled()
    last = re.search(r"#1 to (#\d+)", page.locator("#story").inner_text())[1]
    expect(page.locator("#saw")).to_contain_text(last)
    expect(page.locator("#shadowed .number").last).to_have_text(last)
    expect(page.locator("#shadowed .good").first).to_have_text("quoted")
    saw, shadowed = (page.locator(side).bounding_box() for side in ("#saw", "#shadowed"))
    assert saw["y"] == shadowed["y"]
    assert saw["x"] + saw["width"] <= shadowed["x"]


def test_a_loss_leads_to_the_compaction_that_caused_it(show):
    page = show(recording(60))
    page.get_by_role("radio", name="basic").check()
    page.get_by_role("button", name="Next compaction").click()
    page.locator("#missed button").click()
    expect(page.locator("#rewrite option:checked")).to_contain_text("1 of")
    expect(page.locator("#saw-note")).to_have_text("does not hold that text")
    expect(page.locator("#shadowed .number")).to_have_text(["#3", "#4"])


def test_a_shortened_message_stands_beside_its_original_and_files_can_be_switched(show):
    huge = [
        {"role": "user", "content": "word " * 9000 + "MIDDLE" + " word" * 9000},
        {"role": "assistant", "content": "ok"},
    ]
    page = show(huge, recording(1))
    expect(page.locator("#saw pre")).to_contain_text("left out")
    expect(page.locator("#saw")).not_to_contain_text("MIDDLE")
    page.locator("#shadowed summary").click()
    expect(page.locator("#shadowed pre")).to_contain_text("MIDDLE")
    page.get_by_label("Conversation").select_option("talk1.json")
    expect(page.locator("#story")).to_have_text("Nothing was compacted.")
    expect(page.locator("#sides")).to_be_hidden()


CONTRASTS = """() => {
  const luminance = (color) => color.match(/[\\d.]+/g).slice(0, 3)
    .map((v) => ((v / 255 + 0.055) / 1.055) ** 2.4).reduce((sum, v, i) => sum + v * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (e) => getComputedStyle(e).backgroundColor.startsWith("rgba") ? behind(e.parentElement)
    : luminance(getComputedStyle(e).backgroundColor);
  const ratios = [...document.querySelectorAll("h1, h2, p, th, td, li, pre, pre b, summary span, .losses button")]
    .map((e) => luminance(getComputedStyle(e).color) / behind(e)).map((ratio) => Math.max(ratio, 1 / ratio));
  return [behind(document.body), Math.min(...ratios)];
}"""


def test_it_is_readable_in_light_and_dark_and_on_a_narrow_screen(show):
    page = show(recording(40, model="m" * 200, filler="x1" * 200))
    page.get_by_role("radio", name="basic").check()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        background, least_contrast = page.evaluate(CONTRASTS)
        assert (background > 0.5) == (scheme == "light")
        assert least_contrast >= 4.5
    page.set_viewport_size({"width": 320, "height": 640})
    expect(page.locator("svg")).to_have_attribute("width", re.compile(r"^2\d\d$"))
    page.locator("#shadowed summary").nth(2).click()
    overflows = "all => all.map((element) => element.scrollWidth > element.clientWidth)"
    assert page.locator("html, .sideways, .pane").evaluate_all(overflows) == [False] * 4


def test_twenty_thousand_stored_messages_make_a_small_document(page, tmp_path):
    with Compactor(8000, store=tmp_path / "store.db") as compactor:
        compactor.fit(recording(9100, filler=""))
    assert foldlog("report", "--store", tmp_path / "store.db", "-o", tmp_path / "report.html").code == 0
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#overview")).to_contain_text("20,021 messages")
    assert page.locator("*").count() < 3000
    assert len(page.locator("svg").inner_html()) < 200_000
    page.locator("#shadowed > button").click()
    expect(page.locator("#shadowed details")).to_have_count(400)
    expect(page.locator(":focus .number")).to_have_text("#201")
    page.get_by_role("searchbox").fill("see module_7000.py")
    expect(page.locator("#shadowed details")).to_have_count(1)
