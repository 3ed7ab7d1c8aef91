"""What a worker and a mirror do about each thing that can happen to a log."""

import json

import pytest

from streamnb.service.decision import Action, Copy, Writer, decide
from streamnb.wire.facts import RedisFacts

NOW = 1_000_000
COPY = Copy(origin=100, lineage="ours", position="10-0", consumed=10)
WRITER = Writer("me", loaded_serial=1, has_waited=False)
CHECKPOINT = {"origin": 100, "lineage": "ours", "position": "5-0", "consumed": 5, "serial": 2}

NO_MODEL = {"origin": "", "lineage": "", "consumed": "", "verdict": "replaced", "added": 0}
NEW_MODEL = {"origin": 200, "lineage": "new", "consumed": 0, "verdict": "replaced"}
TRIMMED = {"verdict": "trimmed", "removed": 15}
ALIVE = {"seen": NOW}
SILENT = {"seen": NOW - 10_000}


def redis_holds(
    verdict="intact", added=20, removed=0, following="11-0", deleted=0, workers=None, **meta
):
    """The reply of the script `facts`. By default the copy is half way through a whole log."""

    def flat(fields):
        return [str(each).encode() for pair in fields.items() for each in pair]

    reports = {name: json.dumps(report) for name, report in (workers or {}).items()}
    log = [verdict.encode(), added, added - removed, b"20-0", following.encode()]
    return RedisFacts([NOW, flat(CHECKPOINT | meta), flat(reports), deleted, *log, 0, 0])


# What has happened: what Redis then holds, what a worker does, and what a mirror does.
CASES = {
    "nothing": ({}, "FOLLOW", "FOLLOW"),
    "all is read": ({"added": 10, "following": ""}, "FOLLOW", "FOLLOW"),
    "a checkpoint ahead of a whole log": ({"consumed": 20}, "FOLLOW", "FOLLOW"),
    "an earlier model was deleted": ({"deleted": 99}, "FOLLOW", "FOLLOW"),
    "deleted": (NO_MODEL | {"deleted": 100}, "DROP", "DROP"),
    "deleted and made anew": (NEW_MODEL | {"deleted": 150}, "DROP", "DROP"),
    "Redis lost the model": (NO_MODEL, "WRITE_BACK", "WAIT"),
    "lost, and its new log is trimmed": (
        NO_MODEL | {"added": 5, "removed": 1},
        "WRITE_BACK",
        "WAIT",
    ),
    "a new model has its whole log": (NEW_MODEL, "WRITE_BACK", "LOAD"),
    "a new model has trimmed its log": (NEW_MODEL | {"removed": 1}, "SET_ASIDE", "LOAD"),
    "an older model was written back": ({"origin": 50, "lineage": "old"}, "LOAD", "LOAD"),
    "another replica forked": ({"lineage": "theirs"}, "LOAD", "LOAD"),
    "trimmed behind a checkpoint": (TRIMMED | {"consumed": 15}, "LOAD", "LOAD"),
    "that checkpoint was tried": (TRIMMED | {"consumed": 15, "serial": 1}, "FORK", "LOAD"),
    "trimmed unread": (TRIMMED, "FORK", "WAIT"),
    "trimmed, and it is alone": (TRIMMED | {"workers": {"me": ALIVE}}, "FORK", "WAIT"),
    "trimmed, and another is alive": (TRIMMED | {"workers": {"other": ALIVE}}, "WAIT", "WAIT"),
    "trimmed, and another is dead": (TRIMMED | {"workers": {"other": SILENT}}, "FORK", "WAIT"),
    "trimmed, and another may be idle": (
        TRIMMED | {"workers": {"other": SILENT | {"on_roster": True}}},
        "WAIT",
        "WAIT",
    ),
    "entries were deleted in mid-log": ({"following": ""}, "FORK", "WAIT"),
    "the stream was replaced": (
        {"verdict": "replaced", "workers": {"other": ALIVE}},
        "FORK",
        "WAIT",
    ),
    "replaced, with a checkpoint ahead": ({"verdict": "replaced", "consumed": 15}, "FORK", "LOAD"),
    "a failover lost the tail": ({"verdict": "diverged"}, "LOAD", "LOAD"),
    "the checkpoint has diverged too": (
        {"verdict": "diverged", "position": "10-0"},
        "FORK",
        "LOAD",
    ),
}


@pytest.mark.parametrize(("held", "worker", "mirror"), CASES.values(), ids=CASES)
def test_what_a_copy_does_about_the_log(held, worker, mirror):
    facts = redis_holds(**held)
    assert decide(facts, COPY, WRITER) is Action[worker]
    assert decide(facts, COPY) is Action[mirror]


@pytest.mark.parametrize(("held", "mirror"), [({}, Action.LOAD), (NO_MODEL, Action.WAIT)])
def test_without_a_copy_only_a_worker_may_create_the_model(held, mirror):
    facts = redis_holds(**held)
    assert decide(facts, None, WRITER) is Action.OPEN
    assert decide(facts, None) is mirror


def test_a_worker_does_not_wait_for_the_others_for_ever():
    facts = redis_holds(**TRIMMED, workers={"other": ALIVE})
    assert decide(facts, COPY, WRITER._replace(has_waited=True)) is Action.FORK
