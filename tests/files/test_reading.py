"""A file gives the same rows however it was saved, or a message that names the line."""

import datetime
import gzip
import io
import json
import random

import pandas as pd
import pytest

from streamnb import InvalidFile, NaiveBayes
from streamnb.files.dataset import Dataset
from streamnb.files.delimited import Delimited
from streamnb.files.lines import Lines
from streamnb.files.reading import Reading
from streamnb.files.structured import JsonLines
from streamnb.model.rows.frames import as_list, rows_of
from tests.rows import public

CLEAN = (
    "amount,zip,city,label\n1250.5,00501,Zürich,yes\n,10001,NA,no\n"
    "-3.25,02134,Oslo,yes\n7,10001,,no\n"
)
KINDS = {"amount": "continuous", "zip": "categorical", "city": "categorical"}
EXPECTED = [
    ({"amount": 1250.5, "zip": "00501", "city": "Zürich"}, "yes"),
    ({"zip": "10001", "city": "NA"}, "no"),
    ({"amount": -3.25, "zip": "02134", "city": "Oslo"}, "yes"),
    ({"amount": 7, "zip": "10001"}, "no"),
]
SEMICOLONS = CLEAN.replace(",", ";")
PARQUET = pd.DataFrame([x | {"label": y} for x, y in EXPECTED], list("abcd")).to_parquet()


@pytest.fixture
def read(tmp_path):
    def read(content, label="label", **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with Dataset(path, Reading(label, **options)) as dataset:
            dataset.rows = [
                ({name: value for name, value in x.items() if value is not None}, y)
                for chunk in dataset
                for x, y in zip(rows_of(chunk.rows), as_list(chunk.labels), strict=True)
            ]
        return dataset

    return read


AS_SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "grouped with points": SEMICOLONS.replace(".", ",").replace("1250", "1.250"),
    "grouped with spaces": SEMICOLONS.replace(".", ",").replace("1250,5", "1\u202f250,50 €"),
    "accounting": CLEAN.replace("1250.5", '"$1,250.50"').replace("-3.25", "($3.25)"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("yes\n", "yes\n\n,,,\n  \n"),
    "title": "Payments, by label\nlabel,,,\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "some trailing separators": CLEAN.replace("yes\n", "yes,\n"),
    "spaces": CLEAN.replace(",", " , ").replace("Oslo", '"Oslo"'),
    "question marks": CLEAN.replace("\n,", "\n?,").replace(",,", ",?,"),
    "NA": CLEAN.replace("\n,", "\nNA,"),
    "label in capitals": CLEAN.replace("label", "LABEL"),
    "joined files": CLEAN.replace("\n-3", "\namount,zip,city,label\n-3"),
    "pandas index": "".join(
        f"{i - 1 if i else ''},{line}" for i, line in enumerate(CLEAN.splitlines(True))
    ),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "JSON Lines": "".join(json.dumps(x | {"label": y}) + "\n\n" for x, y in EXPECTED),
    "events": "".join(json.dumps({"features": x, "label": y}) + "\n" for x, y in EXPECTED),
    "Parquet": PARQUET,
    "gzipped Parquet": gzip.compress(PARQUET, mtime=0),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, content):
    dataset = read(content)
    assert (dataset.rows, dataset.kinds) == (EXPECTED, KINDS)


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (
            CLEAN.replace("\n,", "\nunknown,"),
            "line 3: column 'amount' holds numbers but has 'unknown'.*--missing",
            {"missing": ["unknown"]},
        ),
        (CLEAN.replace(",", "^"), "there is no column 'label'", {"separator": "^"}),
    ],
    ids=range(5),
)
def test_the_message_names_the_option_that_settles_it(read, content, message, option):
    with pytest.raises(InvalidFile, match=message):
        read(content)
    assert read(content, **option).rows == EXPECTED


