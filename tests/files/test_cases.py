"""Small files, each from a real export, that are easily misread. The label is `y`."""

import datetime
import json
import shutil
import subprocess
import sys
import tomllib

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamnb import NaiveBayes
from tests.rows import FIXTURES, assert_same_bits, learned
from tests.servers import eventually


@pytest.fixture(autouse=True)
def _among_the_files(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "files", tmp_path / "files"))


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture
def feed(client, cli):
    return lambda name, *options, code=0: cli("feed", name, "--label", "y", *options, code=code)


@pytest.fixture
def model_of(cli):
    def model_of(name, *options):
        cli("evaluate", name, "--label", "y", "--json", "--save", "m.snb", *options)
        return NaiveBayes.load("m.snb")

    return model_of


def answers(result):
    return [json.loads(line) for line in result.out.splitlines()]


def write(name, text):
    with open(name, "a", encoding="utf-8") as file:  # noqa: PTH123
        file.write(text)
    return name


@pytest.mark.parametrize(
    ("name", "rows", "kinds"),
    [
        ("joined.csv", 4, {"plan": "categorical"}),
        ("nested.jsonl", 12, {"order.amount": "continuous", "order.items": "continuous"}),
        ("tags.jsonl", 2, {"tags": "categorical"}),
        ("one-leading-zero.csv", 50, {"amount": "continuous"}),
        ("versions.csv", 6, {"app_version": "categorical"}),
        ("numbers-and-codes.csv", 32, {"ticket": "categorical"}),
        ("array.json", 2, {"x": "continuous"}),
        ("r-row-names.tsv", 3, {"x": "continuous"}),
        ("events-and-label.jsonl", 2, {"x": "continuous"}),
        ("multi-select.csv", 4, {"weight": "continuous", "choices": "categorical"}),
    ],
)
def test_a_file_is_read_rightly(model_of, name, rows, kinds):
    model = model_of(name)
    assert (model.learned, model.kinds, set(model.class_counts)) == (rows, kinds, {"a", "b"})


def test_no_number_changes_its_size(model_of):
    assert model_of("multi-select.csv").describe().moments("weight")["a"].mean == (1.25 + 2.125) / 2
    amounts = zip([1234.5, -85, 0, 12, -7.25, 40.1], "ababab", strict=True)
    assert_same_bits(model_of("accounting.csv"), learned(({"amount": x}, y) for x, y in amounts))


def test_a_mark_that_was_assumed_holds_for_the_whole_file(cli):
    write("late.tsv", "x\ty\n" + "1.250\ta\n" * 9000 + "12,50\tb\n")
    assert "line 9002" in cli("evaluate", "late.tsv", "--label", "y", code=1).err


@pytest.mark.parametrize(
    ("name", "message", "option", "rows"),
    [
        ("inch-mark.tsv", "line 2: a quote", ["--no-quoting"], 6),
        ("r-missing-label.csv", "line 4: the label 'NA'", ["--missing", "NA"], 4),
        ("r-missing-label.csv", "line 4: the label 'NA'", ["--class", "NA"], 6),
        ("total-row.csv", "line 6: the label 'Total'", ["--missing", "Total"], 4),
    ],
)
def test_a_doubt_stops_with_its_line_and_the_way_out(cli, model_of, name, message, option, rows):
    error = cli("evaluate", name, "--label", "y", code=1).err
    assert message in error
    assert option[0] in error
    assert model_of(name, *option).learned == rows


def test_text_of_several_lines_is_one_cell_and_another_order_of_columns_is_not_a_row(cli, model_of):
    assert model_of(write("a.csv", 'text,y\n"Hi, Jo\nbye",a\n"no, no\nno",b\n')).learned == 2
    write("b.csv", "plan,y\npro,a\nPlan,Y\nfree,b\nY,plan\na,pro\n")
    assert "line 5 is another header" in cli("evaluate", "b.csv", "--label", "y", code=1).err


def test_a_second_file_is_read_with_the_models_names_and_labels(client, feed, cli):
    feed("names-first.csv")
    assert "line 2: the label 'A' only looks like" in feed("names-second.csv", code=1).err
    feed("names-second.csv", "--class", "A")
    assert list(client.status()["features"]) == ["Amount", "Plan"]
    found = answers(cli("predict", "--file", "blank-row.csv"))
    assert [(each["line"], each["label"]) for each in found] == [(2, "a"), (4, "b")]
    assert len(answers(cli("predict", "--file", "one-column.csv"))) == 3


def test_a_second_file_is_read_with_the_models_kinds(client, feed):
    for name in ("shops-first", "shops-second", "zip-first", "zip-second"):
        feed(f"{name}.csv")
    counts = client.snapshot().describe().counts
    assert (counts("shop_id")["s4"], counts("zip")["90210"]) == ({"b": 1}, {"a": 1, "b": 1})
    assert counts("note")["refund"] == {"a": 2}


def test_after_decimal_commas_a_point_is_not_taken_for_granted(client, feed, cli):
    feed("german-first.tsv")
    assert "--decimal" in cli("predict", "--file", "german-second.tsv", code=1).err
    assert (
        answers(cli("predict", "--file", "german-second.tsv", "--decimal", ","))[0]["label"] == "b"
    )


