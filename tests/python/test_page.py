"""The HTML page, opened from its file in a real browser. Any error or request fails the test."""

import contextlib
import re
import shutil
import sys

import covered_kernels
import jax
import jax.numpy as jnp
import ordered_kernels
import pytest
import sample_kernels
import timeline_kernels as kernels
from jax.experimental import pallas as pl
from playwright.sync_api import expect, sync_playwright
from sample_kernels import TILE
from timed_kernels import on_sparse_cores
from timeline_kernels import STEPS, line_of

import pallas_sim

expect.set_options(timeout=30_000)

NEXT_FRAME = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
# The middle of each of the widest stretches of a colour on the canvas, from the left.
FIND_COLOR = """(name) => {
  const canvas = document.querySelector("canvas");
  const hex = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const wanted = parseInt(hex.slice(1), 16);
  const has = (i) => (data[4 * i] << 16 | data[4 * i + 1] << 8 | data[4 * i + 2]) === wanted;
  for (let y = 0; y < canvas.height; y++) {
    const found = [];
    for (let x = 0, from = 0; x <= canvas.width; x++) {
      if (x < canvas.width && has(y * canvas.width + x)) continue;
      if (x - from > 8) found.push({ x: (from + x) / 2, y: y + 4, width: x - from });
      from = x + 1;
    }
    if (found.length > 0) return found;
  }
  return [];
}"""


@pytest.fixture(scope="module")
def tab():
    """One for all tests: a new one costs Chromium more than a test does."""
    path = shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "these tests need Chromium: sudo apt-get install chromium"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)


def write_page(path, program, **options):
    with pallas_sim.simulate(html=path, **options):
        with contextlib.suppress(jax.errors.JaxRuntimeError):
            program()
    return path


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    return write_page(tmp_path_factory.mktemp("page") / "stepped.html", kernels.stepped)


@pytest.fixture
def open_page(tab):
    problems, opened = [], []
    listeners = {
        "console": lambda message: message.type == "error" and problems.append(message),
        "pageerror": lambda error: problems.append(error),
        "request": lambda request: request.url not in opened and problems.append(request),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.emulate_media(color_scheme="light")

    def open_file(path):
        opened.append(path.as_uri())
        tab.goto(path.as_uri())
        tab.evaluate(NEXT_FRAME)
        return tab

    yield open_file
    tab.goto("about:blank")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert problems == []


@pytest.fixture
def page_of(open_page, tmp_path):
    return lambda *args, **options: open_page(write_page(tmp_path / "t.html", *args, **options))


def stretches(page, color):
    page.evaluate(NEXT_FRAME)
    return page.evaluate(FIND_COLOR, color)


def click(page, stretch):
    page.locator("canvas").click(position={"x": stretch["x"], "y": stretch["y"]})


def marked_line(page):
    return page.locator("#source tr[aria-current]")


def test_the_summary_and_the_source_say_where_the_cycles_go(open_page, stepped):
    page = open_page(stepped)
    expect(page.locator("#summary h2")).to_contain_text("bound by waiting for copies")
    page.get_by_role("button", name=f"waiting at timeline_kernels.py:{line_of('wait')}").click()
    expect(marked_line(page)).to_contain_text("copy.wait()")
    stalled = marked_line(page).locator("td").nth(1).inner_text()
    assert int(stalled.replace(",", "")) > 1000


def test_the_source_gives_each_lines_registers_relayouts_and_spills(page_of):
    page = page_of(kernels.registers)

    def figures(text):
        cells = page.locator("#source tr", has_text=text).locator("td").all_inner_texts()
        return [int(cell.replace(",", "") or 0) for cell in cells[2:5]]

    assert figures("x_ref[...] * 2") == [2 * 256 + 1, 0, pytest.approx(256, abs=64)]
    registers, relayouts, _ = figures("shifted_ref[1:, :]")
    assert registers > relayouts > 0


def test_the_source_marks_the_lines_and_arms_that_never_ran(page_of):
    page = page_of(covered_kernels.untaken_branch)
    expect(page.locator("#source .never-ran")).to_contain_text(["zeros_like", "flags[1]", "+= 2"])
    gaps = ["never true", "never ran", "never ran", "never ran"]
    expect(page.locator("#source .gap")).to_have_text(gaps)
    expect(page.locator("#source tr", has_text="never true")).to_contain_text("flags[0] > 0")


def test_a_click_on_a_wait_shows_what_ended_it(open_page, stepped):
    page = open_page(stepped)
    click(page, stretches(page, "wait")[0])
    expect(page.locator("#details h2")).to_have_text("wait for sem")
    start = f"timeline_kernels.py:{line_of('start')}"
    expect(page.locator("#headline")).to_contain_text(f"ended by the DMA started at {start}")
    page.get_by_role("button", name=f"copy x_hbm to rows at {start}").click()
    expect(page.locator("#details")).to_contain_text("256 KiB")
    expect(page.locator("#details")).to_contain_text("source slice[0, 0:256, 0:256]")
    expect(marked_line(page)).to_contain_text("copy.start()")


def test_the_buttons_the_wheel_and_a_drag_zoom_and_pan(open_page, stepped):
    def wait_near(x):
        return min(stretches(page, "wait"), key=lambda stretch: abs(stretch["x"] - x))

    page = open_page(stepped)
    second = stretches(page, "wait")[1]
    page.locator("canvas").hover(position={"x": second["x"], "y": second["y"]})
    page.keyboard.down("Control")
    page.mouse.wheel(0, -60)
    page.keyboard.up("Control")
    page.evaluate(NEXT_FRAME)
    zoomed = wait_near(second["x"])
    assert zoomed["width"] > 1.2 * second["width"]
    assert zoomed["x"] == pytest.approx(second["x"], abs=2)

    box = page.locator("canvas").bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + second["x"] - 30, box["y"] + second["y"])
    page.mouse.up()
    assert wait_near(second["x"])["x"] == pytest.approx(second["x"] - 30, abs=3)

    page.get_by_role("button", name="Show all").click()
    assert stretches(page, "wait")[1] == second
    whole = page.locator("#range").inner_text()
    page.get_by_role("button", name="Zoom in").click()
    expect(page.locator("#range")).not_to_have_text(whole)
    page.get_by_role("button", name="Zoom out").click()
    expect(page.locator("#range")).to_have_text(whole)


