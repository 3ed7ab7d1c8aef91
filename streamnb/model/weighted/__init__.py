"""The weighted model's side in Python: storing its parts, fitting, and following changes."""
