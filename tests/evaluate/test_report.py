"""The backtest's HTML page."""

from html.parser import HTMLParser

import pandas as pd
import pytest

from tests.rows import mixed_rows, split


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.texts = []
        self.links = []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize("extra", [0, 90])
def test_the_page_is_self_contained_and_labels_stay_text(cli, tmp_path, extra):
    labels = ["<script>alert(1)</script>", "好瓜", r"$\bad$ & co"]
    X, y = split(mixed_rows(900, classes=labels * 9 + [f"c{i}" for i in range(extra)]))
    pd.DataFrame(X).rename(columns={"x": "<img src=x>"}).assign(label=y).to_csv(
        tmp_path / "<b>.csv", index=False
    )
    cli("evaluate", tmp_path / "<b>.csv", "--label", "label", "--report", tmp_path / "out.html")
    page = Page(tmp_path / "out.html")
    assert page.tags.count("svg") == 6
    assert not {"script", "img", "b"} & set(page.tags)
    assert set(page.texts) >= {*labels, "<img src=x>"}
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_a_file_of_one_row_still_gives_a_page(cli, tmp_path):
    (tmp_path / "one.csv").write_text("x,label\n1,a\n")
    cli("evaluate", tmp_path / "one.csv", "--label", "label", "--report", tmp_path / "out.html")
    assert "1 rows, 1 classes" in Page(tmp_path / "out.html").texts
