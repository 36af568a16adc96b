"""The report's interactive behavior, in the Chromium that is on the PATH."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from ssc_keras.explain import row_data
from tests.helpers.relabeled_estimator import RelabeledEstimator

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

MARKUP = "</script><!--<b id=bold>&amp;</b><img src=x.png>{{ 7 * 7 }}%{x}$a$"
TOPICS = ["refund", "password", "invoice", "delivery"]
CARDS_PER_PAGE = 24


def hover_point(page, index):
    """Hover over a point and return the tooltip's text, which may be of an overlapping point."""
    page.locator("#map").scroll_into_view_if_needed()
    box = page.locator("#map .point").nth(index).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator("#tooltip")).to_be_visible()
    return page.locator("#tooltip").inner_text()


def count_highlighted_points(page):
    script = "points => points.filter(point => point.style.fillOpacity > 0.5).length"
    return page.locator("#map .point").evaluate_all(script)


def search_page(page, query):
    page.fill("#search", query)
    page.keyboard.press("Enter")


def download_rows(page):
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    return pd.read_csv(download.value.path())


def test_report_is_interactive_and_escapes_markup(open_report, fitted_estimator, training_points):
    labels = fitted_estimator.labels_
    names = [f"{topic} {MARKUP}" for topic in TOPICS]
    model = RelabeledEstimator(fitted_estimator, [70, 3, 10**9, 23], names)
    texts = [f"{TOPICS[label]} #{row}; {MARKUP}" for row, label in enumerate(labels)]
    # The surrogate is how Python decodes a byte of a file name that is not UTF-8.
    ids = [f"{MARKUP}\udce9{row}" for row in range(400)]
    page = open_report(model, training_points, texts, ids=ids, title=MARKUP, notes=[MARKUP])
    assert page.title() == page.locator("#summary li").last.inner_text() == MARKUP
    assert page.locator("h1").inner_text() == fitted_estimator.summary().splitlines()[0]
    expect(page.locator(".card")).to_have_count(4)

    # Hovering shows a row, and clicking selects its cluster.
    tooltip = hover_point(page, 17)
    row = int(re.search(r"#(\d+);", tooltip)[1])
    assert texts[row] in tooltip
    assert f"{MARKUP}\\udce9{row}" in tooltip
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#panel h3")).to_have_text(f"{names[labels[row]]} ({model.labels_[row]})")
    assert count_highlighted_points(page) == np.sum(labels == labels[row])

    # A search filters the panel, the cards and the map, until Escape.
    page.fill("#search", "#123;")
    expect(page.locator("#panel h3")).to_have_text("1 row and 1 cluster found")
    expect(page.locator("#panel .row .text")).to_have_text(texts[123])
    expect(page.locator(".card .terms")).to_have_text(TOPICS[labels[123]])
    assert count_highlighted_points(page) == 1
    assert page.locator("#bold, img").count() == 0
    page.keyboard.press("Escape")
    assert count_highlighted_points(page) == 400

    # At each level, colors and clusters correspond one to one.
    for level in (0, -1):
        level_labels = fitted_estimator.levels_[level]
        n_clusters = len(np.unique(level_labels))
        page.locator("#levels button").nth(level).click()
        expect(page.locator(".card")).to_have_count(min(n_clusters, CARDS_PER_PAGE))
        script = "points => points.map(point => point.style.fill)"
        colors = page.locator("#map .point").evaluate_all(script)
        assert len(set(colors)) == len(set(zip(colors, level_labels, strict=True))) == n_clusters

    # The page fits a phone, and charts render when scrolled into view.
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")
    page.locator(".chart").last.scroll_into_view_if_needed()
    expect(page.locator(".chart").last.locator(".point").first).to_be_visible()


def test_report_shows_thumbnail_of_each_row(open_report, fitted_estimator, training_points):
    images = [np.full((3, 1 + row % 50, 3), row) for row in range(400)]
    page = open_report(fitted_estimator, training_points, images=images)
    row = int(re.search(r"row (\d+)", hover_point(page, 5))[1])
    script = "image => image.decode().then(() => image.naturalWidth)"
    assert page.locator("#tooltip img").evaluate(script) == 1 + row % 50
    least_confident = page.locator("#low-confidence img").first
    expect(least_confident).to_have_attribute("alt", f"row {fitted_estimator.confidence_.argmin()}")


