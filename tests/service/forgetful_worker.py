"""A worker whose checkpoints lack their position, so that it resumes at the end of the log."""

import sys

from streamnb.cli.app import main
from streamnb.service.reader import Reader


def load_without_position(reader, facts, load=Reader.load):
    fell_back = load(reader, facts)
    if reader.state:
        reader.state.progress.position = facts.last
        reader.state.progress.consumed = facts.added
    return fell_back


if __name__ == "__main__":
    Reader.load = load_without_position
    main(["worker", *sys.argv[1:]])
