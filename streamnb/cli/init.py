"""`streamnb init`, which starts a model.toml from a file's first rows."""

from streamnb.cli.options import File, with_reading
from streamnb.cli.terminal import say
from streamnb.files.reading import Reading
from streamnb.model.advice import declaration, quoted
from streamnb.model.values import shown

_SETTINGS = """\
# For `streamnb worker --config`, `streamnb model configure` and `streamnb evaluate --config`.

# weighted = true        # Calibrated probabilities. `streamnb evaluate` shows the gain.
# half_life = 100000     # In rows. Without it nothing is forgotten.
# alpha = 1.0            # Smoothing of categories and words.
# min_confidence = 0.9   # Below this the answer is null.
# labels = {labels}  # Any other label is then refused.
{date_order}
[features]  # continuous, categorical, text, time or ignore"""


@with_reading
def init(reading: Reading, file: File) -> None:
    """Print a model.toml with the kinds that a file's columns seem to have."""
    from streamnb.files.dataset import Dataset
    from streamnb.model.rows.frames import as_list, rows_of
    from streamnb.model.values import as_scalar, text_of

    with Dataset(file, reading) as dataset:
        sample = next(iter(dataset))
    labels = dict.fromkeys(text_of(label, "a label") for label in as_list(sample.labels))
    quoted_labels = ", ".join(map(quoted, list(labels)[:100]))
    order = dataset.columns.dates.order
    date_order = f'date_order = "{order}"\n' if order else ""
    print(_SETTINGS.format(labels=f"[{quoted_labels}]", date_order=date_order))
    rows = list(rows_of(sample.rows[:200]))
    for name, kind in dataset.kinds.items():
        values = dict.fromkeys(
            shown(row[name]) for row in rows if as_scalar(row.get(name)) is not None
        )
        most = 1 if kind == "text" else 3
        examples = ", ".join(list(values)[:most])
        about = ": ".join(filter(None, [dataset.columns.reasons.get(name), examples]))
        line = declaration(name, kind)
        if name in dataset.columns.mixed:  # Declaring it would refuse some rows.
            line = f"# {line}"
            about = f"mixed, {' and '.join(dataset.columns.mixed[name])}: {examples}"
        if about:
            line += f"  # {about}"
        print(line)
    for remark in dataset.remarks():
        say(remark)
