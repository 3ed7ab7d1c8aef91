"""`streamnb snapshot`, for models as files and for the history that Redis keeps."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamnb.cli.label import report
from streamnb.cli.options import AsJson, Client, Yes, with_client
from streamnb.cli.terminal import (
    clock_time,
    confirm,
    console,
    counted,
    group,
    print_json,
    say,
    table,
)
from streamnb.errors import InvalidSnapshot
from streamnb.evaluate.figures import percent
from streamnb.model.values import Label, printable, shown

if TYPE_CHECKING:
    from streamnb.model.classifier import NaiveBayes
    from streamnb.model.describing import Description, Moments, Telling


app = group("Save, inspect, restore, merge and delete snapshots.")

Snapshot = Annotated[Path, typer.Argument(metavar="FILE")]

_CLASSES_PER_FEATURE = 4


def _load(file: Path) -> "NaiveBayes":
    from streamnb.model.classifier import NaiveBayes

    try:
        return NaiveBayes.load(file)
    except InvalidSnapshot as error:
        raise InvalidSnapshot(f"{file}: {error}") from None


@app.command()
@with_client
def save(
    client: Client,
    file: Snapshot,
    id: Annotated[
        str | None, typer.Option(help="A snapshot from the history, in place of the live model.")
    ] = None,
) -> None:
    """Write the live model to a file."""
    from streamnb.atomic import write_atomically

    data = client.snapshot_bytes(id)
    write_atomically(file, data)
    print(printable(f"saved {len(data):,} bytes to {file}"))


@app.command()
def show(file: Snapshot) -> None:
    """List a snapshot's classes, features, statistics and most telling values."""
    model = _load(file)
    description = model.describe()
    settings = model.options.model_dump(exclude_defaults=True, exclude={"features"})
    chosen = json.dumps(settings, ensure_ascii=False) if settings else "default"
    print(printable(f"{counted(model.learned, 'row')}, settings: {chosen}"), end="\n\n")

    screen = console()
    counts = dict(sorted(model.class_counts.items(), key=lambda pair: -pair[1]))
    screen.print(table(_class_rows(counts, sum(model.class_counts.values()))), "")
    screen.print(table(_feature_rows(model, description, list(counts)), left=3))
    if telling := description.telling_values():
        screen.print("", table(_telling_rows(telling), left=3))


def _class_rows(counts: dict[Label, float], total: float) -> Iterator[list[object]]:
    yield ["class", "count", "share"]
    for label, count in counts.items():
        yield [label, f"{count:,.10g}", percent(count / total)]


def _feature_rows(
    model: "NaiveBayes", description: "Description", commonest_first: list[Label]
) -> Iterator[list[object]]:
    yield ["feature", "kind", "statistics"]
    distinct = description.distinct()
    mixed = model.summary().mixed
    for name, kind in model.kinds.items():
        about = ""
        if kind == "continuous" and name in description.schema.features:
            about = _means(description.moments(name), commonest_first)
        elif kind == "vector" and name in description.schema.features:
            about = f"{description.schema.features[name].length:,} numbers"
        elif name in distinct:
            about = f"{distinct[name]:,} distinct"
        yield [name, " and ".join(mixed.get(name, [kind])), about]


def _means(moments: "Mapping[Label, Moments]", commonest_first: list[Label]) -> str:
    """A feature's mean and standard deviation in the commonest classes."""
    some = [label for label in commonest_first if label in moments][:_CLASSES_PER_FEATURE]
    text = "; ".join(
        f"{label}: {moments[label].mean:.6g} ± {moments[label].variance ** 0.5:.3g}"
        for label in some
    )
    if len(moments) > len(some):
        text += "; ..."
    return text


def _telling_rows(telling: "list[Telling]") -> Iterator[list[object]]:
    yield ["feature", "telling value", "points to", "log odds", "count"]
    for each in telling:
        yield [each.feature, each.value, each.label, f"{each.log_odds:+.2f}", f"{each.weight:,.0f}"]


@app.command("list")
@with_client
def list_(client: Client, as_json: AsJson = False) -> None:
    """List the snapshots that Redis keeps, newest first."""
    snapshots = client.snapshots()
    if as_json:
        print_json(snapshots)
    elif not snapshots:
        say("there are none yet; workers add one every hour, and before a model is changed")
    else:
        rows = [["id", "time", "reason", "learned", "bytes"]]
        for each in snapshots:
            sizes = f"{each['learned']:,}", f"{each['bytes']:,}"
            rows.append([each["id"], clock_time(each["time"]), each["reason"], *sizes])
        console().print(table(rows, left=3))


@app.command()
@with_client
def restore(client: Client, source: Annotated[str, typer.Argument(metavar="FILE|ID")]) -> None:
    """Replace the live model. The one that it replaces goes to the history."""
    is_id = re.fullmatch(r"\d+-\d+", source) and not Path(source).exists()
    try:
        snapshot = client.snapshot_bytes(source) if is_id else source
        position = client.restore(snapshot)
    except InvalidSnapshot as error:
        raise InvalidSnapshot(f"{source}: {error}") from None
    report(client, position, printable(f"restored {source}"))
    brought_back = client.status()["brought_back"]
    if brought_back:
        say(f"it holds {counted(brought_back, 'row')} forgotten since; `streamnb status` says more")


@app.command()
@with_client
def delete(
    client: Client, ids: Annotated[list[str], typer.Argument(metavar="ID...")], yes: Yes = False
) -> None:
    """Remove snapshots from the history for good."""
    unknown = set(ids) - {each["id"] for each in client.snapshots()}
    if unknown:
        raise InvalidSnapshot(
            f"there is no snapshot {shown(min(unknown))}; `streamnb snapshot list` shows them"
        )
    confirm(f"Delete {counted(len(set(ids)), 'snapshot')} for good?", yes)
    print(f"deleted {counted(sum(map(client.delete_snapshot, ids)), 'snapshot')}")


@app.command()
def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT")],
) -> None:
    """Add up snapshots of different rows into one, with the settings of the first."""
    model = _load(files[0])
    for file in files[1:]:
        model.merge(_load(file))
    model.save(output)
    print(printable(f"merged {counted(model.learned, 'row')} into {output}"))