def test_the_keyboard_alone_searches_selects_and_follows_an_arrow(open_page, stepped):
    page = open_page(stepped)
    page.keyboard.press("/")
    page.keyboard.type("wait for sem")
    expect(page.locator("#matches")).to_contain_text(f"{STEPS} matches")
    assert len(stretches(page, "match")) == STEPS
    moments = []
    for _ in range(STEPS + 1):
        page.keyboard.press("Enter")
        moments.append(re.search(r"cycle [\d,]+", page.locator("#details").inner_text())[0])
    assert len(set(moments)) == STEPS
    assert moments[0] == moments[-1]

    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    expect(page.locator("#details h2")).to_have_text("copy x_hbm to rows")
    page.keyboard.press("Enter")
    expect(page.locator("#details h2")).to_have_text("wait for sem")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#details h2")).to_have_text("stepped")

    page.fill("#search", "step (1)")
    expect(page.locator("#matches")).to_contain_text("1 match;")


def test_the_colours_follow_the_system_and_the_button(open_page, stepped):
    page = open_page(stepped)
    light = stretches(page, "wait")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert len(stretches(page, "wait")) == len(light) >= STEPS
    page.get_by_role("button", name="Light or dark").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_a_finding_leads_to_its_moment_and_to_both_sites(page_of):
    def program():
        kernels.stepped()
        sample_kernels.race(TILE)

    page = page_of(program)
    whole = page.locator("#range").inner_text()
    page.get_by_role("button", name="Show it in the timeline").click()
    expect(page.locator("#details h2")).to_contain_text("error[race]")
    expect(page.locator("#range")).not_to_have_text(whole)
    expect(marked_line(page)).to_contain_text("# racy read")
    page.locator("#findings tr", has_text="async_copy").get_by_role("button").last.click()
    expect(page.locator("#details h2")).to_have_text("copy x_hbm to buffer")


def test_a_deadlock_shows_who_waits_for_whom(page_of):
    page = page_of(lambda: kernels.ring(stuck=True), devices=4)
    graph = page.get_by_role("img", name="Who waits for whom")
    expect(graph.locator(".blocked")).to_have_count(4)
    expect(graph.locator(".edge")).to_have_count(4)
    click(page, stretches(page, "deadlock")[0])
    expect(marked_line(page)).to_contain_text("# for ever")


