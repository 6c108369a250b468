"""Time greedy generation in the PyTorch baseline; prints one JSON line.

  uncached  the whole text again for every token: how both models' authors generate
  cached    keys, values, convolution history and tracker state are kept, and everything
            that depends on the weights alone is computed beforehand
  compiled  cached plus torch.compile; on CUDA the prompt and the step are CUDA graphs too,
            and no token goes to the host until the last
  tuned     compiled plus coordinate descent, which turns matrix-vector products into tuned sums
"""

import argparse
import json
import math
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

import models


class Place(NamedTuple):
    """Where a call's tokens lie in the cache. Eager code slices up to `end`; compiled code masks."""

    positions: Tensor
    end: int | None
    cos: Tensor
    sin: Tensor


def norm(x: Tensor, gain: Tensor | None = None) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], gain, 1e-6)


def attend(qk: Tensor, v: Tensor, keys: Tensor, values: Tensor, at: Place) -> Tensor:
    """qk is [B,T,2,H,D], normalised, and v is [B,T,H,D]. The caches are [B,H,capacity,D]."""
    qk = torch.addcmul(qk * at.cos, qk.unflatten(-1, (-1, 2)).flip(-1).flatten(-2), at.sin)
    q, k = qk.permute(2, 0, 3, 1, 4)
    v = v.transpose(1, 2)
    keys.index_copy_(2, at.positions, k)
    values.index_copy_(2, at.positions, v)
    if q.shape[2] > 1:
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    elif at.end is not None:
        y = F.scaled_dot_product_attention(q, keys[:, :, :at.end], values[:, :, :at.end])
    else:  # as sums, which the compiler fuses
        scores = (q.float() * keys).sum(-1, keepdim=True) / math.sqrt(q.shape[-1])
        later = torch.arange(keys.shape[2], device=q.device)[:, None] > at.positions
        y = (scores.masked_fill(later, -math.inf).softmax(2) * values).sum(2, keepdim=True).to(q.dtype)
    return y.transpose(1, 2).flatten(2)


def conv(x: Tensor, taps: Tensor, history: Tensor) -> Tensor:
    """taps is [kernel,C] and history [B,kernel-1,C]."""
    length, window = x.shape[1], torch.cat([history, x], 1)
    history.copy_(window[:, length:])
    if length == 1:
        return (window * taps).sum(1, keepdim=True)
    y = window[:, :length] * taps[0]
    for j in range(1, len(taps)):
        y = torch.addcmul(y, window[:, j:j + length], taps[j])
    return y


def neon_block(x: Tensor, w: list[Tensor], state: list[Tensor], at: Place) -> Tensor:
    ln1, c_attn, taps, qk_norm, c_proj, ln2, gate_taps, gate, up, down = w
    keys, values, history, gate_history = state
    y = conv(F.linear(norm(x, ln1), c_attn), taps, history).unflatten(-1, (4, keys.shape[1], -1))
    attended = attend(norm(y[:, :, :2]) * qk_norm, y[:, :, 2], keys, values, at)
    x = x + F.linear(y[:, :, 3].flatten(2).sigmoid() * attended, c_proj)
    h = norm(x, ln2)
    return x + F.linear(F.silu(F.linear(conv(h, gate_taps, gate_history), gate)) * F.linear(h, up), down)


def delta_linear(x: Tensor, w: list[Tensor], scale: Tensor) -> Tensor:
    """w is the base with the column waves below it, and then the row waves if there are any."""
    y = F.linear(x, w[0])
    if len(w) == 1:
        return y
    base, z = y.split(list(w[1].shape), -1)
    return base + F.linear(z * scale, w[1])


def delta_pass(x: Tensor, gains: list[Tensor], w: list[list[Tensor]], scales: Tensor, state: list[Tensor], at: Place) -> Tensor:
    attention, up, down = scales
    y = delta_linear(norm(x, gains[0]), w[0], attention).unflatten(-1, (3, state[0].shape[1], -1))
    x = x + delta_linear(attend(norm(y[:, :, :2]), y[:, :, 2], state[0], state[1], at), w[1], attention)
    gate, value = delta_linear(norm(x, gains[1]), w[2], up).chunk(2, -1)
    return x + delta_linear(F.silu(gate) * value, w[3], down)


