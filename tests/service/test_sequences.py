"""Any sequence of operations on two served models leaves each with just the rows that it should."""

import contextlib
import itertools
import os

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from streamnb import Client, InvalidConfig
from streamnb.archive import following
from streamnb.cli.app import main
from streamnb.client import feeding
from streamnb.files.dataset import Dataset
from streamnb.files.reading import Reading
from streamnb.model.serving import class_names
from tests.archive.archives import archiving, caught_up
from tests.service.every_row import EveryRow

LABELS = st.sampled_from("abc")
RENAMES = st.dictionaries(LABELS, st.sampled_from(["a", "b", "c", None]), min_size=1, max_size=2)
HALF_LIVES = st.sampled_from([None, 20, 30])
PICK = st.integers(0, 3)
FILES = {name: [(f"{name} {i}", "abc"[i % 3]) for i in range(6)] for name in ("one", "two")}
RUNS = itertools.count()


def latest(items, pick):
    return items[-1 - pick % len(items)]


class Served:
    def __init__(self, url, directory):
        self.url = url
        self.client = Client(url, f"run-{next(RUNS)}")
        self.oracle = EveryRow()
        self.predictions = []
        self.archive = directory / self.client.model
        self.archiver = contextlib.ExitStack()
        self.client.configure({})
        self.restart_archiver()

    def restart_archiver(self):
        self.archiver.close()
        self.archiver.enter_context(archiving(self.archive, self.url, self.client.model))
        caught_up(self.client, self.archive)

    def rebuild(self, *options):
        with pytest.raises(SystemExit) as exit_:
            main(["rebuild", str(self.archive), "--redis", self.url, "--yes", *options])
        assert not exit_.value.code


