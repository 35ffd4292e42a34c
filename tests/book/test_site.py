"""The built site: its files, its second build, and what a browser shows."""

import functools
import itertools
import json
import math
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
import torch
from bs4 import BeautifulSoup
from building import BIN, TABLE_1, build, clone
from commands import PROJECT
from PIL import Image

import tta
from tta import report
from tta.launch.notebooks import find_notebooks
from tta.losses import energy, entropy, tcc
from tta.report.exhibits import exhibits
from tta.runs import HELD_OUT, Lab
from tta.runs.store import Store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    result = build(folder := clone(tmp_path_factory.mktemp("clone")))
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture(scope="module")
def site(checkout):
    return checkout / "_build" / "html"


@pytest.fixture(scope="module")
def pages(site):
    paths = [*site.glob("generated/*.html"), *site.glob("guide/*.html"), site / "references.html"]
    assert len(paths) > 25
    return {path: BeautifulSoup(path.read_text(), "html.parser") for path in sorted(paths)}


def test_the_site_holds_no_local_path(checkout, site):
    files = [path for path in site.rglob("*") if path.suffix in (".html", ".ipynb")]
    for local in (checkout, PROJECT, sys.prefix):
        assert not [path for path in files if str(local) in path.read_text()]


def test_every_link_within_the_site_arrives(pages):
    for path, page in pages.items():
        for link in (urlsplit(a["href"]) for a in page.select("a[href]")):
            if not link.scheme:
                target = (path.parent / unquote(link.path)).resolve() if link.path else path
                assert target.exists(), (path.name, link)
                if link.fragment and target in pages:
                    assert pages[target].find(id=unquote(link.fragment)), (path.name, link)


def test_claims_csv_has_one_primary_for_each_claim_and_leads_to_its_rows(site, pages):
    parts = pd.read_csv(site / "claims.csv")
    assert parts[parts.primary].claim.tolist() == list(range(1, 30))
    assert parts.unit.notna().all() and parts[parts.verdict == "not tested"].reason.notna().all()
    measured = parts[parts.low < parts.high]
    assert not measured.duplicated(["ours", "low", "high"]).any()
    smaller = parts[parts.verdict == "held with a smaller margin"]
    assert len(smaller) and ((smaller.low > 0) & (smaller.high < smaller.published)).all()
    assert (parts[parts.verdict == "reversed"].high < 0).all()
    for part in parts.itertuples():
        page, anchor = part.page.split("#")
        assert pages[site / page].find(id=anchor).select("b")[-1].text == part.verdict


def test_figures_have_alt_text_and_notebooks_a_download(pages):
    images = [image for page in pages.values() for image in page.select("article img")]
    assert len(images) > 10 and all(len(image.get("alt", "").split()) > 4 for image in images)
    for path, page in pages.items():
        if (PROJECT / "notebooks" / f"{path.stem}.py").exists():
            assert page.select(f'a[href$="{path.stem}.ipynb"]'), path.name


@pytest.mark.parametrize("module", [tta, tta.losses, tta.score_matching, tta.runs, tta.report])
def test_the_api_page_has_every_public_function_and_class(site, pages, module):
    page = pages[site / "guide" / "api.html"]
    names = [name for name in module.__all__ if callable(getattr(module, name))]
    assert [name for name in names if not page.find(id=f"{module.__name__}.{name}")] == []


def test_the_api_page_has_no_stray_text(site, pages):
    """Napoleon takes what precedes a colon for a type, and Pydantic has docstrings of its own."""
    text = pages[site / "guide" / "api.html"].article.text
    assert re.findall(r"Type:|Return type|BaseModel|pydantic|<function", text) == []


def test_every_table_has_a_title(pages):
    tables = [(path.name, t) for path, page in pages.items() for t in page.select(".tta-table")]
    assert len(tables) > 50
    assert [name for name, table in tables if not table.select(".tta-title")] == []


