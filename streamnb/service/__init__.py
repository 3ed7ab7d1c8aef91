"""The worker: reading the log, answering requests, and upkeep.

`worker.py` is the loop. It keeps a `Replica` of each model, which drives these in turn:

- `reader.py` follows the log and folds it.
- `answerer.py` replies to requests.
- `upkeep.py` sends heartbeats and writes checkpoints.
- `recovery.py` acts when Redis and the state disagree, as `decision.py` tells it to.
"""
