"""Groups of options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast, get_args

import typer

import streamnb
from streamnb.errors import InvalidConfig
from streamnb.files.reading import Reading
from streamnb.model.dates import DateOrder
from streamnb.model.values import Kind, shown
from streamnb.wire.keys import DEFAULT_MODEL, DEFAULT_URL

if TYPE_CHECKING:
    from streamnb.client.blocking import Client as Client
else:
    Client = Any  # Only for annotations, so that --help need not load redis-py.

Command = Callable[..., None]

RedisUrl = Annotated[
    str, typer.Option("--redis", envvar="STREAMNB_REDIS_URL", metavar="URL", help="Where Redis is.")
]
Timeout = Annotated[
    float,
    typer.Option(
        envvar="STREAMNB_TIMEOUT", metavar="SECONDS", help="How long to wait for Redis or a worker."
    ),
]
CredentialProvider = Annotated[
    str | None,
    typer.Option(
        envvar="STREAMNB_CREDENTIAL_PROVIDER",
        metavar="MODULE:NAME",
        help="A redis-py credential provider, for tokens that expire.",
    ),
]
File = Annotated[
    str,
    typer.Argument(
        help="CSV, TSV, JSON, Excel, Parquet or Arrow, gzipped or not; - for stdin.", metavar="FILE"
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="model.toml", help="The model's settings.")
]


def split_at_commas(values: list[str]) -> list[str]:
    """The names in an option that can be repeated, and can also list them with commas."""
    return [name for value in values for name in value.split(",")]


def load_provider(name: str | None) -> Any:
    """The credential provider that the option names, if it names one."""
    from streamnb.wire.logins import provider_named

    return provider_named(name) if name else None


def _supplying(name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Replace a command's parameter with the options of the function that builds its value."""
    options = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in inspect.signature(build).parameters.values()
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def supplied(**given: Any) -> None:
            value = build(**{option.name: given.pop(option.name) for option in options})
            command(**given, **{name: value})

        own = [
            each.replace(kind=each.KEYWORD_ONLY)
            for each in inspect.signature(command).parameters.values()
            if each.name != name
        ]
        supplied.__signature__ = inspect.Signature(own + options)  # type: ignore[attr-defined]
        supplied.__annotations__ = {each.name: each.annotation for each in own + options}
        return supplied

    return decorate


def _client(
    redis: RedisUrl = DEFAULT_URL,
    model: Annotated[
        str, typer.Option(envvar="STREAMNB_MODEL", metavar="NAME", help="The model.")
    ] = DEFAULT_MODEL,
    timeout: Timeout = 10.0,
    credential_provider: CredentialProvider = None,
) -> Client:
    provider = load_provider(credential_provider)
    return streamnb.Client(redis, model, timeout, credential_provider=provider)


def _reading(
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of labels.")
    ] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=KIND",
            help="Override a kind: continuous, categorical, text, time, vector or ignore.",
        ),
    ] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text's encoding.")] = "utf-8",
    no_header: Annotated[
        bool, typer.Option("--no-header", help="The first row is data; columns are 1, 2, ...")
    ] = False,
    separator: Annotated[
        str | None, typer.Option(metavar="CHAR", help="What is between cells; 'tab' for a tab.")
    ] = None,
    no_quoting: Annotated[
        bool, typer.Option("--no-quoting", help="Quotes are ordinary text.")
    ] = False,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="The decimal mark.")] = None,
    date_order: Annotated[
        str | None, typer.Option(metavar="dmy|mdy", help="How to read a date like 01/02/2026.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="WORD", help="Another way of writing a missing value."),
    ] = None,
    classes: Annotated[
        list[str] | None,
        typer.Option(
            "--class", metavar="LABEL", help="A label that is a class, whatever it looks like."
        ),
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="A workbook's sheet.")] = None,
) -> Reading:
    kinds = _kinds(kind or [])
    if separator in ("tab", "\\t"):
        separator = "\t"
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InvalidConfig(f"--separator takes one character, not {shown(separator)}")
    if decimal not in (None, ".", ","):
        raise InvalidConfig(f"--decimal takes . or , and not {shown(decimal)}")
    if date_order not in (None, "dmy", "mdy"):
        raise InvalidConfig(f"--date-order takes dmy or mdy, and not {shown(date_order)}")
    return Reading(
        label=label,
        kinds=kinds,
        encoding=encoding,
        header=not no_header,
        separator=separator,
        quoting=not no_quoting,
        decimal=decimal,
        date_order=cast("DateOrder | None", date_order),
        missing=missing or (),
        classes=classes or (),
        sheet=sheet,
    )


def _kinds(options: list[str]) -> dict[str, Kind]:
    """Each COLUMN=KIND. A column's name may hold = too, and the last for a column counts."""
    kinds: dict[str, Any] = {}
    for option in options:
        name, _, kind = option.rpartition("=")
        kinds[name] = kind
    for name, kind in kinds.items():
        if not name or kind not in get_args(Kind):
            choices = "|".join(get_args(Kind))
            raise InvalidConfig(f"--kind takes COLUMN={choices}, not {shown(kind)}")
    return kinds


with_client = _supplying("client", _client)
"""Gives a command --redis, --model and the like, and calls it with the `client` for them."""

with_reading = _supplying("reading", _reading)
"""Gives a command the options for reading a file, and calls it with them as its `reading`."""
