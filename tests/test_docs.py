"""The docs' examples run, and print what the docs say. `...` stands for any text."""

import contextlib
import doctest
import io
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient
from typer.main import get_command

from streamnb import Client, NaiveBayes
from streamnb.cli.app import app
from streamnb.config import ModelConfig, StreamLimits
from streamnb.wire.keys import DEFAULT_URL
from streamnb.wire.messages import json_schema
from tests.rows import assert_same_statistics, learned, mixed_rows, split
from tests.servers import Process, eventually

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
BLOCK = re.compile(r"^```(python|console|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def assert_prints(expected, actual, example):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(expected, actual, flags), (
        f"{example}\nprinted\n{actual}"
    )


@pytest.mark.parametrize(
    "page", [path for path, text in PAGES.items() if BLOCK.search(text)], ids=lambda path: path.name
)
def test_a_pages_examples(page, server, start_worker, stack, tmp_path, monkeypatch):
    start_worker(server.url)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STREAMNB_REDIS_URL", server.url)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copytree(ROOT / "docs/examples", "docs/examples")
    names = {}
    for language, code in BLOCK.findall(PAGES[page]):
        if language == "toml":
            Path("model.toml").write_text(code, encoding="utf-8")
            ModelConfig.read("model.toml")
        elif language == "python":
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code.replace(DEFAULT_URL, server.url), names)
            assert_prints(
                "\n".join(re.findall(r"print\(.*\)  # (.*)", code)), printed.getvalue(), code
            )
        else:
            for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", code, re.MULTILINE):
                if command.endswith(" &"):
                    archiver = stack.enter_context(Process(tmp_path, command.split()[:-1]))
                    eventually(lambda archiver=archiver: "archiving to" in archiver.log)
                    continue
                line = command.replace("redis-cli", f"redis-cli -p {server.port}")
                result = subprocess.run(
                    line, shell=True, capture_output=True, text=True, check=False
                )
                assert result.returncode == 0, result.stderr
                assert_prints(expected or "...", result.stderr + result.stdout, command)


def commands(group, prefix="streamnb"):
    for name, command in group.commands.items():
        yield from (
            commands(command, f"{prefix} {name}")
            if hasattr(command, "commands")
            else [(f"{prefix} {name}", command)]
        )


def test_every_command_option_method_and_setting_is_documented():
    found = dict(commands(get_command(app)))
    options = {
        each.opts[0]
        for command in found.values()
        for each in command.params
        if each.opts[0].startswith("--")
    }
    methods = {f"`{name}(" for name in dir(Client) if not name.startswith(("_", "perform"))}
    settings = {f"`{name}`" for name in [*ModelConfig.model_fields, *StreamLimits.model_fields]}
    assert [
        name
        for name in sorted({*found, *options, *methods, *settings})
        if name not in "".join(PAGES.values())
    ] == []


def test_links_lead_somewhere():
    links = [
        (path.parent / link)
        for path, text in PAGES.items()
        for link in re.findall(r"\]\(([^)#:]+)[)#]", text)
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_published_schema_is_the_messages_own():
    assert json.loads((ROOT / "docs/messages.schema.json").read_text()) == json_schema()


def test_the_example_config_makes_a_model():
    assert NaiveBayes(**ModelConfig.read(ROOT / "workers/model.toml").for_model()).weighted


def test_the_web_app_serves_predictions(client):
    client.configure({"features": {"x": "continuous"}})
    client.wait(client.learn_many([{"x": 1}, {"x": 9}], ["low", "high"]))
    with TestClient(runpy.run_path(ROOT / "docs/examples/web_app.py")["app"]) as browser:
        assert browser.post("/predict", json={"x": 8}).json()["label"] == "high"
        assert browser.post("/predict", json={"x": "eight"}).status_code == 422


def test_a_history_learned_on_dask_becomes_the_live_model(server, start_worker, connect, tmp_path):
    start_worker(server.url)
    rows = mixed_rows(900)
    for start in range(0, 900, 300):
        X, y = split(rows[start : start + 300])
        pd.DataFrame(X).assign(label=y).to_parquet(tmp_path / f"{start:03}.parquet")
    subprocess.run(
        [sys.executable, ROOT / "docs/examples/dask_history.py", tmp_path, "label", server.url],
        check=True,
    )
    assert_same_statistics(connect(server.url).snapshot(), learned(rows), rel=1e-12)
