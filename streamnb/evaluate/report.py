"""A backtest as one self-contained HTML page."""

import heapq
import html
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamnb.evaluate import charts, figures
from streamnb.evaluate.answers import Mistake
from streamnb.evaluate.backtest import Trial, scoreboard
from streamnb.evaluate.figures import Summary
from streamnb.model.describing import Description
from streamnb.model.values import printable

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1100px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }}
h1 {{ margin-bottom: 0 }}
h2 {{ font-size: 1.1em; margin: 1.4em 0 0 }}
p {{ color: #555; margin: .2em 0 .8em }}
main {{ display: grid;
  grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 0 2em }}
.wide {{ grid-column: 1 / -1 }} svg {{ width: 100%; height: auto }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .2em .9em; border-bottom: 1px solid #ddd; text-align: right }}
th:first-child, td:first-child {{ text-align: left; padding-left: 0 }}
td + td, th + th {{ white-space: nowrap }}
.names :nth-child(2), .words td, .words th {{ text-align: left; white-space: normal }}
.words :is(td, th):not(:last-child) {{ overflow-wrap: normal }}
section {{ overflow-x: auto }}
</style>
<h1>{title}</h1>
<p>{subtitle}</p>
{scores}
<main>
{sections}
</main>
</html>
"""
_SIZE = 5.6, 3.9
_TALL = 5.6, 4.6
_WIDE = 11.5, 11.5
_MOST_LISTED = 15


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _table(rows: Iterable[Iterable[object]], style: str = "") -> str:
    """The first row is the headings."""
    lines = []
    for number, row in enumerate(rows):
        tag = "<td>" if number else "<th>"
        lines.append("<tr>" + "".join(tag + _text(cell) for cell in row))
    return f'<table class="{style}">\n' + "\n".join(lines) + "\n</table>"


def _section(title: str, about: str, body: str, wide: bool = False) -> str:
    style = "wide" if wide else ""
    return f'<section class="{style}"><h2>{title}</h2><p>{about}</p>{body}</section>'


def _chart(title: str, about: str, draw: Any, *data: Any, size: tuple[float, float] = _SIZE) -> str:
    return _section(title, about, charts.svg(draw, size, *data), wide=size == _WIDE)


def _confusions(metrics: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
    """The commonest pairs of a label and a wrong answer, with their rows and share of the label."""
    pairs = (
        (rows, label, answer)
        for label, answers in metrics["confusion"].items()
        for answer, rows in answers.items()
        if answer != label
    )
    return [
        (label, answer, f"{rows:,}", figures.percent(rows / metrics["classes"][label]["support"]))
        for rows, label, answer in heapq.nlargest(_MOST_LISTED, pairs)
    ]


def _cut_sections(trials: Mapping[str, Trial], shown: str, summary: Summary) -> Iterator[str]:
    title, cuts = figures.cut_table(summary)
    has_a_choice = len(cuts) > 2
    if not has_a_choice:
        return
    yield _section(_text(title), f"The {shown} model.", _table(cuts))
    if summary["thresholds"]:
        yield _chart("Precision and recall", "At every threshold.", charts.precision_recall, trials)
    else:
        title = "Accuracy against the share answered"
        yield _chart(title, "As min_confidence rises.", charts.coverage, trials)


def _learning_sections(trials: Mapping[str, Trial]) -> Iterator[str]:
    about = "Each row was predicted before it was learned. Thin lines are the latest rows alone."
    yield _chart("Learning curve", about, charts.learning_curve, trials)
    about = "Below the diagonal is overconfidence. Larger dots hold more rows."
    yield _chart("Calibration", about, charts.calibration, trials)


def _feature_sections(description: Description) -> Iterator[str]:
    if description.telling_values():
        about = "Those that point most surely to one class."
        yield _chart("Most telling values", about, charts.telling_values, description)
    if description.schema.number_lanes():
        about = "How far each sets the classes' means apart."
        yield _chart("Most telling numbers", about, charts.telling_numbers, description)


def _word_sections(description: Description) -> Iterator[str]:
    by_class = description.telling_words()
    if not by_class:
        return
    rows = [("class", "words")]
    for label in sorted(by_class, key=str):
        words = dict.fromkeys(each.value for each in by_class[label])
        rows.append((str(label), ", ".join(words)))
    about = "Those that point most surely to each. A name or a date here may be a fluke or a leak."
    yield _section("Telling words by class", about, _table(rows, "words"), wide=True)


def _class_sections(shown: str, summary: Summary) -> Iterator[str]:
    classes = summary["classes"]
    if not classes:
        return
    by_rows = sorted(classes, key=lambda each: -classes[each]["support"])
    common = sorted(by_rows[: charts.MOST_CLASSES])
    about = f"The {shown} model, shaded by share of the row."
    if len(common) < len(classes):
        about += f" The {len(common)} commonest classes."
    size = _WIDE if len(common) > charts.FEW_CLASSES else _TALL
    counts = summary["confusion"]
    yield _chart("Confusion matrix", about, charts.confusion, common, counts, size=size)

    worst = figures.worst_first(classes)[:_MOST_LISTED]
    about = f"The {shown} model, worst first."
    if len(worst) < len(classes):
        about += f" {len(worst)} of {len(classes):,}."
    yield _section("Classes", about, _table(figures.class_rows(classes, worst)), wide=True)


def _mistake_sections(shown: str, summary: Summary, mistakes: list[Mistake]) -> Iterator[str]:
    if confusions := _confusions(summary):
        body = _table([("label", "answer", "rows", "of the label"), *confusions], "names")
        yield _section("Commonest confusions", f"The {shown} model.", body, wide=True)
    if mistakes:
        rows: list[Iterable[object]] = [("line", "label", "answer", "sure", "row")]
        for each in mistakes:
            sure = figures.percent(each.confidence)
            rows.append((each.line, each.label, each.answer, sure, figures.excerpt(each.row)))
        body = _table(rows, "words")
        yield _section("Confident mistakes", "Some may be wrong labels.", body, wide=True)


def report(
    name: str,
    trials: Mapping[str, Trial],
    shown: str,
    remarks: Iterable[str],
    mistakes: list[Mistake],
) -> str:
    """The page for the file with this `name`. It compares the trials, and has `shown` in full."""
    trial = trials[shown]
    summary = trial.summary()
    kinds = [("column", "kind"), *trial.model.kinds.items()]
    description = trial.model.describe()
    sections = [
        *_cut_sections(trials, shown, summary),
        *_learning_sections(trials),
        *_feature_sections(description),
        *_class_sections(shown, summary),
        *_word_sections(description),
        *_mistake_sections(shown, summary, mistakes),
        _section("Columns", "As they were read.", _table(kinds)),
    ]
    about = f"{trial.rows:,} rows, {len(trial.model.class_counts):,} classes"
    if trial.delay:
        about += f", labels {trial.delay:,} rows late"
    return _PAGE.format(
        title=_text(f"Backtest of {name}"),
        subtitle=_text("; ".join([about, *remarks])),
        scores=_table(scoreboard(trials)),
        sections="\n".join(sections),
    )
