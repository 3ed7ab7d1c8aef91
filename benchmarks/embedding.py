"""Embeddings for the benchmarks, from the example's model. They are kept between runs."""

import hashlib
import runpy
import tempfile
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parents[1] / "docs/examples/embed.py"


def embedded(texts):
    digest = hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
    kept = Path(tempfile.gettempdir(), f"streamnb-embeddings-{digest}.npy")
    if not kept.exists():
        np.save(kept, runpy.run_path(EXAMPLE)["embed"](texts))
    return np.load(kept)