@pytest.mark.parametrize(
    ("cell", "separator", "point", "comma"),
    [('"1,234"', ",", 1234, 1.234), ("1.234", ";", 1.234, 1234)],
)
def test_a_number_that_can_be_read_two_ways_is_not_guessed(read, cell, separator, point, comma):
    content = f"x{separator}label\n7{separator}a\n{cell}{separator}b\n"
    with pytest.raises(InvalidFile, match=r"line 3.*--decimal"):
        read(content)
    assert [read(content, decimal=mark).rows[1][0]["x"] for mark in ".,"] == [point, comma]


def test_a_file_without_a_header(read):
    content = "5.1,3.5,setosa\n4.9,3.0,virginica\n"
    with pytest.raises(InvalidFile, match="--no-header"):
        read(content, "setosa")
    assert read(content, "3", header=False).rows[0] == ({"1": 5.1, "2": 3.5}, "setosa")


def test_a_header_with_an_unnamed_index_is_not_taken_for_a_title(read):
    assert read(",x,label\n0,5,a\n1,6,b\n").rows == [({"x": 5}, "a"), ({"x": 6}, "b")]


def test_quotes_as_ordinary_text(read):
    content = 'text\tlabel\n"Hi" he said\tham\n'
    with pytest.raises(InvalidFile, match=r"line 2.*--no-quoting"):
        read(content)
    assert read(content, quoting=False).rows == [({"text": '"Hi" he said'}, "ham")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("x,label\n", "no rows"),
        ("x,label\n1,\n", "no row has a label"),
        ("x,y,label\n1,2,a\n3,b\n4,5,a\n", "line 3 has 2 cells"),
        ('x,label\n"1\n2",a\n1,a,extra\n1,a\n', "line 4 has 3 cells"),
        ('x,label\n1,a\n"2,b\n3,a\n', "line 3: the quotes"),
        ("x,x,label\n1,2,a\n", "two columns are named 'x'"),
        ("label\na\n", "no column for features"),
        ("x,label\n1,a\n2,a\n1e200,b\n", "line 4: feature 'x'"),
        ("x,label\n" + "1,a\n" * 9000 + "inf,b\n", "line 9002: feature 'x'"),
        ('{"x":1,"label":"a"}\n{"x":\n', "line 2 is not JSON"),
        ('[{"x":1,"label":"a"}, 3]', "item 2 of the array"),
        (
            '{"x":1,"label":"a"}\n{"x":2,"label":"a"}\n{"x":1e200,"label":"a"}\n',
            "line 3: feature 'x'",
        ),
        ('{"a.b":1,"a":{"b":2},"label":"a"}\n', "two columns are named 'a.b'"),
        (AS_SAVED["gzip"][:-9], "cut short"),
        (PARQUET[:-9], "cut short"),
        (b"PK\x03\x04....", "zip archive"),
    ],
    ids=range(17),
)
def test_a_broken_file_gets_its_cause(read, content, message):
    with pytest.raises(InvalidFile, match=message):
        read(content)


def test_kinds_are_inferred_and_can_be_overridden(read):
    table = pd.DataFrame(
        {
            "order_id": range(100),
            "shop_id": [7, 8] * 50,
            "reference": [f"A-{i}" for i in range(100)],
            "day": [datetime.date(2026, 1, 1 + i % 9) for i in range(100)],
            "created_at": range(1_800_000_000, 1_800_000_100),
            "count": range(100),
            "doors": ["2", "4", "4", "more"] * 25,
            "subject": ["thanks", "my card does not work"] * 50,
            "label": "a",
        }
    )
    kinds = dict(
        zip(
            table,
            [
                "ignore",
                "categorical",
                "ignore",
                "time",
                "time",
                "continuous",
                "categorical",
                "text",
            ],
            strict=False,
        )
    )
    for content in (table.to_csv(index=False), table.to_parquet()):
        assert read(content).kinds == kinds
        assert read(content, kinds={"COUNT": "ignore"}).kinds == kinds | {"count": "ignore"}
    with pytest.raises(InvalidFile, match="'cuont'"):
        read(content, kinds={"cuont": "ignore"})


