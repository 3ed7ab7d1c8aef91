"""`streamnb predict`, which asks a served model about one row or a file."""

import json
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamnb.cli.options import Client, with_client, with_reading
from streamnb.cli.terminal import file_progress, listed, print_json, say
from streamnb.errors import InvalidConfig, InvalidFile, InvalidRow
from streamnb.files.reading import Known, Reading

if TYPE_CHECKING:
    from streamnb.files.chunk import Chunk
    from streamnb.files.dataset import Dataset


@with_client
@with_reading
def predict(
    client: Client,
    reading: Reading,
    row: Annotated[
        str | None, typer.Argument(metavar="[JSON]", help="The features, as a JSON object.")
    ] = None,
    file: Annotated[
        str | None,
        typer.Option("--file", metavar="FILE", help="Predict each of a file's rows; - for stdin."),
    ] = None,
    id: Annotated[
        str | None, typer.Option(help="Remember the prediction for `streamnb label`.")
    ] = None,
    after: Annotated[
        str | None, typer.Option(metavar="POSITION", help="Learn up to here first.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each feature's share of the answer.")
    ] = False,
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the likeliest classes.")
    ] = None,
) -> None:
    """Classify a row or a file, and print one line of JSON for each row."""
    has_both_or_neither = (row is None) == (file is None)
    if has_both_or_neither or (file and id):
        raise InvalidConfig("give either one row as JSON, with --id if you like, or --file FILE")
    if file is not None:
        _predict_file(client, file, reading, after, explain, top)
        return
    try:
        features = json.loads(row or "")
    except (ValueError, RecursionError) as error:
        raise InvalidRow(f"""the row is not JSON like '{{"amount": 12.5}}' ({error})""") from None
    answer = client.predict(features, id=id, after=after, explain=explain, top=top)
    print_json(answer.to_dict())


def _predict_file(
    client: Client, file: str, reading: Reading, after: str | None, explain: bool, top: int | None
) -> None:
    from streamnb.files.dataset import Dataset

    client.wait(after or "0-0", client.timeout)  # So that the status has the kinds by then.
    known = Known.from_status(client.status())
    if not known.kinds:
        raise InvalidFile("the model has learned nothing yet; start with `streamnb feed`")
    is_stdin = file == "-"
    with (
        Dataset(file, reading, known, labelled=False, live=is_stdin, keeps_text=False) as dataset,
        file_progress("predicting", kinds=False) as watched,
    ):
        _say_mismatches(dataset, known)
        for chunk in watched(dataset):
            _predict_chunk(client, chunk, after, explain, top)
            sys.stdout.flush()  # Whoever pipes rows in is waiting for these answers.


def _say_mismatches(dataset: "Dataset", known: Known) -> None:
    if dataset.columns.unused:
        say(f"not features of the model: {listed(dataset.columns.unused)}")
    used = [name for name, kind in known.kinds.items() if kind != "ignore"]
    absent = [name for name in used if name not in dataset.kinds]
    if absent:
        say(f"not in the file: {listed(absent)}")


def _predict_chunk(
    client: Client, chunk: "Chunk", after: str | None, explain: bool, top: int | None
) -> None:
    from streamnb.model.rows.frames import rows_of
    from streamnb.wire.top import likeliest

    answers: Any
    if explain:  # Only single requests are explained.
        answers = (client.predict(x, after=after, explain=True) for x in rows_of(chunk.rows))
    else:
        answers = client.predict_many(chunk.rows, after=after)
    if top:
        answers = (replace(each, proba=likeliest(each.proba, top)) for each in answers)
    if explain or top:
        numbered = zip(chunk.lines, answers, strict=True)
        print_json(*(answer.to_dict() | {"line": line} for line, answer in numbered))
    else:
        print_json(*answers.to_messages(chunk.lines))