def test_report_shows_clickable_label_map(open_report, fitted_estimator, new_points):
    pixels = np.vstack([np.full((1, 30), np.nan), new_points[1:]])
    labels = np.r_[-1, fitted_estimator.predict(pixels[1:])]
    columns = [f"{MARKUP}{index}" for index in range(30)]
    page = open_report(fitted_estimator, pixels, map_shape=(10, 20), columns=columns)
    canvas = page.locator("#label-map")
    script = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 20, 10).data]"
    colors = np.reshape(canvas.evaluate(script), (200, 4))
    assert colors[0].tolist() == [0, 0, 0, 255]
    assert len(np.unique(colors, axis=0)) == len(np.unique(np.c_[colors, labels], axis=0)) == 5

    box = canvas.bounding_box()
    pixel_size = box["width"] / 20
    canvas.click(position={"x": 3.5 * pixel_size, "y": box["height"] / 2 + 1.5 * pixel_size})
    expect(page.locator("#panel h3")).to_have_text(f"Cluster {labels[6 * 20 + 3]}")
    expect(page.locator("#panel .x-ticks span").first).to_have_text(columns[0])
    expect(page.locator("#panel .x-title")).to_have_text("band")
    means = [pixels[labels == label].mean(axis=0) for label in range(4)]
    top_tick = float(page.locator("#panel .y-ticks span").first.inner_text())
    assert top_tick == pytest.approx(np.max(means), rel=0.01)

    # A lasso around the left half of the map highlights those pixels in the label map.
    page.click("[data-title='Lasso Select']")
    box = page.locator("#map").bounding_box()
    corners = np.array([[0.01, 0.01], [0.5, 0.01], [0.5, 0.99], [0.01, 0.99]])
    corners = corners * [box["width"], box["height"]] + [box["x"], box["y"]]
    page.mouse.move(*corners[0])
    page.mouse.down()
    for corner in corners[1:]:
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    expect(page.locator("#panel h3")).to_contain_text("Lasso")
    is_opaque = np.reshape(canvas.evaluate(script), (200, 4))[:, 3] == 255
    assert np.flatnonzero(is_opaque).tolist() == download_rows(page)["row"].tolist()
    assert 0 < is_opaque.sum() == count_highlighted_points(page) < 199


def test_report_search_finds_rows_or_names_omissions(
    open_report, fitted_estimator, new_points, monkeypatch
):
    monkeypatch.setattr(row_data, "_MAX_TEXT_BYTES", 2000)
    texts = [f"text {index}" for index in range(200)]
    texts[0] = "empty row"
    texts[1] = "filler " * 200 + "needle " + "filler " * 200
    texts[2] = "İİİ İstanbul Straße"
    texts[3] = "👨‍👩‍👧" * 20 + " emoji"
    texts[4] = '=HYPERLINK("a")\nsecond, line'
    ids = ["@SUM(1)" if index == 4 else f"id{index}" for index in range(200)]
    page = open_report(fitted_estimator, np.vstack([np.zeros(30), new_points[1:]]), texts, ids=ids)
    queries = {
        "row empty": (0, ["empty", "row"]),
        "needle": (1, ["needle"]),
        "strasse istanbul": (2, ["İstanbul", "Straße"]),
        "row 17": (17, ["17"]),
        "emoji": (3, ["emoji"]),
    }
    for query, (row, expected_marks) in queries.items():
        search_page(page, query)
        expect(page.locator("#panel .row-name")).to_have_text([ids[row]])
        expect(page.locator("#panel .text mark")).to_have_text(expected_marks)
    assert re.fullmatch("…(👨‍👩‍👧)+ emoji", page.locator("#panel .text").inner_text())
    expect(page.locator(".omissions")).to_contain_text("1 long text, only the first 2,000 bytes")

    # Text keeps its line breaks, can be selected, and is not a formula in the CSV file.
    search_page(page, "hyperlink")
    assert page.locator("#panel .text").inner_text() == texts[4]
    page.locator("#panel .text").select_text()
    assert page.evaluate("getSelection().toString()") == texts[4]
    assert download_rows(page).loc[0, ["id", "text"]].tolist() == ["'@SUM(1)", f"'{texts[4]}"]

    # A query that is a label matches ids too, but its cluster shows all its rows.
    search_page(page, "2")
    page.locator(".entry").first.click()
    expect(page.locator("#panel h3")).to_have_text("Cluster 2")
    expected_rows = np.flatnonzero(fitted_estimator.predict(new_points[1:]) == 2) + 1
    assert sorted(download_rows(page)["row"]) == expected_rows.tolist()