def test_a_column_that_starts_empty_takes_its_kind_later(read):
    dataset = read("x,y,label\n" + "1,NA,a\n" * 9000 + "1,2.5,b\n")
    assert (dataset.kinds["y"], dataset.rows[-1][0]["y"]) == ("continuous", 2.5)


def test_labels_are_spelled_as_in_json_whatever_else_is_in_their_column(read):
    rows = read("b,label\n1,1.0\n2,TRUE\n3,other\n").rows
    assert [y for _, y in rows] == ["1", "true", "other"]


def test_categories_that_look_alike_are_pointed_out(read):
    (remark,) = read("city,label\nNew York,a\nnew\u00a0york,b\n").remarks()
    assert "separate values of 'city'" in remark


def test_in_json_quoted_decimals_are_numbers_and_quoted_whole_numbers_are_codes(read):
    content = "".join(
        json.dumps({"x": f"{i}.5", "zip": "10001", "label": "a"}) + "\n" for i in range(60)
    )
    assert read(content).kinds == {"x": "continuous", "zip": "categorical"}


def test_labels_that_look_alike_and_rows_without_one_are_pointed_out(read):
    alike, unlabelled = read("x,label\n1,Not spam\n2,not  spam\n3,\n4,?\n").remarks()
    assert "'Not spam' and 'not  spam'" in alike
    assert unlabelled.endswith(": 2")


@pytest.mark.parametrize(
    ("name", "label", "option", "rows", "accuracy"),
    [
        ("bank-semicolons", "y", [], 4521, 0.85),
        ("horse-colic-no-header", "24", ["--no-header"], 300, 0.7),
        ("sms-latin1", "v1", ["--encoding", "cp1252"], 5572, 0.98),
        ("telco-blank-cells", "churn", [], 7043, 0.72),
        ("watermelon-bom", "好瓜", [], 17, 0.7),
        ("watermelon-gbk", "好瓜", ["--encoding", "gbk"], 17, 0.7),
    ],
)
def test_public_files_as_they_were_saved(cli, name, label, option, rows, accuracy):
    command = "evaluate", public(f"as-saved/{name}.csv"), "--label", label, "--json"
    if option:
        assert option[0] in cli(*command, code=1).err
    result = json.loads(cli(*command, *option).out)
    assert result["rows"] == rows
    assert result["accuracy"] > accuracy


def test_arrow_and_the_csv_module_read_alike(monkeypatch):
    monkeypatch.setattr("streamnb.files.delimited.HEAD_LINES", 1)
    chance = random.Random(0)
    outcomes = set()
    odd = ["", " ", "a", "b", "\\", "\0", "\ufeff", "\xa0é", '"', '""', '"x,y"', '"x""y"', '"x\ny"']
    odd += [' "x"', '"x" ', 'x"y', ",", "\n", "\r", "NULL", "'x'", "\x1c", "\u2028"]

    def outcome(text, quoting):
        lines = Lines(io.StringIO(text, newline=""))
        try:
            reading = Reading(separator=",", quoting=quoting)
            chunks = list(Delimited(lines, reading, bool).chunks())
        except InvalidFile as error:
            return str(error)
        outcomes.update(type(chunk.lines) for chunk in chunks)
        return [
            each
            for table, numbers, _ in chunks
            for each in zip(numbers, table.to_pylist(), strict=True)
        ]

    for _ in range(1500):
        rows = [[chance.choice(odd) if chance.random() < 0.3 else "1" for _ in "ab"] for _ in "xy"]
        end = chance.choice(["\n", "\r\n", "\r"])
        quoting = chance.random() < 0.8
        text = end.join(map(",".join, ["ab", *rows])) + chance.choice([end, ""])
        found = outcome(text, quoting)
        with monkeypatch.context() as patch:
            patch.setattr(Delimited, "_regular_rows", lambda *_: None)
            assert found == outcome(text, quoting), repr(text)
    assert outcomes == {range, list}  # Each of the two was used.


