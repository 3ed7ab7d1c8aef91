"""What a log of entries makes of a model.

To *fold* a log is to apply its entries to a state, one after another. Nothing here does I/O or
reads a clock, so every process that folds the same entries has the same state. Start with
`apply.py`, which is the loop, and `state.py`, which is what it changes.
"""