def test_requests_and_labels_may_be_spelled_as_the_file_was(client, feed, cli):
    feed("booleans.csv")
    answer = client.predict({"vip": "FALSE"}, id="t")
    assert (answer.label, answer.ignored) == ("false", {})
    cli("label", "t", "FALSE")
    status = client.status()
    assert status["class_counts"] == {"true": 2, "false": 3}
    assert set(status["metrics"]["overall"]["classes"]) == {"true", "false"}
    client.reset()
    feed("percent.csv")
    assert client.predict({"rate": "40%"}).label == "b"


def test_rows_of_an_earlier_export_are_not_learned_again(client, feed):
    feed("newest-first-1.csv")
    assert "line 3 and those after it" in feed("newest-first-2.csv", code=1).err
    rows = [f"{i},a\n" for i in range(100, 20_000)]
    feed(write("january.csv", "".join(["x,y\n", *rows[:15_000]])))
    feed(write("last-30-days.csv", "".join(["x,y\n", *rows[5000:]])), code=1)
    feed(write("february.csv", "".join(["x,y\n", *rows[15_000:]])))
    assert client.status()["learned"] == 3 + len(rows)


def test_a_short_first_file_does_not_make_messages_a_category(client, feed):
    feed(write("a.csv", "message,y\nRefund please,a\n"))
    feed(write("b.csv", "message,y\nthe app crashes on login,b\n"))
    assert client.status()["features"] == {"message": "text"}


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("x,y\n1,legit\n2,fraud\n3,leg", "it\n"),
        ("y,x,z\nlegit,1,1\nfraud,2,2\nlegit,3", "0,3\n"),
        ('y,x\nlegit,a\nfraud,b\nlegit,"c', 'd"\n'),
        ('{"x":1,"y":"legit"}\n{"x":2,"y":"fraud"}\n{"x":3,"y":"le', 'git"}'),
    ],
)
def test_a_half_written_line_is_learned_only_once_it_is_whole(client, feed, start, rest):
    assert "still being written" in feed(write("rows", start)).err
    assert client.status()["class_counts"] == {"legit": 1, "fraud": 1}
    feed(write("rows", rest))
    assert client.status()["class_counts"] == {"legit": 2, "fraud": 1}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file has a writer")
def test_a_last_line_that_looks_whole_waits_while_the_file_has_a_writer(client, feed):
    with open("rows.csv", "w", encoding="utf-8") as file:  # noqa: PTH123
        print("y,x\na,1\nb,12", end="", file=file, flush=True)
        feed("rows.csv")
        file.write("34")
    feed("rows.csv")
    assert client.snapshot().describe().moments("x")["b"].mean == 1234


@pytest.mark.parametrize(
    "lines",
    [
        [json.dumps({"shop_id": i, "y": "a"}) for i in range(8)],
        ["shop_id,y\n0,a", *(f"{i},a" for i in range(1, 8))],
    ],
)
def test_lines_from_a_pipe_are_learned_as_they_come(client, lines):
    command = [sys.executable, "-m", "streamnb", "feed", "-", "--label", "y"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        for start, stop in ((0, 6), (6, 7), (7, 8)):
            print(*lines[start:stop], sep="\n", file=process.stdin, flush=True)
            eventually(lambda stop=stop: client.status()["learned"] == stop)
    assert (process.returncode, client.status()["features"]) == (0, {"shop_id": "categorical"})


ROWS = [
    ({"n": 1.5, "at": datetime.datetime(2027, 1, 2, 14), "card": {"vip": True, "shop_id": 7}}, "a"),
    (
        {"n": 20.0, "at": datetime.datetime(2027, 1, 3, 9), "card": {"vip": False, "shop_id": 7}},
        "b",
    ),
]


def test_a_workbook(model_of, cli):
    book = openpyxl.Workbook()
    for row in [["Payments"], [], ["n", "at", "card.vip", "card.shop_id", "y"]]:
        book.active.append(row)
    for x, y in ROWS:
        book.active.append([x["n"], x["at"], *x["card"].values(), y])
    book.create_sheet("Notes").append(["nothing"])
    book.save("book.xlsx")
    assert_same_bits(model_of("book.xlsx"), learned(ROWS))
    assert "'Notes'" in cli("init", "book.xlsx", "--label", "y").err
    assert "no sheet 'x'" in cli("init", "book.xlsx", "--sheet", "x", code=1).err


def test_what_polars_writes_and_parquets_json_columns(model_of):
    frame = pl.DataFrame([x | {"y": y} for x, y in ROWS])
    frame.write_parquet("polars.parquet")
    frame.write_ipc("polars.arrow")
    cards = pa.array([json.dumps(x["card"]) for x, _ in ROWS], pa.json_())
    pq.write_table(frame.drop("card").to_arrow().append_column("card", cards), "json.parquet")
    for name in ("polars.parquet", "polars.arrow", "json.parquet"):
        assert_same_bits(model_of(name), learned(ROWS))


def test_init_gives_each_kinds_reason(cli):
    rows = "".join(f"{i},{i % 2},0{i}/02/2026,{i},a\n" for i in range(1, 7))
    out = cli(
        "init",
        write("a.csv", "OrderID,shopId,day,n,y\n" + rows),
        "--label",
        "y",
        "--kind",
        "n=ignore",
        "--date-order",
        "dmy",
    ).out
    assert tomllib.loads(out)["date_order"] == "dmy"
    assert [line.partition("# ")[2].partition(":")[0] for line in out.splitlines()[-4:]] == [
        "an id that does not repeat",
        "named like an id or a code",
        "times, which give the hour and the weekday",
        "set by --kind",
    ]
