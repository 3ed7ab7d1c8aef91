"""A model's history on disk, and what is made from it.

`following.py` folds the log as a worker does, and writes what the model learns to a `folder`.
`replaying.py` folds that again, without the rows of a `selection` or under other settings.
`swapping.py` makes the result the live model, and its `plans` bring the folder into line.
"""
