"""Bringing the arrays of a snapshot of an older format up to the next one.

A migration spells out the formats that it reads and writes, so that later code cannot change it.
"""

from streamnb.model.migrations import format_1, format_2

MIGRATIONS = [format_1.migrated, format_2.migrated]