def test_every_table_and_figure_offers_its_files(pages):
    for path, page in pages.items():
        for kind, formats in {"table": ["CSV", "LaTeX"], "figure": ["PNG", "PDF"]}.items():
            for shown in page.select(f".tta-{kind}"):
                assert [a.text for a in shown.select(".tta-files a")] == formats, path.name


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_of_every_table_compiles(site, tmp_path):
    tables = [path.read_text("utf-8") for path in site.glob("generated/files/*.tex")]
    head = r"\documentclass{article}\usepackage{booktabs,multirow}\begin{document}"
    body = "\\clearpage\n".join(tables)
    (tmp_path / "paper.tex").write_text(f"{head}\n{body}\n\\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
    assert len(tables) > 40 and result.returncode == 0, result.stdout[-2000:]


def test_a_page_opens_with_its_primary_verdicts(site, pages):
    parts = pd.read_csv(site / "claims.csv")
    for part in parts[parts.primary].itertuples():
        page, anchor = part.page.split("#")
        link = pages[site / page].select_one(f'.tta-answer a[href="#{anchor}"]')
        assert link.text == part.part and link.find_next("b").text == part.verdict


def test_the_index_has_aeas_tables_and_figures_in_order(site, pages):
    index = pages[site / "generated" / "by_number.html"]
    tables = index.select("#aea-s-tables td:first-child")
    assert [int(cell.text.split(":")[0]) for cell in tables] == list(range(1, 20))
    cards = index.select("#aea-s-figures .sd-card:has(img) .sd-card-title")
    assert [card.text.split(":")[0].strip() for card in cards] == [
        f"Figure {number}" for number in range(1, 13)
    ]


def test_a_downloaded_notebook_runs_on_the_sites_wheel_and_gives_its_table(site, pages, tmp_path):
    page = pages[site / "generated" / f"{TABLE_1}.html"]
    wheel, notebook = (
        site / "generated" / page.select_one(f'article a[href$="{ending}"]')["href"]
        for ending in (".whl", ".ipynb")
    )
    assert f"pip install {wheel.name}" in page.text
    install = ["pip", "install", "--quiet", "--no-deps", "--target", tmp_path / "installed", wheel]
    subprocess.run([sys.executable, "-m", *install], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    environment["XDG_CACHE_HOME"] = str(tmp_path / "empty")
    command = [BIN / "papermill", notebook, "again.ipynb"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    first = next(exhibits(json.loads((tmp_path / "again.ipynb").read_bytes()), TABLE_1))
    for name, content in first.files.items():
        assert (site / "generated" / "files" / name).read_bytes() == content


def test_no_downloaded_notebook_has_the_books_markup(site):
    notebooks = list(site.glob("_sources/generated/*.ipynb"))
    assert len(notebooks) == len(find_notebooks())
    for path in notebooks:
        assert not re.search(r"{(cite|eq|include)}", path.read_text("utf-8")), path.name


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address(site):
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=site)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(params=["1280-light", "1280-dark", "390-light", "390-dark"])
def tab(request, browser, address):
    """A tab that may ask nothing of any other server."""
    width, scheme = request.param.split("-")
    viewport, outside = {"width": int(width), "height": 900}, []
    tab = browser.new_page(base_url=address, viewport=viewport, color_scheme=scheme)
    tab.route(
        lambda url: not url.startswith(address),
        lambda route: (outside.append(route.request.url), route.abort()),
    )
    yield tab
    tab.close()
    assert not outside


def test_maths_renders_and_no_page_is_wider_than_the_window(tab, site, pages):
    for path, page in pages.items():
        tab.goto(path.relative_to(site).as_posix())
        if formulas := len(page.select("article .math")):
            tab.evaluate("MathJax.startup.promise")
            assert tab.locator("article .math mjx-container").count() == formulas, path.name
            assert not tab.locator("mjx-merror").count(), path.name
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth"), path.name


def test_a_clipped_equation_has_a_shadow_on_the_part_that_scrolls(browser, address):
    with browser.new_page(base_url=address, viewport={"width": 390, "height": 900}) as tab:
        tab.goto("generated/chapter_problem.html")
        tab.evaluate("MathJax.startup.promise")
        backgrounds = tab.locator("div.math, div.math > *").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth + 9)"
            ".map(e => getComputedStyle(e).backgroundImage)"
        )
    assert backgrounds and all("gradient" in background for background in backgrounds)


