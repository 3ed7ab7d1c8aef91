"""`make bench`. Arguments, if any, name the parts to run."""

import sys

from benchmarks import archive, desk, features, files, library, many, service, shapes
from streamnb.service.warm_up import warm_up

PARTS = {
    "library": library,
    "service": service,
    "shapes": shapes,
    "features": features,
    "desk": desk,
    "archive": archive,
    "many": many,
    "files": files,
}

if __name__ == "__main__":
    warm_up()
    for name in sys.argv[1:] or PARTS:
        PARTS[name].main()
