"""A backtest as one self-contained HTML page."""

import heapq
import html
from collections.abc import Iterable, Mapping
from typing import Any

from streamnb.evaluate import charts, figures
from streamnb.evaluate.answers import Mistake
from streamnb.evaluate.backtest import Run, scoreboard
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
_SIZE, _WIDE = (5.6, 3.9), (11.5, 11.5)
_MOST_LISTED = 15


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _table(rows: Iterable[Iterable[object]], style: str = "") -> str:
    lines = (
        "<tr>" + "".join(f"<t{'d' if number else 'h'}>{_text(cell)}" for cell in row)
        for number, row in enumerate(rows)
    )
    return f'<table class="{style}">\n' + "\n".join(lines) + "\n</table>"


def _section(title: str, about: str, body: str, wide: bool = False) -> str:
    return f'<section class="{"wide" * wide}"><h2>{title}</h2><p>{about}</p>{body}</section>'


def _confusions(metrics: Mapping[str, Any]) -> list[tuple[str, str, str, str]]:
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


def _excerpt(row: Mapping[str, Any]) -> str:
    text = "; ".join(f"{name}: {value}" for name, value in row.items() if value is not None)
    return text if len(text) <= 300 else text[:299] + "…"


def report(
    name: str, runs: Mapping[str, Run], shown: str, remarks: Iterable[str], mistakes: list[Mistake]
) -> str:
    """`shown` names the run that is shown in full."""
    run = runs[shown]
    metrics, description = run.summary(), run.model.describe()
    classes = metrics["classes"]
    common = sorted(
        sorted(classes, key=lambda each: -classes[each]["support"])[: charts.MOST_CLASSES]
    )
    sections = []

    def chart(title: str, about: str, draw: Any, *data: Any, size: Any = _SIZE) -> None:
        sections.append(_section(title, about, charts.svg(draw, size, *data), size == _WIDE))

    title, cuts = figures.cut_table(metrics)
    if len(cuts) > 2:
        sections.append(_section(_text(title), f"The {shown} model.", _table(cuts)))
        if metrics["thresholds"]:
            chart("Precision and recall", "At every threshold.", charts.precision_recall, runs)
        else:
            chart(
                "Accuracy against the share answered",
                "As min_confidence rises.",
                charts.coverage,
                runs,
            )
    about = "Each row was predicted before it was learned. Thin lines are the latest rows alone."
    chart("Learning curve", about, charts.learning_curve, runs)
    about = "Below the diagonal is overconfidence. Larger dots hold more rows."
    chart("Calibration", about, charts.calibration, runs)
    if description.telling_values():
        about = "Those that point most surely to one class."
        chart("Most telling values", about, charts.telling_values, description)
    if description.schema.lanes:
        about = "How far each sets the classes' means apart."
        chart("Most telling numbers", about, charts.telling_numbers, description)
    if common:
        about = f"The {shown} model, shaded by share of the row."
        about += f" The {len(common)} commonest classes." * (len(common) < len(classes))
        size = _WIDE if len(common) > 12 else (5.6, 4.6)
        chart("Confusion matrix", about, charts.confusion, common, metrics["confusion"], size=size)
        worst = figures.worst_first(classes)[:_MOST_LISTED]
        about = f"The {shown} model, worst first." + f" {len(worst)} of {len(classes):,}." * (
            len(worst) < len(classes)
        )
        sections.append(
            _section("Classes", about, _table(figures.class_rows(classes, worst)), wide=True)
        )
    if confusions := _confusions(metrics):
        sections.append(
            _section(
                "Commonest confusions",
                f"The {shown} model.",
                _table([("label", "answer", "rows", "of the label"), *confusions], "names"),
                wide=True,
            )
        )
    if mistakes:
        rows = [
            (
                each.line,
                each.label,
                each.answer,
                figures.percent(each.confidence),
                _excerpt(each.row),
            )
            for each in mistakes
        ]
        body = _table([("line", "label", "answer", "sure", "row"), *rows], "words")
        sections.append(
            _section("Confident mistakes", "Some may be wrong labels.", body, wide=True)
        )
    kinds = [("column", "kind"), *run.model.kinds.items()]
    sections.append(_section("Columns", "As they were read.", _table(kinds)))
    delay = f", labels {run.delay:,} rows late" * bool(run.delay)
    subtitle = "; ".join(
        [f"{run.rows:,} rows, {len(run.model.class_counts):,} classes{delay}", *remarks]
    )
    return _PAGE.format(
        title=_text(f"Backtest of {name}"),
        subtitle=_text(subtitle),
        scores=_table(scoreboard(runs)),
        sections="\n".join(sections),
    )
