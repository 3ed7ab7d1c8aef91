"""`streamnb predict`"""

import json
import sys
from dataclasses import replace
from typing import Annotated, Any

import typer

from streamnb.cli.options import Client, with_client, with_reading
from streamnb.cli.terminal import file_progress, listed, print_json, say
from streamnb.errors import InvalidConfig, InvalidFile, InvalidRow
from streamnb.files.reading import Known, Reading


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
    if (row is None) == (file is None) or (file and id):
        raise InvalidConfig("give either one row as JSON, with --id if you like, or --file FILE")
    if file is not None:
        _predict_file(client, file, reading, after, explain, top)
        return
    try:
        features = json.loads(row or "")
    except (ValueError, RecursionError) as error:
        raise InvalidRow(f"""the row is not JSON like '{{"amount": 12.5}}' ({error})""") from None
    print_json(client.predict(features, id=id, after=after, explain=explain, top=top).to_dict())


def _predict_file(
    client: Client, file: str, reading: Reading, after: str | None, explain: bool, top: int | None
) -> None:
    from streamnb.client.answers import likeliest
    from streamnb.files.dataset import Dataset
    from streamnb.model.rows.frames import rows_of

    client.wait(after or "0-0", client.timeout)
    known = Known.from_status(client.status())
    if not (kinds := known.kinds):
        raise InvalidFile("the model has learned nothing yet; start with `streamnb feed`")
    with (
        Dataset(
            file, reading, known, labelled=False, live=file == "-", keeps_text=False
        ) as dataset,
        file_progress("predicting", kinds=False) as watched,
    ):
        if dataset.columns.unused:
            say(f"not features of the model: {listed(dataset.columns.unused)}")
        if absent := [
            name for name, kind in kinds.items() if name not in dataset.kinds and kind != "ignore"
        ]:
            say(f"not in the file: {listed(absent)}")
        for chunk in watched(dataset):
            if explain:
                answers: Any = (
                    client.predict(x, after=after, explain=True) for x in rows_of(chunk.rows)
                )
            else:
                answers = client.predict_many(chunk.rows, after=after)
            if top:
                answers = (replace(each, proba=likeliest(each.proba, top)) for each in answers)
            if explain or top:
                numbered = zip(chunk.lines, answers, strict=True)
                print_json(*(answer.to_dict() | {"line": line} for line, answer in numbered))
            else:
                print_json(*answers.to_messages(chunk.lines))
            sys.stdout.flush()
