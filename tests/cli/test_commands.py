"""The commands, as a user types them."""

import io
import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from rich.cells import cell_len
from rich.console import Console

from streamnb import Client, NaiveBayes
from streamnb.cli.dashboard import Dashboard
from streamnb.config import ModelConfig
from tests.rows import assert_same_bits, learned, mixed_rows, split

ROWS = mixed_rows(100)
NASTY = "[bold red]x\x1b[2J:smile:"


@pytest.fixture
def fed(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client.wait(client.learn_many(*split(ROWS)))
    return client


def test_predict_prints_the_reply(fed, cli):
    x = ROWS[0][0]
    local = learned(ROWS)
    answer = json.loads(cli("predict", json.dumps(x), "--explain").out)
    assert (answer["label"], answer["proba"]) == (local.predict_one(x), local.predict_proba_one(x))
    assert answer["explanation"]["log_odds"] == local.explain_one(x).log_odds


@pytest.mark.parametrize("options", [[], ["--explain"]])
def test_predict_reads_a_files_columns_as_the_model_knows_them(client, cli, tmp_path, options):
    client.learn_many(
        [{"zip": "10001", "note": "a b c d"}, {"zip": "00501", "note": "w x y z"}], ["a", "b"]
    )
    (tmp_path / "rows.csv").write_text("ZIP;note;other\n10001;;1\n;z;2\n")
    result = cli("predict", "--file", tmp_path / "rows.csv", *options)
    assert [json.loads(line)["proba"]["a"] for line in result.out.splitlines()] == pytest.approx(
        [2 / 3, 1 / 3]
    )
    assert "other" in result.err


def test_label_and_forget(fed, cli):
    cli("predict", "{}", "--id", "t1")
    assert "labelled 't1'" in cli("label", "t1", "new").out
    assert json.loads(cli("status", "--json").out)["class_counts"]["new"] == 1
    cli("forget", "t1")
    assert "waits" in cli("label", "t1", "new").err
    fed.configure({"labels": [*"abc", "new"]})
    cli("predict", "{}", "--id", "t2")
    assert "'typo' is not one of" in cli("label", "t2", "typo", code=1).err


def test_snapshots_are_saved_shown_merged_and_restored(fed, cli):
    cli("snapshot", "save", "a.snb")
    assert_same_bits(NaiveBayes.load("a.snb"), learned(ROWS))
    shown = cli("snapshot", "show", "a.snb").out
    assert all(
        word in shown for word in ("100 rows", "continuous", "4 distinct", "telling value", "free")
    )
    cli("snapshot", "merge", "a.snb", "a.snb", "-o", "b.snb")
    cli("snapshot", "restore", "b.snb")
    assert fed.status()["learned"] == 200
    cli("snapshot", "restore", cli("snapshot", "list").out.splitlines()[1].split()[0])
    assert fed.status()["learned"] == 100


def test_models_are_listed_configured_reset_and_deleted_only_when_confirmed(
    fed, cli, monkeypatch, tmp_path
):
    assert cli("model", "list").out.splitlines()[1].split() == ["default", "100", "3", "0", "1"]
    (tmp_path / "model.toml").write_text(
        '\ufeffalpha = 2\n[features]\nx = "ignore"\n', encoding="utf-8"
    )
    for command in (("configure", "model.toml"), ("reset",), ("delete",)):
        before = fed.status()
        monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
        assert "--yes" in cli("model", *command, code=1).err
        assert fed.status()["position"] == before["position"]
        cli("model", *command, "--yes")
        assert fed.status()["position"] != before["position"]


def test_dead_letters_are_listed_and_retried(fed, cli):
    fed.configure({"features": {"x": "continuous"}})
    fed.wait(fed.learn({"x": NASTY}, "a"))
    assert "'x' is continuous" in cli("dead", "list").out
    assert json.loads(cli("dead", "list", "--json").out)["kind"] == "json"
    assert "1 dead letter" in cli("dead", "retry").out


def test_health_needs_a_live_worker(fed, cli):
    assert str(os.getpid()) in cli("health", "--here").out
    assert "streamnb worker" in cli("health", "--model", "other", code=1).err


def test_users_text_is_never_markup_or_an_escape_code(fed, cli):
    fed.wait(fed.learn_many([{NASTY: NASTY + "\x9b"}] * 3 + [{NASTY: 1e200}], [NASTY] * 4))
    cli("snapshot", "save", "a.snb")
    for command in (
        ["status"],
        ["status", "--json"],
        ["snapshot", "show", "a.snb"],
        ["dead", "list"],
        ["predict", "{}"],
    ):
        out = cli(*command).out
        assert "[bold red]x" in out
        assert ":smile:" in out
        assert out.replace("\n", "").isprintable()


@pytest.mark.parametrize("width", [40, 80])
def test_the_live_view_fits_with_77_classes_and_chinese_names(client, width):
    client.wait(
        client.learn_many(
            *split(mixed_rows(2000, classes=[f"第{i}类问题需要人工处理" * 2 for i in range(77)]))
        )
    )
    dashboard = Dashboard()
    status = client.status()
    screen = Console(width=width, file=io.StringIO())
    for _ in range(100):
        dashboard.remember(status)
    screen.print(dashboard.render(status, width, height=40))
    lines = screen.file.getvalue().splitlines()
    assert len(lines) <= 40
    assert max(map(cell_len, lines)) <= width
    assert lines[-1].split()[1] == "more"


def test_init_prints_a_config_that_loads(cli, tmp_path):
    names = ['say "hi"\\', "好瓜\U0001f349", "tab\there", "order_id"]
    pd.DataFrame(
        [[i, "u", "a b c d", i, "x\ny"] for i in range(9)], columns=[*names, "label"]
    ).to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "model.toml").write_text(
        cli("init", tmp_path / "rows.csv", "--label", "label").out, encoding="utf-8"
    )
    assert ModelConfig.read(tmp_path / "model.toml").features == dict(
        zip(names, ["continuous", "categorical", "text", "ignore"], strict=True)
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["status"], "docker compose up"),
        (["worker"], "docker compose up"),
        (["worker", "--config", "notes.txt"], "notes.txt"),
        (["worker", "--checkpoint-seconds", "0"], "checkpoint_seconds"),
        (["predict", "{x"], "not JSON"),
        (["predict"], "--file"),
        (["evaluate", "absent.csv", "--label", "y"], "absent.csv: No such file"),
        (["evaluate", ".", "--label", "y"], "only Parquet files"),
        (["evaluate", "notes.txt", "--label", "y", "--report", "notes.txt"], "being read"),
        (["evaluate", "notes.txt", "--kind", "x=number"], "--kind"),
        (["evaluate", "notes.txt", "--encoding", "nope"], "nope"),
        (["snapshot", "show", "notes.txt"], "not a streamnb snapshot"),
    ],
)
def test_a_mistake_gets_one_sentence(tmp_path, command, message):
    (tmp_path / "notes.txt").write_text("just words")
    result = subprocess.run(
        [sys.executable, "-m", "streamnb", *command],
        capture_output=True,
        text=True,
        cwd=tmp_path,
        check=False,
    )
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert message in result.stderr