def test_a_ring_shows_its_links_and_which_device_ended_a_wait(page_of):
    page = page_of(kernels.ring, devices=4)
    expect(page.locator("#links polygon")).to_have_count(6)
    expect(page.locator("#links circle")).to_have_count(4)
    page.fill("#search", "wait for arrived")
    page.press("#search", "Enter")
    text = page.locator("#details").inner_text()
    waiter, sender = map(int, re.findall(r"on\s+device (\d)", text)[:2])
    assert sender == (waiter - 1) % 4


def test_names_paths_and_source_stay_text(page_of, tmp_path):
    markup = "</script><!--<img src=x onerror=alert(1)>/* DATA */"
    path = tmp_path / "<b>\x1b.py"
    source = f"def kernel(x, out):\n  with scope:\n    out[...] = x[...] * 2  # {markup}\x07\n"
    path.write_text(source)
    module = {"scope": jax.named_scope(markup)}
    exec(compile(source, path, "exec"), module)
    page = page_of(lambda: pl.pallas_call(module["kernel"], sample_kernels.like(TILE))(TILE))
    expect(page.locator("#source")).to_contain_text(f"# {markup}\\x07")
    expect(page.locator("#source")).to_contain_text("<b>\\x1b.py")
    page.fill("#search", "onerror")
    page.press("#search", "Enter")
    expect(page.locator("#details h2")).to_contain_text("<img src=x")
    expect(page.locator("img, b")).to_have_count(0)


def test_a_page_past_its_size_says_what_it_left_out_and_still_zooms_to_one_event(page_of):
    page = page_of(lambda: kernels.signals(500_000))
    expect(page.locator("#notices")).to_contain_text(
        re.compile(r"holds 2,000,000 events.* leaves out [\d,]+ later events")
    )
    page.fill("#search", "signal sem")
    page.press("#search", "Enter")
    expect(page.locator("#details")).to_contain_text("take from sem")
    expect(page.locator("#range")).to_contain_text(re.compile(r"^[\d.]+ [nµ]s"))


def test_zoomed_out_small_copies_show_their_latency_and_not_a_flow_of_data(page_of):
    page = page_of(lambda: kernels.one_by_one(5000))
    assert stretches(page, "wait")[0]["width"] > 800
    assert stretches(page, "latency")[0]["width"] > 800
    assert stretches(page, "copy") == []


def test_the_page_works_in_a_notebooks_frame(open_page, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    with pallas_sim.simulate() as run:
        sample_kernels.add_one(TILE)
    path = tmp_path / "notebook.html"
    path.write_text('<meta charset="utf-8">' + run._repr_html_())
    frame = open_page(path).frame_locator("iframe")
    expect(frame.locator("#summary h2")).to_contain_text("add_one")
    expect(frame.locator("#range")).to_contain_text("in view")


def test_an_empty_timeline_says_why(page_of):
    page = page_of(kernels.stepped, trace_kernel="other*")
    expect(page.locator("#notices")).to_contain_text("keeps only kernels named other*")
    expect(page.locator("#summary h2")).to_contain_text("stepped")
    expect(page_of(lambda: None).locator("#notices")).to_have_text("No kernel ran.")


def test_a_witness_has_a_timeline_of_its_own_in_which_the_copy_is_late(page_of):
    page = page_of(lambda: ordered_kernels.store_after_a_delay(4000), witness=True)
    expect(page.locator(".finding")).to_contain_text("256 of 1,024 elements of `o_hbm` change")
    page.get_by_text("Show that schedule").click()
    expect(page.frame_locator("iframe.witness").locator("canvas")).to_be_visible()
    plain, witness = ([part["width"] for part in stretches(f, "copy")] for f in page.frames)
    assert plain == []
    assert max(witness) > 400


def test_the_page_gives_the_programs_total_and_folds_subcores_that_do_the_same(page_of):
    def program():
        rows, x = jnp.zeros((1024, 128)), jnp.ones((256, 256))
        jax.jit(lambda rows, x: (on_sparse_cores(rows), x @ x))(rows, x)

    page = page_of(program)
    expect(page.locator("#program h2")).to_contain_text("The whole program")
    expect(page.locator("#program")).to_contain_text("saved by running side by side")
    assert stretches(page, "xla")
    page.select_option("#level", index=0)
    folded = page.locator("#sheet").bounding_box()["height"]
    page.uncheck("#fold")
    assert page.locator("#sheet").bounding_box()["height"] == folded + 31 * 20
