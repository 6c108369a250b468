"""Do the job of `slm prepare` with tiktoken or Hugging Face's tokenizers, and print what it took.

Reads JSON Lines files (plain or compressed), encodes each document on all cores, appends end-of-text
and writes the ids as uint16. The clock covers loading the tokenizer, reading, encoding and writing,
but not Python's start or its imports. encode_s is the library's batch call alone.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow.json  # type: ignore[import-untyped]
import tiktoken
import tokenizers

END_OF_TEXT = "<|endoftext|>"
Encode = Callable[[list[str]], list[npt.ArrayLike]]


def hugging_face(path: Path) -> tuple[Encode, int]:
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    if not hasattr(tokenizer, "compile"):  # before version 1
        tokenizer.encode_special_tokens = True
        return lambda texts: [e.ids for e in tokenizer.encode_batch_fast(texts)], tokenizer.token_to_id(END_OF_TEXT)
    compiled = tokenizer.compile()

    def encode(texts: list[str]) -> list[npt.ArrayLike]:
        # DLPack hands the ids over without making a Python int of each.
        return [np.from_dlpack(e.ids_dlpack) for e in compiled.encode_batch(texts, encode_special_tokens=True)]

    return encode, compiled.token_to_id(END_OF_TEXT)


def tik_token(path: Path) -> tuple[Encode, int]:
    vocabulary: dict[str, int] = json.loads(path.read_bytes())["model"]["vocab"]
    end = vocabulary.pop(END_OF_TEXT)
    visible = [b for b in range(256) if b > 0x20 and not 0x7F <= b <= 0xA0 and b != 0xAD]
    byte_of = {chr(b): b for b in visible} | {chr(256 + i): b for i, b in enumerate(b for b in range(256) if b not in visible)}
    encoding = tiktoken.Encoding(
        path.stem,
        pat_str=r"""'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s""",
        mergeable_ranks={bytes(byte_of[letter] for letter in token): rank for token, rank in vocabulary.items()},
        special_tokens={},
    )
    pool = ThreadPoolExecutor(os.cpu_count())
    return lambda texts: list(pool.map(lambda text: encoding.encode_to_numpy(text, disallowed_special=()), texts)), end


def main() -> None:
    libraries = {"tokenizers": (hugging_face, tokenizers.__version__), "tiktoken": (tik_token, version("tiktoken"))}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("library", choices=libraries)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--tokenizer", type=Path, required=True, help="a tokenizer.json, such as a prepared folder's")
    parser.add_argument("--out", type=Path, required=True, help="the file for the ids")
    args = parser.parse_args()

    start, cpu_start = time.perf_counter(), time.process_time()
    load, library_version = libraries[args.library]
    encode, end = load(args.tokenizer)
    ending = np.array([end], np.uint16)
    tokens, encoding = 0, 0.0
    with args.out.open("wb") as out:
        for file in args.files:
            texts = pyarrow.json.read_json(file)["text"].to_pylist()
            before = time.perf_counter()
            documents = encode(texts)
            encoding += time.perf_counter() - before
            ids = np.concatenate([part for document in documents for part in (document, ending)], dtype=np.uint16, casting="unsafe")
            ids.tofile(out)
            tokens += len(ids)
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    print(json.dumps({"version": library_version, "tokens": tokens, "wall_s": wall, "cpu_s": cpu, "encode_s": encoding}))


if __name__ == "__main__":
    main()