def test_results_are_utf_8_in_any_locale(tmp_path):
    (tmp_path / "rows.csv").write_text("密度,y\n1,a\n", encoding="utf-8")
    command = [sys.executable, "-m", "streamnb", "init", tmp_path / "rows.csv", "--label", "y"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "密度" in printed.decode()


def test_the_demo_runs_on_a_users_file_without_a_redis_server(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    pd.DataFrame(split(ROWS)[0]).assign(label=split(ROWS)[1]).to_csv(
        tmp_path / "rows.csv", index=False
    )
    out = cli("demo", tmp_path / "rows.csv", "--label", "label").out
    assert all(
        part in out for part in ("fakeredis", "100 rows learned, same probabilities", "river agree")
    )


def test_the_demo_keeps_running_when_asked_and_then_cleans_up(tmp_path):
    command = [sys.executable, "-m", "streamnb", "demo", "--keep"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        try:
            url = (
                next(line for line in demo.stdout if "STREAMNB_REDIS_URL" in line)
                .partition("=")[2]
                .strip()
            )
            with Client(url) as client:
                assert client.status()["metrics"] is not None
                assert client.status()["learned"] == 1250
        finally:
            demo.send_signal(signal.SIGTERM)
    assert (demo.returncode, list(tmp_path.iterdir())) == (0, [])


def test_only_a_change_that_alters_answers_goes_to_the_history(client):
    client.learn({"x": 1}, "a")
    client.configure({"limits": {"classes": 9}, "features": {"new": "text"}})
    assert client.snapshots() == []
    client.configure({"weighted": True})
    assert not client.snapshot(client.snapshots()[0]["id"]).weighted


def test_relabel_reads_labels_that_hold_an_equals_sign(client, cli):
    client.wait(client.learn_many([{}, {}], ["<=50K", ">50K"]))
    cli("model", "relabel", "<=50K=low", ">50K=high")
    assert client.status()["class_counts"] == {"low": 1, "high": 1}
    assert "no class 'lo'" in cli("model", "relabel", "lo=x", code=1).err
    assert "OLD=NEW" in cli("model", "relabel", "low", code=1).err
    assert "once" in cli("model", "relabel", "low=a", "low=b", code=1).err


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_evaluate_says_when_a_file_is_sorted_and_can_shuffle_it(cli, tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    rows = sorted(mixed_rows(9000), key=lambda row: row[1])
    table = pd.DataFrame(split(rows)[0]).assign(label=split(rows)[1])
    if suffix == "csv":
        table.to_csv(path, index=False)
    else:
        events = (
            {"features": x, "label": y, "id": i // 2 * 2 if i < 4 else i}
            for i, (x, y) in enumerate(rows)
        )
        path.write_text("\n".join(map(json.dumps, events)))
    for options, is_sorted in (((), True), (("--shuffle",), False)):
        result = cli("evaluate", path, "--label", "label", "--json", *options)
        figures = json.loads(result.out)
        assert ("--shuffle" in result.err, figures["sorted_by_label"]) == (is_sorted, is_sorted)
        assert figures["rows"] == (9000 if suffix == "csv" else 8998)
    assert 0.8 < figures["accuracy"] < 0.95
