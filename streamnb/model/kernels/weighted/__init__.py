"""The weighted model's kernels. `parts.py` has its arrays, and `loop.py` its way with a row."""