@pytest.mark.parametrize("page", ["benchmarks", "methods", "records"])
def test_no_name_in_a_table_is_broken_on_a_wide_screen(browser, address, page):
    with browser.new_page(base_url=address, viewport={"width": 1280, "height": 900}) as tab:
        tab.goto(f"guide/{page}.html")
        heights = tab.locator("td code .pre").evaluate_all(
            "all => all.map(e => e.getBoundingClientRect().height)"
        )
    assert max(heights) < 1.5 * min(heights)


def test_a_wide_table_shows_its_mean_column(tab):
    tab.goto(f"generated/{TABLE_1}.html")
    box = tab.locator(".tta-table th", has_text="Mean").first.bounding_box()
    assert box["x"] + box["width"] <= tab.viewport_size["width"]


def test_a_tables_short_form_needs_no_scrolling(tab):
    tab.goto(f"generated/{TABLE_1}.html")
    widths = tab.eval_on_selector_all(
        ".tta-short", "all => all.map(e => e.scrollWidth - e.clientWidth)"
    )
    assert widths and max(widths) == 0


def test_the_menu_and_the_search_lead_to_a_page(tab):
    tab.goto("generated/front_page.html")
    if tab.viewport_size["width"] < 1000:
        tab.locator(".primary-toggle:visible").first.click()
    tab.locator(".bd-sidebar-primary a:visible", has_text="The claims").click()
    tab.wait_for_url("**/claims.html")
    tab.goto("search.html?q=Hessian")
    tab.locator("#search-results a[href*=chapter_notes]").first.wait_for()


@pytest.mark.parametrize(
    ("query", "page"),
    [
        ("AEA Table 12", "aea_table_12"),
        ("AEA Table 1", TABLE_1),
        ("retta table 1", "retta_table_01"),
        ("AEA’s Table 1", TABLE_1),
        ("Table 10 of AEA", "aea_table_10"),
    ],
)
def test_a_search_for_a_table_finds_it_first(browser, address, query, page):
    with browser.new_page(base_url=address) as tab:
        tab.goto(f"search.html?q={query}")
        assert page in tab.locator("#search-results li a").first.get_attribute("href")
        assert "s" not in tab.evaluate("localStorage.sphinx_highlight_terms ?? ''").split()


def test_row_labels_stay_in_view_and_the_console_stays_empty(tab):
    errors = []
    tab.on("pageerror", lambda error: errors.append(error.message))
    tab.on("console", lambda message: message.type == "error" and errors.append(message.text))
    tab.goto(f"generated/{TABLE_1}.html")
    cells = tab.locator(".tta-cells").first
    cells.evaluate("cells => cells.scrollLeft = cells.scrollWidth")
    label, kind = (cells.locator("tbody th").nth(k).bounding_box() for k in range(2))
    assert label["x"] >= cells.bounding_box()["x"] - 1
    assert kind["x"] >= label["x"] + label["width"] - 1  # "ours"
    assert not errors


def driven(browser, site, page, width):
    """A page's figure, opened as a file; and a function that reads its numbers."""
    tab = browser.new_page(viewport={"width": width, "height": 900})
    tab.goto((site / "generated" / f"{page}.html").as_uri())

    def read():
        shown = tab.locator("[data-shows]").evaluate_all(
            "all => all.map(e => [e.dataset.shows, e.textContent])"
        )
        return {name: float(text.replace("−", "-")) for name, text in shown}

    return tab.locator(".tta-driven"), read


