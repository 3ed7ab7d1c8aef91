"""Sentence embeddings on the CPU, from all-MiniLM-L6-v2. The first call downloads it (90 MB).

pip install onnxruntime 'tokenizers>=1' huggingface_hub
python docs/examples/embed.py "Where is my refund?"
"""

import functools
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

MODEL = "Xenova/all-MiniLM-L6-v2"
AT_ONCE = 64


@functools.cache
def load():
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = Padding()
    tokenizer.truncation = Truncation(256)
    network = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    return tokenizer.compile(), network


def embed(texts):
    """A row of 384 numbers for each text: the mean of its tokens' vectors, with a length of 1."""
    tokenizer, network = load()
    sums = []
    for start in range(0, len(texts), AT_ONCE):
        encoded = tokenizer.encode_batch(list(texts[start : start + AT_ONCE]))
        ids = np.array([each.ids for each in encoded], np.int64)
        mask = np.array([each.attention_mask for each in encoded], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        tokens = network.run(None, inputs)[0]
        sums.append((tokens * mask[..., None]).sum(axis=1, dtype=np.float32))
    vectors = np.concatenate(sums)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


if __name__ == "__main__":
    for vector in embed(sys.argv[1:]):
        print(vector.tolist())
