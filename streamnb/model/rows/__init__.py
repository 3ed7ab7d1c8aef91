"""From what users give to what the kernels take."""
