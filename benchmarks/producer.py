"""Sends reference events at a steady rate for a while. Arguments: URL, events a second, seconds."""

import json
import sys
import time

from benchmarks import data
from streamnb.wire.address import Address
from streamnb.wire.keys import Keys
from streamnb.wire.link import Link, packed

PER_WRITE = 50


def main(url, per_second, seconds):
    events = [
        json.dumps({"features": x, "label": y}) for x, y in data.pairs(*data.frame(PER_WRITE, 2))
    ]
    commands = packed([("XADD", Keys("default").events, "*", "json", each) for each in events])
    link = Link(Address(url))
    connection = link.connect().socket
    connection.sendall(packed([("CLIENT", "REPLY", "OFF")]))
    start = time.perf_counter()
    for write in range(int(per_second * seconds / PER_WRITE)):
        time.sleep(max(0, start + write * PER_WRITE / per_second - time.perf_counter()))
        connection.sendall(commands)


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), float(sys.argv[3]))
