"""Writes reference.json: six steps of PyTorch's AdamW, and of Muon worked out on singular values."""

import json
from pathlib import Path

import torch

SHAPES = {"tall_a": (6, 3), "wide": (3, 5), "tall_b": (6, 3), "table": (6, 3), "vector": (4,)}
MATRICES = ("tall_a", "wide", "tall_b")
Tensors = dict[str, torch.Tensor]


def listed(tensors: Tensors) -> dict[str, list[float]]:
    return {name: [round(x, 9) for x in t.flatten().tolist()] for name, t in tensors.items()}


def orthogonalized(m: torch.Tensor) -> torch.Tensor:
    u, s, vh = torch.linalg.svd(m / (m.norm() + 1e-7), full_matrices=False)
    for _ in range(5):
        s = 3.4445 * s - 4.7750 * s**3 + 2.0315 * s**5
    return u * s @ vh * max(1, m.shape[0] / m.shape[1]) ** 0.5


def train(first: Tensors, steps: list[tuple[float, Tensors]], muon: tuple[str, ...]) -> list[dict[str, list[float]]]:
    weights = {name: t.clone() for name, t in first.items()}
    momenta = {name: torch.zeros_like(first[name]) for name in muon}
    base = [t for name, t in weights.items() if name != "vector" and name not in muon]
    adam = torch.optim.AdamW([{"params": base, "weight_decay": 0.1}, {"params": [weights["vector"]], "weight_decay": 0}], betas=(0.9, 0.95))
    results = []
    for scale, gradients in steps:
        for name, t in weights.items():
            t.grad = gradients[name].clone()
        torch.nn.utils.clip_grad_norm_(weights.values(), 6)
        adam.param_groups[0]["lr"], adam.param_groups[1]["lr"] = 0.02 * scale, 0.07 * scale
        adam.step()
        for name in muon:
            grad = weights[name].grad
            assert grad is not None
            direction = orthogonalized(grad.lerp(momenta[name].lerp_(grad, 0.05), 0.95))
            weights[name].mul_(1 - 0.05 * scale * 0.1).sub_(0.05 * scale * direction)
        results.append(listed(weights))
    return results


def drawn(size: float) -> Tensors:
    return {name: size * torch.randn(shape).double() for name, shape in SHAPES.items()}


torch.manual_seed(0)
start = drawn(1)
plan = [(scale, drawn(size)) for scale, size in [(0.5, 1), (1, 0.2), (1, 3), (0.75, 0.5), (0.5, 1), (0.25, 0.1)]]  # some are clipped
after = zip(train(start, plan, ()), train(start, plan, MATRICES))
Path(__file__).with_suffix(".json").write_text(json.dumps({
    "first": listed(start),
    "steps": [{"scale": s, "gradients": listed(g), "after": {"adamw": a, "muon": m}} for (s, g), (a, m) in zip(plan, after)],
}) + "\n")
