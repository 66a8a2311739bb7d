"""The page about a fitted model, and the Displays that it is built from."""

import re
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import confusion_matrix
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skuq
from skuq.plot import (
    AcceptanceDisplay,
    ColumnImportanceDisplay,
    HeldOutConfusionDisplay,
    RecallDisplay,
)
from skuq.report import is_report, write_report


def table(n=240, n_classes=3, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    return pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")).eval("b = b + 4 * @y"), y


def axes():
    return Figure().add_subplot()


class Page(HTMLParser):
    def __init__(self, path="report.html"):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def drawn_words(self):
        drawings = [b64decode(each.split(",")[1]) for each in self.sources if "svg" in each[:20]]
        return [text for each in drawings for text in ElementTree.fromstring(each).itertext()]


def test_the_displays_count_what_a_trained_model_does_with_the_same_rows():
    trained, (X, y) = LogisticRegression().fit(*table(seed=1)), table()
    model = skuq.PostHocClassifier(FrozenEstimator(trained), random_state=0).fit(X, y)
    expected = confusion_matrix(y, trained.predict(X))
    assert (HeldOutConfusionDisplay.from_estimator(model, ax=axes()).counts == expected).all(
        axis=None
    )
    bars = RecallDisplay.from_estimator(model, ax=axes()).bars_
    assert [bar.get_width() for bar in bars] == pytest.approx(sorted(expected.diagonal() / 80))
    shares = AcceptanceDisplay.from_estimator(model, error_rate=0.1, ax=axes()).shares
    accepted = model.predict_accept(X, 0.1)
    # A row is no stranger to a model that kept it, so a few more are accepted here.
    assert 0 <= accepted.mean() - (1 - shares["to a person"].mean()) < 0.06
    assert (
        0 < round(80 * shares["accepted, wrong"].sum()) <= sum(accepted & (trained.predict(X) != y))
    )
    importance = ColumnImportanceDisplay.from_estimator(model, X, ax=axes()).importance
    assert importance.index[0] == "b" and importance["b"] > 0.9


def test_a_matrix_of_many_classes_keeps_the_confused_ones_and_every_row():
    counts = pd.DataFrame(5 * np.eye(30))
    counts.loc[28, 17] = 3
    ax = HeldOutConfusionDisplay(counts).plot(axes()).ax_
    assert {"17", "28", "21 others"} <= {each.get_text() for each in ax.get_yticklabels()}
    assert sum(int(text.get_text() or 0) for text in ax.texts) == 153


def test_a_report_shows_a_planted_wrong_label_and_keeps_users_text_as_text():
    X, codes = table(120)
    labels = np.array(["<script>x</script>", "$\\broken{$ \x01", "缺陷"], dtype=object)
    y = labels[codes]
    y[:10], y[12] = None, labels[2]
    X = X.rename(columns={"b": "<iframe>"}).set_axis(X.index + 1000)
    model = make_pipeline(
        StandardScaler(), skuq.PostHocClassifier(LogisticRegression(), random_state=0)
    ).fit(X, y)
    write_report(model, X, y, "report.html", title="<video>", notes=["<audio>"])
    page = Page()
    assert not page.tags & {"script", "iframe", "video", "audio"}
    assert all(source.startswith("data:") for source in page.sources)
    assert {"缺陷", "<iframe>", "<script>x</script>"} <= set(page.drawn_words())
    assert "110 labelled rows, and was also given 10" in page.text
    first = re.search(r"Given as (.*?)\. It looks more like (.*?)\. .*? row (\d+)", page.text)
    assert first.groups() == (labels[2], labels[0], "1012")
    shown = float(re.search(r"right about ([\d.]+)%", page.text)[1])
    assert shown == pytest.approx(100 * skuq.assess(model).accuracy, abs=0.5)
    assert is_report("report.html") and not is_report(__file__)
    Path("report.html").write_bytes(Path("report.html").read_bytes().replace(b"In short", b"OK"))
    assert not is_report("report.html")

    with pytest.raises(ValueError, match="X has 50 rows, and the model was fitted on 120"):
        write_report(model, X[:50], y, "other.html")
    with pytest.raises(ValueError, match="y is not what"):
        write_report(model, X, y[::-1], "other.html")
    with pytest.raises(TypeError, match="PostHocClassifier"):
        write_report(LogisticRegression().fit(X, codes), X, codes, "other.html")


def test_a_report_on_images_shows_them_also_when_nothing_could_be_tested():
    images = np.random.default_rng(0).normal(size=(2, 8, 8))
    model = skuq.LowShotClassifier(max_epochs=1, random_state=0).fit(images, ["a", "b"])
    write_report(model, images, ["a", "b"], "report.html")
    page = Page()
    assert sum(source.startswith("data:image/jpeg") for source in page.sources) == 2
    assert "could not be tested" in page.text and "nan" not in page.text


def test_a_regressors_report_names_a_wrong_target_and_a_useless_model():
    X, _ = table(90)
    y = (10 * X.b + X.a).rename("yield").mask(X.index == 7, 500)
    write_report(skuq.PostHocRegressor(Ridge(), random_state=0).fit(X, y), X, y, "report.html")
    text = Page().text
    assert "predicts “yield”" in text and re.search("Given as 500.*? row 7 ", text)
    assert "not clearly better" not in text
    noise = np.random.default_rng(1).normal(size=90)
    write_report(
        skuq.PostHocRegressor(Ridge(), random_state=0).fit(X, noise), X, noise, "report.html"
    )
    assert "not clearly better" in Page().text
