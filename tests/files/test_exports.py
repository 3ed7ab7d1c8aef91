"""Made-up files in the shapes of real payloads and exports, which once went wrong."""

import json
import shutil

import openpyxl
import pandas as pd
import pytest

from streamnb import NaiveBayes
from tests.rows import FIXTURES, assert_same_bits, learned


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture(autouse=True)
def evaluate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "exports", tmp_path / "exports"))

    def evaluate(name, *options, label="y"):
        result = cli("evaluate", name, "--label", label, "--json", "--save", "m.snb", *options)
        result.model = NaiveBayes.load("m.snb")
        result.accuracy = json.loads(result.out)["accuracy"]
        return result

    return evaluate


def objects_in(name):
    with open(name, encoding="utf-8") as file:  # noqa: PTH123
        return list(map(json.loads, file))


@pytest.mark.parametrize(
    ("name", "feature", "counts"),
    [
        ("os-version", "context.os.version", {"17.4.1", "16.7.8", "10.15.7"}),
        ("reason-code", "card.network_reason_code", {"C08", "F29", "UA02"}),
        ("first-message", "message", {"charged", "parcel"}),
        ("no-date", "paid_at.hour", {"10"}),
        ("zero-time", "source.ts_ms.hour", {"10", "11"}),
    ],
)
def test_events_are_learned_and_answered_whatever_came_first(client, name, feature, counts):
    events = objects_in(f"{name}.jsonl")
    for event in events:
        position = client.learn(event["features"], event["label"])
        client.predict(event["features"], after=position)
    model = client.snapshot()
    assert model.learned == len(events)
    assert model.describe().counts(feature).keys() >= counts
    assert bool(client.status()["mixed"]) == (name != "no-date")


def test_status_and_init_name_a_mixed_feature_and_what_settles_it(client, cli):
    fed = cli("feed", "one-odd-value.jsonl", "--label", "y")
    assert "has learned 7" in fed.out
    started = cli("init", "one-odd-value.jsonl", "--label", "y")
    assert '# version = "continuous"  # mixed' in started.out
    for text in (fed.err, started.err, " ".join(cli("status").out.split())):
        assert 'version = "categorical" takes all as one' in text
    strict = cli(
        "evaluate", "one-odd-value.jsonl", "--label=y", "--kind=version=continuous", code=1
    )
    assert "line 6" in strict.err


@pytest.mark.parametrize(
    "name", ["text-in-list", "line-items", "custom-fields", "mongo", "dynamodb"]
)
def test_what_is_wrapped_or_listed_tells_as_much_as_its_flat_twin(evaluate, client, name):
    result = evaluate(f"{name}.jsonl")
    assert result.accuracy > evaluate("flat-twin.jsonl").accuracy - 0.01
    rows = objects_in(f"{name}.jsonl")
    labels = [row.pop("y") for row in rows]
    assert_same_bits(learned(zip(rows, labels, strict=True)), result.model)
    client.learn_many(rows * 3, labels * 3)
    assert_same_bits(client.snapshot(), learned(zip(rows * 3, labels * 3, strict=True)))


@pytest.mark.parametrize("name", ["jira-dates.csv", "us-dates.csv", "mail-dates.jsonl"])
def test_dates_as_they_are_written_are_times(evaluate, name):
    def parts(model):
        return [model.describe().counts(each) for each in model.describe().schema.fields[-2:]]

    assert parts(evaluate(name).model) == parts(evaluate("iso-twin.csv").model)


def test_the_order_of_day_and_month_is_asked_for_and_remembered(client, cli):
    pd.read_csv("us-dates.csv")[:12].to_csv("early.csv", index=False)
    assert "--date-order dmy" in cli("feed", "early.csv", "--label", "y", code=1).err
    cli("feed", "early.csv", "--label", "y", "--date-order", "mdy")
    client.configure({"alpha": 2})
    cli("predict", "--file", "early.csv")
    shares = client.predict({"Created": "01/02/2026"}, explain=True).explanation["shares"]
    assert [each["value"] for each in shares] == ["Friday"]


@pytest.mark.parametrize("options", [[], ["--kind", "order_date=time"]])
def test_eight_digits_are_a_date_and_no_unix_time(evaluate, options):
    assert evaluate("compact-dates.csv", *options).accuracy > 0.99


