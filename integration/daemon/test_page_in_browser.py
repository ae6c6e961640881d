"""The status page in the system's Chromium."""

import shutil
import signal
import site
import subprocess

import pytest

from harness.binary import PATIENCE_SECONDS
from harness.judges import interpreter

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def playwright():
    """It has an environment of its own, so that the judges need not install it."""
    find = [interpreter("browser"), "-c", "import site; print(site.getsitepackages()[0])"]
    site.addsitedir(subprocess.check_output(find, text=True).strip())
    from playwright import sync_api

    sync_api.expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    return sync_api


@pytest.fixture
def expect(playwright):
    return playwright.expect


@pytest.fixture(scope="module")
def browser(playwright):
    chromium = shutil.which("chromium")
    assert chromium, "run `make system-tools` first"
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def section(page, name):
    return page.locator("details", has=page.get_by_role("heading", name=name, exact=True))


def test_page_follows_a_backlog_and_the_daemon_s_end(keeper, db, functions, page, expect):
    table = db.create({"text": ["a"] * 10}, {})
    table.append({"text": ["b"] * 10})
    functions.configure(table)
    functions.use_one_core()
    functions.allow(10)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", errors.append)
    with keeper.run("--listen", "0") as daemon:
        url = f"http://127.0.0.1:{daemon.port}/"
        page.goto(url)
        expect(page.get_by_role("progressbar")).to_have_attribute("value", "10")
        expect(page.locator("summary")).to_contain_text("left")
        functions.allow(None)
        expect(page.locator("header")).to_contain_text("1 current")
        expect(page.get_by_role("progressbar")).to_have_count(0)
        assert (set(requests), errors) == ({url}, [])

        daemon.stop(signal.SIGTERM)
        expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_problems_come_first_and_an_opened_table_stays_open(keeper, db, page, expect):
    tables = [db.create({"x": [1]}, {"c": "10 / x"}, f"t{i}") for i in range(6)]
    with keeper.run(db, "--listen", "0") as daemon:
        page.goto(f"http://127.0.0.1:{daemon.port}/")
        expect(page.locator("header")).to_contain_text("6 current")
        expect(page.locator("details[open]")).to_have_count(0)
        section(page, "t2").locator("summary").press("Enter")

        tables[4].append({"x": [0]})
        expect(page).to_have_title("(1) lancekeeper")
        expect(page.locator("details[open] h2")).to_have_text(["t4", "t2"])
        expect(section(page, "t4").get_by_role("listitem")).to_contain_text("row address")
        expect(section(page, "t2").locator("summary")).to_be_focused()


def test_markup_stays_text_and_fits_a_phone_in_both_schemes(keeper, db, page, expect):
    markup = "<img src=x onerror=document.title=1>" + "w" * 80
    db.create({"x": [markup]}, {"c": "cast(x as int)"}).index("x")
    page.set_viewport_size({"width": 360, "height": 700})
    with keeper.run(db, "--listen", "0") as daemon:
        page.goto(f"http://127.0.0.1:{daemon.port}/")
        expect(page.get_by_role("listitem")).to_contain_text("<img src=x")
        expect(page.locator("img")).to_have_count(0)
        assert page.locator("html").evaluate("html => html.scrollWidth <= html.clientWidth")
        for scheme, colour in {"light": "rgb(245, 246, 248)", "dark": "rgb(16, 19, 24)"}.items():
            page.emulate_media(color_scheme=scheme)
            expect(page.locator("body")).to_have_css("background-color", colour)
