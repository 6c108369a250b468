"""Write small.json, a tokenizer with every feature that Parse supports, and expected.json, its ids in Hugging Face's library.

small.json's merges are those that the library's trainer learns from Opticks. Run it in this folder, with tokenizers 0.23.
"""

import json
import random
from pathlib import Path
from typing import Any

import tokenizers

library: Any = tokenizers
alphabet = library.pre_tokenizers.ByteLevel.alphabet()
trained = library.Tokenizer(library.models.BPE())
trained.pre_tokenizer = library.pre_tokenizers.ByteLevel(add_prefix_space=False)
trainer = library.trainers.BpeTrainer(vocab_size=599, initial_alphabet=alphabet, show_progress=False)
trained.train_from_iterator([Path("../../opticks/opticks.txt").read_text(encoding="utf-8")], trainer)

small = json.loads(trained.to_str())
for lacking, name in [("~", "[UNK]"), ("ð", "<|endoftext|>")]:  # their ids go to special tokens
    small["model"]["vocab"][name] = small["model"]["vocab"].pop(lacking)
small["model"]["unk_token"] = "[UNK]"
tokenizer = library.Tokenizer.from_str(json.dumps(small))
tokenizer.add_special_tokens(["[UNK]", "<|endoftext|>"])
tokenizer.add_tokens([library.AddedToken(text, normalized=text != "<tag>") for text in ["<tag>", "<t", "    ", "oftext", "é !"]])
tokenizer.save("small.json", pretty=False)
tokenizer.encode_special_tokens = True

generator = random.Random(1)
parts = [" ", " ", "  ", "\n", "\t", "\r\n", "'", "'s", "'ll", "'S", "the", "ing", " of", " Refraction", "a", "1", "23", ".", "!", "~", "\xa0"]
parts += ["\u3000", "\x85", "\x1c", "é", "東", "²", "🐕", "\u088f", "<|endoftext|>", "[UNK]", "<tag>", "<t", "eeeeeeeeeeeeeeeeeeeeeeeerrrr" * 3]
texts = ["".join(generator.choices(parts, k=length)) for length in [1, 3, 10, 40] * 15]
lines = [json.dumps({"text": text, "small": tokenizer.encode(text).ids}, separators=(",", ":")) for text in texts]
Path("expected.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