def test_a_fraction_is_no_time(evaluate):
    assert evaluate("points-and-commas.csv", "--decimal", ",").model.kinds == {"v": "categorical"}


def test_a_workbooks_cells_keep_their_types(evaluate):
    timed = evaluate("time-and-duration.xlsx")
    assert timed.model.kinds == {"Time": "time", "Handle time": "continuous"}
    assert timed.accuracy > 0.98
    assert evaluate("midnight.xlsx").model.describe().counts("At.hour").keys() == {"0", "9"}
    book = openpyxl.load_workbook("typed-numbers.xlsx")
    book.active["B3"] = 1.5
    book.save("both.xlsx")
    for name in ("typed-numbers.xlsx", "both.xlsx"):
        description = evaluate(name, "--decimal", ",").model.describe()
        assert description.moments("weight")["a"].mean == 20.125
        assert description.moments("price_as_text")["b"].mean == 20.5
    assert evaluate("typed-numbers.xlsx").model.describe().moments("weight")["a"].mean == 20.125


def test_long_decimals_stay_apart_and_equal_the_same_ints(evaluate):
    model = evaluate("decimal-ids.parquet").model
    assert len(model.describe().counts("merchant_id")) > 2
    assert model.answer_one({"merchant_id": 1234567890123456790})[::2] == ("b", {})


@pytest.mark.parametrize(
    ("name", "label", "rows", "classes", "remark"),
    [
        ("hidden-sheet.xlsx", "y", 10, {"c", "d"}, ""),
        ("unsaved-formulas.xlsx", "y", 5, {"a", "b"}, "without any value: ['Total']"),
        ("footnote.xlsx", "Team", 3, {"red", "blue"}, "footer: 'Source: staff survey'"),
        ("footer.csv", "Case Origin", 3, {"Web", "Phone"}, "line 7 and those below"),
        ("repeated-columns.csv", "Priority", 2, {"High", "Low"}, "text: Summary, Comment"),
        ("records.json", "ok", 2, {"yes", "no"}, "eventName"),
        ("api-page.json", "status", 2, None, "subject"),
        ("errors.csv", "y", 5, {"a", "b"}, "continuous: Ratio"),
        ("binary-strings.parquet", "y", 10, {"a", "b"}, "categorical: country"),
        ("folder.parquet", "y", 4, {"a", "b"}, ""),
        ("stream.arrow", "y", 40, {"a", "b"}, ""),
        ("spellings.jsonl", "y", 6, {"a", "b"}, "'VISA' and 'visa'"),
    ],
)
def test_an_export_is_read_whole_and_fed_once(
    evaluate, client, cli, name, label, rows, classes, remark
):
    result = evaluate(name, label=label)
    assert result.model.learned == rows
    assert classes in (None, result.model.class_counts.keys())
    assert remark in result.err
    for _ in range(2):
        cli("feed", name, "--label", label)
    assert_same_bits(client.snapshot(), result.model)


def test_repeated_columns_are_a_list(evaluate):
    model = evaluate("repeated-columns.csv", label="Priority").model
    assert model.describe().counts("Labels").keys() == {"auth", "mobile", "docs"}


def test_a_sparse_row_below_a_blank_one_is_no_footer_if_the_table_goes_on(evaluate, tmp_path):
    (path := tmp_path / "rows.csv").write_text("x,y\n1,a\n\n,b\n2,a\n")
    assert evaluate(path).model.class_counts == {"a": 2, "b": 1}


@pytest.mark.parametrize("name", ["ARFF", "LIBSVM", "fastText"])
def test_a_format_that_is_not_read_is_named(cli, name):
    assert name in cli("evaluate", f"other.{name.lower()}", "--label", "y", code=1).err


def test_a_markdown_fence_and_a_labels_full_stop_are_named(cli, evaluate, tmp_path):
    (path := tmp_path / "rows.csv").write_text("```csv\nx,y\n1,ok\n```\n")
    assert "Markdown" in cli("evaluate", path, "--label", "y", code=1).err
    path.write_text("x,y\n1,ok\n2,ok.\n")
    assert "'ok' and 'ok.' differ only in a full stop" in evaluate(path).err
