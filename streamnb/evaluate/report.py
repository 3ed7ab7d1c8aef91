"""A backtest as one self-contained HTML page."""

import html
from collections.abc import Iterable, Mapping
from typing import Any

from streamnb.evaluate import charts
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


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _table(rows: Iterable[Iterable[object]]) -> str:
    lines = (
        "<tr>" + "".join(f"<t{'d' if number else 'h'}>{_text(cell)}" for cell in row)
        for number, row in enumerate(rows)
    )
    return "<table>\n" + "\n".join(lines) + "\n</table>"


def _section(title: str, about: str, body: str, wide: bool = False) -> str:
    return f'<section class="{"wide" * wide}"><h2>{title}</h2><p>{about}</p>{body}</section>'


def report(name: str, runs: Mapping[str, Run], shown: str, remarks: Iterable[str]) -> str:
    """`shown` names the run whose confusion matrix is drawn."""
    run = runs[shown]
    metrics, description = run.metrics.overall(), run.model.describe()
    classes = metrics["classes"]
    common = sorted(
        sorted(classes, key=lambda each: -classes[each]["support"])[: charts.MOST_CLASSES]
    )
    sections = []

    def chart(title: str, about: str, draw: Any, *data: Any, size: Any = _SIZE) -> None:
        sections.append(_section(title, about, charts.svg(draw, size, *data), size == _WIDE))

    about = "Each row was predicted before it was learned."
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
