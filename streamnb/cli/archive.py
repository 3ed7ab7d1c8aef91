"""`streamnb archive` and `streamnb rebuild`."""

import gc
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import streamnb
from streamnb.cli.options import (
    Client,
    ConfigFile,
    CredentialProvider,
    RedisUrl,
    Timeout,
    Yes,
    load_provider,
    split_at_commas,
)
from streamnb.cli.terminal import clock_time, confirm, console, counted, listed, say, table
from streamnb.errors import InvalidConfig, NoWorker, RedisRefused, RedisUnavailable
from streamnb.evaluate import figures
from streamnb.model.values import printable
from streamnb.wire.keys import DEFAULT_MODEL, DEFAULT_URL, position_of

if TYPE_CHECKING:
    from streamnb.archive.rebuilding import Rebuild

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="The archive's folder.")]

_BASES = {
    "start": "the archive's starting snapshot",
    "kept": "the snapshot that --keep-days has folded old rows into",
    "gap": "the snapshot from after a gap in the archive",
}
_MOST_CLASSES = 30


def archive(
    directory: Directory,
    keep_days: Annotated[
        float | None,
        typer.Option(
            envvar="STREAMNB_KEEP_DAYS", help="Fold older rows into the starting snapshot."
        ),
    ] = None,
    release: Annotated[
        bool, typer.Option("--release", help="Tell Redis that this archive has ended, and exit.")
    ] = False,
    redis: RedisUrl = DEFAULT_URL,
    model: Annotated[
        list[str],
        typer.Option(envvar="STREAMNB_MODEL", help="Models or patterns, as the worker takes them."),
    ] = [DEFAULT_MODEL],  # noqa: B006
    credential_provider: CredentialProvider = None,
) -> None:
    """Write all that a model learns to Parquet files, until SIGTERM or Ctrl-C."""
    from streamnb.archive.archiver import Archiver
    from streamnb.service.logs import log_to_stderr

    provider = load_provider(credential_provider)
    archiver = Archiver(directory, redis, split_at_commas(model), keep_days, provider)
    if release:
        print(
            printable(f"Redis no longer keeps the log for: {listed(archiver.release()) or 'none'}")
        )
        return
    log_to_stderr(as_json=False)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: setattr(archiver, "stopping", True))
    gc.freeze()
    archiver.run()


def rebuild(
    directory: Directory,
    without_time: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="FROM TO", help="Leave out what came then. UTC, unless it says."),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="FEATURE=VALUE", help="Leave out the rows that have it. Repeatable."),
    ] = None,
    config: ConfigFile = None,
    output: Annotated[
        Path | None, typer.Option(metavar="OUT.snb", help="Write the model as a snapshot.")
    ] = None,
    apply: Annotated[bool, typer.Option("--apply", help="Make it the live model.")] = False,
    erase: Annotated[
        bool, typer.Option("--erase", help="Apply it, and delete what was left out for good.")
    ] = False,
    yes: Yes = False,
    redis: RedisUrl = DEFAULT_URL,
    model: Annotated[
        str, typer.Option(envvar="STREAMNB_MODEL", metavar="NAME", help="One of a pattern's.")
    ] = DEFAULT_MODEL,
    timeout: Timeout = 10.0,
    credential_provider: CredentialProvider = None,
) -> None:
    """Build a model from an archive, without some rows or with other settings."""
    from streamnb.archive.folder import Folder
    from streamnb.archive.rebuilding import Rebuild, alone_in, await_archive
    from streamnb.archive.selection import Selection
    from streamnb.archive.swapping import check_workers
    from streamnb.config import ModelConfig

    selection = Selection.parse(without_time or (), without or ())
    if erase and not selection:
        raise InvalidConfig("--erase needs --without or --without-time, to say what")
    settings = ModelConfig.read(config) if config else None
    folder = Folder.existing(directory, model)
    name = folder.segments()[-1].header.model
    provider = load_provider(credential_provider)
    with (
        alone_in(folder),
        streamnb.Client(redis, name, timeout, credential_provider=provider) as client,
    ):
        try:
            await_archive(client, folder)
        except (NoWorker, RedisUnavailable, RedisRefused) as error:
            if apply or erase:
                raise
            say(f"{error}; going by the archive as it is")
        if apply or erase:
            client.perform(check_workers)
        built = Rebuild(folder, selection, settings)
        _show(built)
        if output:
            built.save(output)
            say(f"wrote {output}")
        if erase:
            confirm(f"Replace the live model {name!r}, and erase these rows for good?", yes)
            _erase(client, built)
        elif apply:
            confirm(f"Replace the live model {name!r}?", yes)
            position = _apply(client, built, erases=False)
            print(f"applied at {position}; `streamnb snapshot list` has the old model")


