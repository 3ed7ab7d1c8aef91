import json
import random
import struct

import numpy as np
import pyarrow as pa
import pytest

from streamnb import InvalidRow
from streamnb.wire.arrow import _field, _target, read_table
from streamnb.wire.batches import event_parts
from streamnb.wire.keys import Keys
from tests.rows import assert_same_bits, learned, mixed_rows, split
from tests.servers import eventually

KEYS = Keys("default")
ROWS = mixed_rows(40)
FIELDS = [
    "json",
    "jsonl",
    "arrow",
    "late",
    "label",
    "prediction",
    "history",
    "orphan",
    "bad_label",
    "note",
    "configure",
    "declare",
    "restore",
    "ask",
    "mark",
    "file",
    "progress",
    "producer",
    "seq",
]
KEYS_IN_JSON = [
    "features",
    "label",
    "id",
    "weight",
    "reply",
    "after",
    "explain",
    "timeout",
    "forget",
    "x",
    "note",
    "config",
    "drop",
    "lost",
]


def any_json(chance, depth=0):
    if depth > 2 or (depth and chance.random() < 0.6):
        return chance.choice(
            [None, True, -1, 0.5, 1e308, 10**30, float("inf"), "", "me", "1-1", "\ud800", "\0"]
        )
    if chance.random() < 0.15:
        return [any_json(chance, depth + 1) for _ in range(chance.randrange(3))]
    return {
        key: any_json(chance, depth + 1) for key in chance.sample(KEYS_IN_JSON, chance.randrange(4))
    }


def damaged(chance, data):
    data = bytearray(data)
    for _ in range(chance.randint(1, 4)):
        data[chance.randrange(len(data))] = chance.choice([0, 255, 128, chance.randrange(256)])
    return bytes(data[: chance.choice([None, None, chance.randrange(len(data))])])


def test_no_entry_on_any_stream_stops_the_worker_or_touches_the_model(
    server, start_process, connect
):
    worker = start_process(server.url).serving()
    client = connect(server.url)
    chance = random.Random(0)
    client.configure({"labels": list("abc"), "limits": {"dead_letters": 100_000}})
    client.learn_many(*split(ROWS))
    ((_, arrow, _),) = event_parts(pa.Table.from_pylist(split(ROWS)[0][:8]), ["not allowed"] * 8)
    assert pa.types.is_dictionary(pa.ipc.open_stream(arrow).schema.field("colour").type)
    snapshot = learned(ROWS).to_bytes()
    makers = (
        lambda: chance.randbytes(chance.randrange(40)),
        lambda: json.dumps(any_json(chance)),
        lambda: json.dumps(
            {
                "reply": "me",
                "features": any_json(chance),
                chance.choice(KEYS_IN_JSON): any_json(chance, 1),
            }
        ),
        lambda: damaged(chance, arrow),
        lambda: damaged(chance, snapshot)[1:],
    )
    pipeline = server.redis.pipeline(transaction=False)
    for _ in range(3000):
        for stream in (KEYS.events, KEYS.requests, KEYS.labels):
            names = (
                ["json"] if chance.random() < 0.4 else chance.sample(FIELDS, chance.randint(1, 4))
            )
            pipeline.xadd(stream, {name: chance.choice(makers)() for name in names})
        pipeline.xadd(KEYS.events, {"arrow": damaged(chance, arrow)})
        pipeline.xadd(KEYS.requests, {"json": '{"reply":"me"}', "arrow": damaged(chance, arrow)})
    pipeline.execute()
    eventually(lambda: worker.process.poll() is not None or not client.status()["backlog"])
    assert client.predict(ROWS[0][0]).proba == learned(ROWS).predict_proba_one(ROWS[0][0]), (
        worker.log
    )
    assert_same_bits(client.snapshot(), learned(ROWS))
    assert client.status()["rejected"] > 6000
    assert "Traceback" not in worker.log
    assert len(worker.log.splitlines()) < 30


def serialised(table, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def with_buffers(offsets, text):
    column = pa.Array.from_buffers(
        pa.string(),
        len(offsets) - 1,
        [None, pa.py_buffer(np.array(offsets, np.int32)), pa.py_buffer(text)],
    )
    return serialised(pa.Table.from_batches([pa.RecordBatch.from_arrays([column], ["t"])]))


def coded(codes, values):
    return pa.table({"c": pa.DictionaryArray.from_arrays(codes, values, safe=False)})


def with_compressed_dictionary():
    table = coded([0], ["a" * 1000])
    streams = serialised(table), serialised(table, compression="zstd")
    plain, packed = (
        [each.serialize() for each in pa.MessageReader.open_stream(s)] for s in streams
    )
    return b"".join([plain[0], packed[1], plain[2]])


def big_endian():
    """pyarrow writes none, so the schema's table gets a new layout with its first field set."""
    schema, batch = pa.MessageReader.open_stream(serialised(pa.table({"x": [1.5]})))
    metadata = bytearray(schema.metadata)
    table = _target(metadata, _field(metadata, _target(metadata, 0), 2))
    old = table - struct.unpack_from("<i", metadata, table)[0]
    layout = metadata[old : old + metadata[old]].ljust(16, b"\0")
    struct.pack_into("<H", layout, 4, len(metadata) - table)
    struct.pack_into("<i", metadata, table, table - len(metadata) - 8)
    metadata += struct.pack("<q", 1) + layout
    return b"".join([struct.pack("<2i", -1, len(metadata)), metadata, batch.serialize()])


def with_a_delta():
    first = pa.record_batch({name: coded([0], ["a"])["c"].chunk(0) for name in "xy"})
    second = first.set_column(0, "x", coded([1], ["a", "b"])["c"].chunk(0))
    stream = serialised(pa.Table.from_batches([first, second]), emit_dictionary_deltas=True)
    schema, x, _, _, delta, batch = pa.MessageReader.open_stream(stream)
    return b"".join(each.serialize() for each in (schema, x, delta, batch))


def test_a_long_value_that_is_rare_does_not_count_for_every_row():
    table = coded([0] * 999 + [1], ["a", "b" * 5000])
    assert read_table(serialised(table), 1000, 20_000).to_pylist() == table.to_pylist()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (serialised(pa.table({"x": np.zeros(1000)}), compression="zstd"), "without compression"),
        (serialised(pa.table({"x": pa.nulls(10**9)})), "limits.batch_rows"),
        (serialised(pa.table({str(i): pa.nulls(1000) for i in range(200)})), "limits.batch_bytes"),
        (
            serialised(pa.table({"x": [[1]]})),
            "not numbers, booleans, strings or vectors",
        ),
        (with_buffers([0, 3, 1, 4], b"abcd"), "[Oo]ffset"),
        (pa.record_batch({"x": [1]}).serialize().to_pybytes() * 2, "must hold a schema"),
        (with_buffers([0, 2], b"\xff\xfe"), "UTF8"),
        (serialised(coded([0, 2], ["a", "b"])), "out of bounds"),
        (serialised(coded([0, -1], ["a", "b"])), "out of bounds"),
        (serialised(coded([0] * 1000, ["a" * 21])), "limits.batch_bytes"),
        (serialised(coded([0], [1.5])), "not numbers, booleans, strings or vectors"),
        (with_compressed_dictionary(), "without compression"),
        (big_endian(), "little-endian"),
        (with_a_delta(), "delta"),
    ],
    ids=range(14),
)
def test_a_batch_that_would_inflate_or_mislead_a_kernel_is_refused(data, message):
    with pytest.raises(InvalidRow, match=message):
        read_table(data, max_rows=1000, max_bytes=20_000)
