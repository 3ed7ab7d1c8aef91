"""What a log of entries makes of a model. Nothing here does I/O or reads a clock."""