@pytest.mark.parametrize("width", [1280, 390])
def test_the_driven_logits_have_the_librarys_values(browser, site, width):
    figure, read = driven(browser, site, "chapter_energy", width)
    for *logits, shift in [(3, 1, 0, 0), (-2, 4.5, 4, 3), (-5, 0, 10, -5)]:
        for k, value in enumerate([*logits, shift - 0.1 if shift > 0 else shift]):
            figure.locator("input").nth(k).fill(f"{value:g}")
        if shift > 0:
            figure.locator("input").last.press("ArrowRight")
        z = (torch.tensor([logits], dtype=torch.float64) + shift).requires_grad_()
        expected = {"entropy": entropy(z).item(), "energy": energy(z).item()}
        expected |= {f"p {k}": p for k, p in enumerate(z.softmax(1)[0].tolist())}
        for loss in (entropy, energy, tcc):
            pulls = -torch.autograd.grad(loss(z), z)[0][0]
            expected |= {f"{loss.__name__} {k}": pull for k, pull in enumerate(pulls.tolist())}
        assert read() == pytest.approx(expected, abs=0.0051)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_driven_gradients_have_the_librarys_weight(browser, site, width):
    figure, read = driven(browser, site, "chapter_retta", width)
    lengths, angles = figure.locator("input").all()
    for place, degrees in itertools.product(range(10), (0, 45, 90, 135, 180)):
        lengths.fill(str(place))
        angles.fill(str(degrees))
        length, angle = float(lengths.get_attribute("aria-valuetext")), math.radians(degrees)
        first = torch.tensor([1.0, 0.0], dtype=torch.float64)
        second = length * first.new_tensor([math.cos(angle), math.sin(angle)])
        weight = tta.score_matching.ssm_weight(first, second)
        x, y = (first + weight * second).tolist()
        expected = {"weight": weight, "share": weight * length, "x": x, "y": y}
        assert read() == pytest.approx(expected, abs=0.0051)
        assert read()["weight"] == pytest.approx(weight, abs=0.000051)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_driven_rates_have_the_records_accuracies(browser, site, width):
    figure, read = driven(browser, site, "aea_step_length", width)
    lab = Lab(compute=False)
    held_out = lab.benchmark("cifar100_c", "baseline").replace(corruptions=HELD_OUT)
    figure.locator("select").select_option("ResNet-26, CIFAR-100")
    figure.locator("input").press("ArrowRight")
    rows = lab.records({"TENT": held_out.runs("tent", lr=0.003), "AEA": held_out.runs("aea")})
    for label, records in rows.items():
        assert read()[label] == pytest.approx(report.amount(records).mean, abs=0.051)


def test_the_readmes_picture_is_the_books(site):
    paths = PROJECT / "book/_static/what_helps.png", site / "generated/files/what_helps_1.png"
    kept, built = (np.asarray(Image.open(path).convert("L"), float) for path in paths)
    assert abs(kept - built).mean() < 0.1, f"Copy {paths[1].name} to {paths[0]}."


def test_a_result_page_says_whose_setting_it_has_and_how_to_rerun_it(site, pages):
    for path, page in pages.items():
        if re.match("(aea|retta)_table", path.name) and find_notebooks([path.stem])[0].runs({}):
            steps = page.select("article .admonition ol")[-1].text
            order = ["pip install", "tta data", "Ours took", "GB of memory", "--fresh"]
            assert page.select(".tta-whose") and re.search(".*".join(order), steps, re.S), path.name
    first = pages[site / "generated" / f"{TABLE_1}.html"]
    assert "tta data resnet20_cifar10_aea" in first.text
    assert "authors' weights: CIFAR-10, with AEA's ResNet-20" in first.text


def test_a_changed_record_redoes_its_pages_and_the_claims_and_no_more(checkout):
    def executed():
        result = build(checkout)
        assert result.returncode == 0, result.stderr
        return re.findall(r"executing (\w+)", result.stdout)

    claims = checkout / "_build" / "html" / "generated" / "claims.html"
    before = claims.read_text()
    assert executed() == []
    run = next(run for run in find_notebooks([TABLE_1])[0].runs({}) if run.method.name == "tea")
    record = json.loads((path := Store(checkout / "results").path(run)).read_text())
    record["batches"]["correct"][0] = 0
    path.write_text(json.dumps(record))
    assert executed() == [TABLE_1] and claims.read_text() != before


def test_an_address_gives_links_to_the_code_in_place_of_the_wheel(checkout, site, monkeypatch):
    monkeypatch.setenv("REPOSITORY", address := "https://github.com/owner/name")
    result = build(checkout)
    assert result.returncode == 0, result.stderr
    page = BeautifulSoup((site / "generated" / f"{TABLE_1}.html").read_text(), "html.parser")
    links = [a["href"] for a in page.select("a[href]")]
    assert {address, f"{address}/blob/HEAD/notebooks/{TABLE_1}.py"} <= set(links)
    assert any(link.startswith(f"{address}/issues/new") for link in links)
    assert f"pip install git+{address}" in page.text and ".whl" not in page.text
