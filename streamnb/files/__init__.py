"""CSV, JSON, workbooks, Parquet and Arrow into chunks of rows, without guessing in silence.

Start at `dataset`, which takes a file through these steps:

1. `source` opens it, and `formats` picks a parser from `delimited` or `structured`.
2. `unpacking` makes the parsed rows a flat `batch`.
3. `labelling` takes the labels out of it, and `timing` the times.
4. `features` checks the rest against the kinds that `columns` has given them.
"""