class Sequences(RuleBasedStateMachine):
    def __init__(self, url, directory, half_life):
        super().__init__()
        self.directory = directory
        self.first_half_life = half_life
        self.live = Served(url, directory)
        self.other = Served(url, directory)
        self.saved = []

    def teardown(self):
        for each in (self.live, self.other):
            each.archiver.close()
            each.client.delete()
            each.client.close()

    @initialize()
    def start(self):
        for _ in range(2):
            self.switch()
            self.configure(self.first_half_life)
            self.label(0, "a", is_new=True)
            self.label(0, "b", is_new=True)
            self.save()

    @rule()
    def switch(self):
        self.live, self.other = self.other, self.live

    @rule(id=st.sampled_from([None, 1, 2]), label=LABELS)
    def learn(self, id, label):
        oracle = self.live.oracle
        self.live.client.learn({"who": "event"}, label, id=id)
        if id not in oracle.event_ids and oracle.learn("event", label) and id:
            oracle.event_ids.add(id)

    @precondition(lambda self: not self.live.oracle.half_life)
    @rule(label=LABELS)
    def unlearn(self, label):
        self.live.client.unlearn({"who": "event"}, label)
        self.live.oracle.unlearn("event", label)

    @rule(name=st.sampled_from(list(FILES)), unlearn=st.booleans())
    def feed(self, name, unlearn):
        unlearn &= not self.live.oracle.half_life
        reading = Reading("label", kinds={"who": "categorical"})
        path = self.directory / f"{name}.csv"
        client = self.live.client
        client.perform(
            feeding.feed, lambda known: Dataset(path, reading, known), False, iter, unlearn
        )
        self.live.oracle.feed(name, FILES[name], unlearn)

    @rule(pick=PICK, label=LABELS, is_new=st.booleans())
    def label(self, pick, label, is_new):
        live = self.live
        if is_new or not live.predictions:
            live.predictions.append(f"row{next(RUNS)}")
            live.client.predict({"who": live.predictions[-1]}, id=live.predictions[-1])
            live.oracle.within_reach.add(live.predictions[-1])
            pick = 0
        who = latest(live.predictions, pick)
        live.client.label(who, label)
        live.oracle.label(who, label)

    @precondition(lambda self: self.live.predictions)
    @rule(pick=PICK)
    def forget(self, pick):
        client = self.live.client
        who = latest(self.live.predictions, pick)
        self.live.predictions.remove(who)
        before = client.status()["forgotten"]
        client.wait(client.forget(who))
        is_gone = self.live.oracle.forget(who)
        assert is_gone or client.status()["forgotten"] == before

    @rule(renames=RENAMES)
    def relabel(self, renames):
        if self.live.oracle.relabel(renames):
            self.live.client.relabel(renames)
        else:
            with pytest.raises(InvalidConfig, match="no class"):
                self.live.client.relabel(renames)

    @rule(half_life=HALF_LIVES)
    def configure(self, half_life):
        self.live.client.configure({"half_life": half_life})
        self.live.oracle.set_half_life(half_life)

    @rule()
    def reset(self):
        self.live.client.reset()
        self.live.oracle = EveryRow(self.live.oracle.half_life)

    @rule()
    def save(self):
        self.saved.append((self.live.client.snapshot(), self.live.oracle.copy()))

    @rule(pick=PICK)
    def restore(self, pick):
        model, oracle = latest(self.saved, pick)
        self.live.client.restore(model)
        self.live.oracle = oracle.copy()
        self.live.oracle.within_reach.clear()

    @rule()
    def restart_archiver(self):
        self.live.restart_archiver()

    @rule()
    def rebuild(self):
        self.live.rebuild("--apply")

    @precondition(lambda self: self.live.oracle.within_reach and self.live.oracle.never_faded)
    @rule(pick=PICK, erase=st.booleans())
    def rebuild_without(self, pick, erase):
        live = self.live
        who = latest(sorted(live.oracle.within_reach), pick)
        live.rebuild("--without", f"who={who}", "--erase" if erase else "--apply")
        live.oracle.forget(who)
        # A class that only this row has had is gone too.
        live.oracle.classes &= set(class_names(live.client.snapshot()))
        if erase and who in live.predictions:
            live.predictions.remove(who)

    @rule(half_life=HALF_LIVES, renames=RENAMES, is_served=st.booleans())
    def change_elsewhere_and_bring_back(self, half_life, renames, is_served):
        self.save()
        model, oracle = self.saved.pop()
        if is_served:
            self.switch()
            self.saved.append((model, oracle))
            self.restore(0)
            self.relabel(renames)
            self.save()
            self.switch()
        else:
            if renames.keys() <= oracle.classes:
                model.relabel(renames)
                oracle.relabel(renames)
            oracle.set_half_life(half_life)
            self.saved.append((model.clone({"half_life": half_life}, True), oracle))
        self.restore(0)

    @rule(pick=PICK)
    def merge(self, pick):
        self.save()
        model, oracle = self.saved.pop()
        their_model, theirs = latest(self.saved, pick)
        predicted = {row.who for row in oracle.rows if row.who.startswith("row")}
        if predicted.isdisjoint(row.who for row in theirs.rows):  # Or a row would count twice.
            oracle.merge(theirs)
            self.saved.append((model.merge(their_model), oracle))
            self.restore(0)

    @invariant()
    def the_model_holds_the_oracles_rows(self):
        model = self.live.client.snapshot()
        by_value = model.describe().counts("who") if model.class_counts else {}
        counts = {(who, label): n for who, each in by_value.items() for label, n in each.items()}
        held = {key: count for key, count in counts.items() if count > 1e-9}
        assert held == pytest.approx(self.live.oracle.counts())
        assert model.kinds.get("ticket_id") == "ignore" or not self.live.oracle.ignores_ids


@pytest.mark.parametrize("half_life", [None, 20])
def test_any_sequence_leaves_the_right_rows(server, start_worker, tmp_path, monkeypatch, half_life):
    monkeypatch.setattr(following, "_WRITE_SECONDS", 0.02)
    start_worker(server.url, "run-*", checkpoint_seconds=5)
    for name, rows in FILES.items():
        lines = (f"{1000 + i},{who},{label}\n" for i, (who, label) in enumerate(rows))
        (tmp_path / f"{name}.csv").write_text("ticket_id,who,label\n" + "".join(lines))
    run_state_machine_as_test(
        lambda: Sequences(server.url, tmp_path, half_life),
        settings=settings(
            max_examples=int(os.environ.get("STREAMNB_SEQUENCES", 25)),
            stateful_step_count=30,
            phases=[Phase.generate],  # Shrinking against real processes takes many minutes.
            suppress_health_check=list(HealthCheck),
        ),
    )