def _apply(client: Client, built: "Rebuild", erases: bool) -> str:
    from streamnb.archive.rebuilding import await_archive
    from streamnb.archive.swapping import swap_in

    position = swap_in(client, built, erases)
    try:
        await_archive(client, built.folder)
    except NoWorker:
        say("the archive's files change once `streamnb archive` runs again")
    return position


def _erase(client: Client, built: "Rebuild") -> None:
    from streamnb.archive import erasing
    from streamnb.archive.rebuilding import await_archive

    predictions = client.perform(erasing.forget_predictions, built.selection)
    await_archive(client, built.folder)
    built.catch_up()
    since = built.first_learned()
    # Also now, as a run that follows an interrupted one may find no row to tell it which.
    snapshots = client.perform(erasing.delete_snapshots, since, built.replay.position)
    position = _apply(client, built, erases=True)
    client.perform(erasing.outdate_log)
    await_archive(client, built.folder)
    letters = client.perform(erasing.delete_dead_letters, built.selection)
    snapshots += client.perform(erasing.delete_snapshots, since, position_of(position))
    erased = (
        counted(built.replay.rows_left_out, "row"),
        counted(predictions, "remembered prediction"),
        counted(letters, "dead letter"),
        counted(snapshots, "snapshot"),
    )
    print(f"applied at {position}; erased {', '.join(erased)}")
    if values := built.values_in_base():
        raise InvalidConfig(
            f"the model still counts {listed(values)}, from rows that the archive does not have;"
            " `streamnb feed --unlearn` takes those back"
        )


def _show(built: "Rebuild") -> None:
    replay = built.replay
    when = clock_time(replay.position[0] / 1000)
    print(f"as of {when}, without {counted(replay.rows_left_out, 'row')}")
    console().print(table(_comparison(built)))
    for remark in _out_of_reach(built):
        say(remark)


def _comparison(built: "Rebuild") -> Iterator[list[str]]:
    models = built.live.model, built.replay.state.model
    yield ["", "live", "rebuilt"]
    yield ["rows", *(f"{each.learned:,}" for each in models)]
    live, new = (each.summary().class_counts for each in models)
    by_change = sorted(
        live | new, key=lambda name: (-abs(live.get(name, 0) - new.get(name, 0)), name)
    )
    for name in sorted(by_change[:_MOST_CLASSES]):
        yield [f"  {name}", *(f"{each.get(name, 0):,.10g}" for each in (live, new))]
    scores = built.scores()
    if scores[1]["scored"]:
        yield [f"on the latest {counted(scores[1]['scored'], 'label')}", "", ""]
        yield ["  accuracy", *(figures.percent(each["accuracy"]) for each in scores)]
        yield ["  log loss", *(figures.decimal(each["log_loss"]) for each in scores)]


def _out_of_reach(built: "Rebuild") -> Iterator[str]:
    replay = built.replay
    base = replay.base.header
    if replay.rows_in_base:
        where = _BASES.get(base.base, "a snapshot that was restored")
        when = clock_time(base.start[0] / 1000)
        yield f"out of reach: the {counted(replay.rows_in_base, 'row')} inside {where}, of {when}"
    if values := built.values_in_base():
        yield f"that snapshot has rows with {listed(values)}"
    if names := built.unsent_features():
        yield f"out of reach: fed files' rows, as `feed` does not send the ignored {listed(names)}"
    if replay.restarted:
        yield f"under these settings it loses what it had of {listed(sorted(replay.restarted))}"
    for reason, rows in replay.refused.most_common():
        yield f"{counted(rows, 'row')} could not be used: {reason}"
    if built.selection and not replay.rows_left_out:
        yield "no row within reach is one to leave out"
