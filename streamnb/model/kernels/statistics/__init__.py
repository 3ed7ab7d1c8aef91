"""The statistics that rows are counted in. Each has a module, and `all.py` lists them."""