def track(x: Tensor, w: list[Tensor], matrices: Tensor) -> Tensor:
    """The multipliers of one document. matrices [B,H,16,16] is the tracker's state."""
    inputs, biases, state_norm, project, output_norm = w
    value, gate, forget = F.linear(x, inputs, biases).float().unflatten(-1, (3, -1, 16)).unbind(2)
    value, forget = value * gate.sigmoid(), forget.sigmoid().clamp(min=1e-6)
    if x.shape[1] == 1:
        out = matrices.copy_(forget[:, 0, :, :, None] * matrices + value[:, 0, :, None]).sum(-2)[:, None]
    else:
        whole = models.track_chunked if x.shape[1] % 32 == 0 else models.track_stepwise
        out, decay = whole(value, forget, x.new_zeros(x.shape[:2], dtype=torch.long)), forget.log().cumsum(1)
        matrices.copy_(torch.einsum("bthi,bthj->bhij", (decay[:, -1:] - decay).exp(), value))
    return 1 + norm(F.linear(norm(out.flatten(2).to(x.dtype), state_norm), project), output_norm)


def predict(x: Tensor, gain: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    logits = F.linear(norm(x[:, -1], gain), table)
    return logits, logits.argmax(-1, keepdim=True)


class Decoder:
    """A model of models.py with its weights laid out for decoding, and its memory."""

    def __init__(self, net: models.Neon | models.DeltaSLM, batch: int, capacity: int, dtype: torch.dtype, compiled: bool) -> None:
        self.net, self.batch, self.capacity, self.dtype, self.compiled = net, batch, capacity, dtype, compiled
        self.device, self.head_size = next(net.parameters()).device, net.config["width"] // net.config["heads"]
        self.block, self.one_pass, self.track, self.predict = neon_block, delta_pass, track, predict
        if compiled:  # one compiled layer serves them all
            self.block, self.one_pass = torch.compile(neon_block, dynamic=False), torch.compile(delta_pass, dynamic=False)
            self.track, self.predict = torch.compile(track, dynamic=False), torch.compile(predict, dynamic=False)
        cos, sin = models.Rope(net.config, False, capacity).get_buffer("table")[:, :, None]
        if not net.config.get("rope", True):
            cos, sin = torch.ones_like(cos), torch.zeros_like(sin)
        self.rope = torch.stack([cos.repeat_interleave(2, -1), torch.stack([-sin, sin], -1).flatten(-2)]).to(self.device, dtype)
        self.histories: list[Tensor] = []
        weights = {name: w.detach() for name, w in net.named_parameters()}
        if isinstance(net, models.Neon):
            self.head = self.cast(weights["ln_f.weight"], weights["token_emb.weight"])
            self.blocks = [self.neon_block(weights, f"blocks.{i}.") for i in range(net.config["layers"])]
            self.stages = []
        else:
            self.head = self.cast(weights["final_norm.weight"], weights["embedding"])
            self.blocks, self.stages = [], [self.stage(stage) for stage in net.stages if isinstance(stage, models.Stage)]

    def cast(self, *weights: Tensor) -> list[Tensor]:
        return [w.detach().to(self.dtype).contiguous() for w in weights]

    def zeros(self, *shape: int) -> Tensor:
        return torch.zeros(self.batch, *shape, dtype=self.dtype, device=self.device)

    def cache(self) -> list[Tensor]:
        return [self.zeros(self.net.config["heads"], self.capacity, self.head_size) for _ in "kv"]

    def neon_block(self, weights: dict[str, Tensor], prefix: str) -> tuple[list[Tensor], list[Tensor]]:
        def w(name: str) -> Tensor:
            return weights[f"{prefix}{name}.weight"]

        taps, gate_taps = torch.cat([w(f"attn.conv_{n}") for n in "qkvi"])[:, 0].T, w("mlp.conv_gate")[:, 0].T
        histories = [self.zeros(len(t) - 1, t.shape[1]) for t in (taps, gate_taps)]
        self.histories += histories
        return self.cast(w("ln1"), w("attn.c_attn"), taps, torch.stack([w("attn.q_norm"), w("attn.k_norm")])[:, None], w("attn.c_proj"),
                         w("ln2"), gate_taps, w("mlp.c_gate_proj"), w("mlp.w1"), w("mlp.w2")), self.cache() + histories

    def stage(self, stage: models.Stage) -> tuple:
        w, config = dict(stage.named_parameters()), self.net.config
        token = torch.zeros(1, 1, config["width"], device=self.device)
        _, factors, depths = stage.prepare(token, token[..., 0])
        qkv, qkv_rows, output_rows, columns, up_rows, up_columns, down_rows, down_columns = factors
        matrices = [self.cast(base) if rows is None else self.cast(torch.cat([base, waves.T]), rows) for base, rows, waves in (
            (qkv, qkv_rows, columns), (w["output"], output_rows, columns), (w["up"], up_rows, up_columns), (w["down"], down_rows, down_columns))]
        tracker = None
        if config["tracker"]:
            inputs = torch.cat([w[f"tracker.{n}.weight"] for n in ("value", "input_gate", "forget_gate")])
            biases = F.pad(torch.cat([w[f"tracker.{n}_gate.bias"] for n in ("input", "forget")]), (config["state"], 0))
            rest = (w[f"tracker.{n}.weight"] for n in ("state_norm", "project", "output_norm"))
            tracker = self.cast(inputs, biases, *rest), self.zeros(config["state"] // 16, 16, 16).float()
            self.histories.append(tracker[1])
        gains = self.cast(w["attention_norm.weight"], w["mlp_norm.weight"])
        return gains, matrices, depths.to(self.dtype)[:, :, None, None], tracker, [self.cache() for _ in depths]

    def read(self, tokens: Tensor, positions: Tensor, end: int | None) -> tuple[Tensor, Tensor]:
        """Returns the logits after tokens [B,T], and the likeliest token [B,1]."""
        cos, sin = self.rope[:, positions]
        x, at = F.embedding(tokens, self.head[1]), Place(positions, None if self.compiled else end, cos, sin)
        for w, state in self.blocks:
            x = self.block(x, w, state, at)
        for gains, matrices, depths, tracker, caches in self.stages:
            for scales, state in zip(depths * self.track(x, *tracker) if tracker else depths, caches):
                x = self.one_pass(x, gains, matrices, scales, state, at)
        return self.predict(x, *self.head)

    def start(self, prompt: Tensor) -> tuple[Tensor, Tensor]:
        if self.histories:
            torch._foreach_zero_(self.histories)
        return self.read(prompt, torch.arange(prompt.shape[1], device=self.device), prompt.shape[1])


def captured(f: Callable[[], None]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        f()
    return graph.replay


def whole_pass(net: models.Neon | models.DeltaSLM, tokens: Tensor) -> Tensor:
    """The logits [B,vocab] after the last token, from models.py as it is."""
    if isinstance(net, models.Neon):
        return F.linear(net.hidden(tokens)[:, -1], net.get_parameter("token_emb.weight"))
    length = tokens.shape[1]
    tokens = F.pad(tokens, (0, -length % 32))  # so that the tracker runs in chunks
    return F.linear(net.hidden(tokens, torch.zeros_like(tokens))[:, length - 1], net.embedding)


def load(name: str) -> models.Neon | models.DeltaSLM:
    if name in ("neon213", "deltaslm"):
        return models.Neon(models.NEON213) if name == "neon213" else models.DeltaSLM(models.DELTASLM)
    config = json.loads(Path(name, "config.json").read_text())
    net = models.Neon(config) if config["architecture"] == "neon213" else models.DeltaSLM(config)
    net.load_state_dict(load_file(Path(name, "model.safetensors")))
    return net


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="neon213 or deltaslm with random weights, or a model folder with float weights")
    parser.add_argument("mode", choices=["uncached", "cached", "compiled", "tuned"])
    parser.add_argument("--dtype", choices=["fp32", "bf16"], default="fp32", help="uncached is always fp32")
    parser.add_argument("--no-mkldnn", action="store_true")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--prompt", type=int, default=128, help="the number of random tokens in the prompt")
    parser.add_argument("--ids", type=json.loads, help="a prompt, such as [1,2,3]; prints the new tokens and their logprobs")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--when-ready", help="shell command to run between compiling and timing")
    args = parser.parse_args()

    torch.manual_seed(0)
    cuda, compiled = torch.cuda.is_available(), args.mode in ("compiled", "tuned")
    device, net = "cuda" if cuda else "cpu", load(args.model)
    net.to(device)
    torch._C._set_mkldnn_enabled(not args.no_mkldnn)
    if args.mode == "tuned":
        from torch._inductor import config

        config.coordinate_descent_tuning = True
    if cuda:
        torch.cuda.set_stream(torch.cuda.Stream())  # graph capture needs a stream of its own
    prompt = (torch.tensor([args.ids]) if args.ids else torch.randint(net.config["vocab"], (args.batch, args.prompt))).to(device)
    batch, length = prompt.shape
    text, position, end = F.pad(prompt, (0, args.tokens)), prompt.new_zeros(1), length
    token, logits = prompt.new_zeros(batch, 1), torch.zeros(batch, net.config["vocab"], device=device)
    began = time.perf_counter()
    decoder = Decoder(net, batch, length + args.tokens, torch.bfloat16 if args.dtype == "bf16" else torch.float32, compiled)

    def keep(result: tuple[Tensor, Tensor]) -> None:
        logits.copy_(result[0])
        text.index_copy_(1, position, token.copy_(result[1]))

    def again() -> tuple[Tensor, Tensor]:
        scores = whole_pass(net, text[:, :end])
        return scores, scores.argmax(-1, keepdim=True)

    def read_prompt() -> None:
        position.fill_(length)
        keep(again() if args.mode == "uncached" else decoder.start(prompt))

    def read_token() -> None:
        result = again() if args.mode == "uncached" else decoder.read(token, position, end)
        position.add_(1)
        keep(result)

    first, step = read_prompt, read_token
    for _ in range(2):
        first()
        end = length + 1
        step()
    if cuda and compiled:
        first, step = captured(first), captured(step)

    def generate(logprobs: list[float] | None = None) -> tuple[float, float]:
        """Returns the milliseconds until the first token and the last."""
        nonlocal end
        start, prefill = time.perf_counter(), 0.0
        for end in range(length, length + args.tokens):
            if end == length:
                first()
                token.tolist()
                prefill = time.perf_counter() - start
            else:
                step()
            if logprobs is not None:
                logprobs.append(logits[0].log_softmax(0).max().item())
        text.tolist()
        return prefill * 1e3, (time.perf_counter() - start) * 1e3

    if args.ids:
        logprobs: list[float] = []
        generate(logprobs)
        print(json.dumps({"tokens": text[0, length:].tolist(), "logprobs": logprobs}))
        return
    ready = time.perf_counter() - began
    if args.when_ready:
        subprocess.run(args.when_ready, shell=True, check=True)
    times = [generate() for _ in range(args.runs)]
    total, want = min(t for _, t in times), whole_pass(net, text[:, :-1])
    print(json.dumps({
        "model": args.model, "mode": args.mode, "dtype": args.dtype, "mkldnn": not args.no_mkldnn, "ready_s": round(ready, 1),
        "tokens_per_s": round(1e3 * batch * args.tokens / total, 1), "total_ms": round(total, 2),
        "prefill_ms": round(min(p for p, _ in times), 2), "token_ms": round(min(t - p for p, t in times) / (args.tokens - 1), 3),
        "logit_error": round(((logits - want).norm() / want.norm()).item(), 6),  # of the last step, against models.py
    }))


if __name__ == "__main__":
    with torch.inference_mode():
        main()