def test_lines_are_counted_across_regular_and_irregular_chunks(read):
    rows = ["1,x,yes"] * 30_000
    rows[9_000] = '1,"two\nlines",no\n'
    rows[29_000] = "stray,x,no"
    with pytest.raises(InvalidFile, match="line 29004: column 'n' holds numbers"):
        read("\n".join(["n,c,label", *rows]))


@pytest.mark.parametrize("name", ["rows.jsonl", "ROWS.NDJSON"])
@pytest.mark.parametrize(
    ("first_line", "cause"),
    [("# exported", "line 1 is not JSON"), ("```json", "Markdown code fence")],
)
def test_json_lines_under_a_stray_line_are_not_taken_for_csv(tmp_path, name, first_line, cause):
    path = tmp_path / name
    path.write_text(first_line + '\n{"x":1,"label":"a"}\n')
    with pytest.raises(InvalidFile, match=cause):
        Dataset(path, Reading("label"))


ODD_LINES = {
    "csv": [
        *('7,"two\nlines",x,a', "", ",,,", "n,note,c,label", "NA,,?,b", '" 8 ","a ""b""", y ,a'),
        *("2.5,é,TRUE,", "$9,x,NULL,b", "\ufeffn,note,c,label", "3,x,y,a\r"),
    ],
    "jsonl": [
        *(
            "",
            '{"n":2.5,"label":"a"}',
            '{"n":"3.5","c":7,"label":"b"}',
            '{"n":NaN,"new":[1],"label":"a"}',
        ),
        *('{"label":null}', ' {"c":"\\u00e9","n":1,"n":2,"label":"a"} ', '{"c":"","label":"b"}\r'),
    ],
}


@pytest.mark.parametrize("keeps_text", [True, False])
@pytest.mark.parametrize("shape", ["csv", "jsonl", "events", "csv.gz"])
def test_reading_ahead_changes_no_row_line_or_digest(tmp_path, monkeypatch, shape, keeps_text):
    chance = random.Random(0)
    is_csv = "csv" in shape
    rows = [
        {"n": i, "note": "a b c d", "c": f"v{i % 3}", "label": "ab"[i % 2]} for i in range(12_000)
    ]
    lines = [",".join(map(str, row.values())) if is_csv else json.dumps(row) for row in rows]
    if shape == "events":
        lines = [json.dumps({"label": row.pop("label"), "features": row}) for row in rows]
    else:
        odd_lines = ODD_LINES["csv" if is_csv else "jsonl"]
        for odd in odd_lines * 3:
            lines.insert(chance.randrange(8200, len(lines)), odd)
    header = "n,note,c,label\n" if is_csv else ""
    data = ("\ufeff" + header + "\n".join(lines)).encode()
    path = tmp_path / "rows"
    path.write_bytes(gzip.compress(data) if shape == "csv.gz" else data)

    def outcome():
        model = NaiveBayes()
        numbers = []
        content = b""
        with Dataset(
            path, Reading(None if shape == "events" else "label"), keeps_text=keeps_text
        ) as dataset:
            for chunk in dataset:
                model.learn_many(chunk.rows, chunk.labels)
                numbers += chunk.lines
                content += chunk.content() if keeps_text else b""
                sizes.append(len(chunk.rows))
        return model.to_bytes(), numbers, content, dataset.remarks()

    monkeypatch.setattr("streamnb.files.ahead.BLOCK_BYTES", 700)
    sizes = []
    ahead = outcome()
    assert len(sizes) > 50
    monkeypatch.setattr(Lines, "read_ahead", lambda *_: None)
    assert ahead == outcome()


@pytest.mark.parametrize("block", [b'null\n{"x":1}\n', b'{"x":1}\nnull\n'])
def test_arrow_never_gets_a_line_that_is_no_object(block, monkeypatch):
    monkeypatch.setattr("pyarrow.json.read_json", lambda *_: pytest.fail("pyarrow 21 would crash"))
    assert JsonLines(None, keeps_text=False)._regular_rows(block) is None