def test_report_levels_history_themes_and_printing(open_report, fitted_estimator, training_points):
    labels = fitted_estimator.labels_
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.where(labels == 1, 9, 0), "D")
    group_by = {MARKUP: np.where(labels == 1, MARKUP, "web"), "day": days}
    page = open_report(fitted_estimator, training_points, group_by=group_by)
    page.locator(".entry", has=page.locator("b", has_text="1")).click()
    expect(page.locator("#panel .legend")).to_have_text(f"{MARKUP} 100%")
    expect(page.locator("#panel .trend")).to_contain_text("rising, 0% to 100%")

    finest = fitted_estimator.levels_[-1]
    page.locator("#levels button").last.click()
    expected_tags = {f"L{len(set(finest))}-{label}" for label in finest[labels == 1]}
    assert set(page.locator("#panel .entry b").all_inner_texts()) == expected_tags
    assert count_highlighted_points(page) == np.sum(labels == 1)
    page.go_back()
    expect(page.locator("#panel h3")).to_have_text("Cluster 1")
    page.go_back()
    expect(page.locator("#panel h3")).to_have_text("4 clusters")

    def compute_brightness():
        color = page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        return np.mean(list(map(int, re.findall(r"\d+", color))))

    assert compute_brightness() > 200
    page.emulate_media(color_scheme="dark")
    assert compute_brightness() < 50
    assert page.locator(".chart .main-svg").count() == 0
    page.pdf()
    assert page.locator(".chart:has(.main-svg)").count() == 4


def test_report_shows_results_on_phone_screen(open_report, fitted_estimator, training_points):
    phone = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
    page = open_report(fitted_estimator, training_points, page_options=phone)
    point = page.locator("#map .point").first
    point.scroll_into_view_if_needed()
    box = point.bounding_box()
    page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    label = fitted_estimator.labels_[0]
    expect(page.locator("#selected-row")).to_contain_text(f"Cluster {label} · row")
    expect(page.locator("#selected-row")).to_be_in_viewport(ratio=0.9)
    page.fill("#search", "row 5")
    expect(page.locator("#panel h3", has_text="found")).to_be_in_viewport()
    page.locator(".card h3 button").tap()
    expect(page.locator("#panel h3", has_text="Cluster")).to_be_in_viewport()
    for link in page.locator(".links a").all():
        expect(link).to_be_in_viewport(ratio=0.9)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_report_is_edited_by_keyboard_alone(open_report, fitted_estimator, training_points):
    texts = [TOPICS[label] for label in fitted_estimator.labels_]
    page = open_report(fitted_estimator, training_points, texts)

    def press_keys(*keys):
        for key in keys:
            page.keyboard.press(key)
            assert page.evaluate("document.activeElement !== document.body"), key

    def tab_to(selector, key="Tab"):
        while not page.evaluate("selector => document.activeElement.matches(selector)", selector):
            press_keys(key)

    press_keys("/", "2", "Enter")
    tab_to(".entry")
    press_keys("Enter")
    tab_to("#accept-name")
    press_keys("Enter")
    expect(page.locator("#panel h3")).to_have_text("invoice (2)")
    tab_to("#rename-input")
    press_keys("7", "Enter")  # A number is rejected.
    press_keys("x", "Enter")
    tab_to("#merge-input")
    press_keys("ArrowDown", "Tab", "Enter")
    merged_size = np.isin(fitted_estimator.labels_, [0, 2]).sum()
    assert count_highlighted_points(page) == merged_size
    press_keys("Control+z")
    assert count_highlighted_points(page) < merged_size
    press_keys("/", "Escape", "2", "Enter")
    tab_to(".entry")
    press_keys("Enter")
    tab_to("#split-input")
    press_keys("ArrowUp", "Enter")
    tab_to("#review-edits", "Shift+Tab")
    press_keys("Enter")
    tab_to("#download-edits")
    with page.expect_download() as download:
        press_keys("Enter")
    assert json.loads(download.value.path().read_text())["edits"] == [
        {"action": "rename", "cluster": 2, "name": "invoice"},
        {"action": "rename", "cluster": 2, "name": "7x"},
        {"action": "split", "cluster": 2, "into": 3},
    ]
