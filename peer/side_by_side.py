"""Time slm's training step and the PyTorch baseline's on the same machine, and print a table.

Several programs compile at once, and each is then timed alone. On a GPU the
baseline is `bench.py tuned`; on a CPU it is the fastest of bench.py's modes.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Result = dict[str, Any]
NEON_TINY = {"vocab": 257, "width": 96, "heads": 3, "hidden": 256, "layers": 3, "kernel": 5}
DELTA_TINY = {"vocab": 257, "width": 96, "heads": 3, "hidden": 192, "order": 16, "state": 16, "passes": [4], "depth_cycles": [2],
              "frozen_embedding": False}
DEEP_24 = {"passes": [1] * 24, "depth_cycles": [2] * 24, "basis": "none", "tracker": False}


@dataclass
class Case:
    preset: str
    batch: int
    context: int
    steps: int  # that we time: enough for several calls to the GPU
    sizes: dict[str, int] = field(default_factory=dict)  # changed on both sides
    preset_sizes: Result = field(default_factory=dict)  # what the preset changes, for the baseline
    flags: tuple[str, ...] = ()  # for slm alone

    def ours(self, slm: str, device: str) -> list[str]:
        sizes = [f"--{name}={value}" for name, value in self.sizes.items()]
        return [slm, "bench", "train", "--json", f"--device={device}", f"--preset={self.preset}", f"--batch={self.batch}",
                f"--context={self.context}", f"--steps={self.steps}", *sizes, *self.flags]

    def baseline(self, mode: str, steps: int) -> list[str]:
        model = "neon213" if self.preset.startswith("neon") else "deltaslm"
        return [sys.executable, str(Path(__file__).with_name("bench.py")), model, mode, f"--batch={self.batch}", f"--context={self.context}",
                f"--steps={steps}", f"--config={json.dumps(self.preset_sizes | self.sizes)}"]


GPU_CASES = {
    "neon213": Case("neon213", 64, 256, 160),
    "deltaslm": Case("deltaslm", 8, 1024, 63),
    "deltaslm-recompute": Case("deltaslm", 8, 1024, 48, flags=("--recompute",)),
    "kernel-1": Case("neon213", 64, 256, 96, {"kernel": 1}),
    "kernel-21": Case("neon213", 64, 256, 96, {"kernel": 21}),
    "context-2048": Case("deltaslm", 4, 2048, 38),
    "batch-4": Case("neon213", 4, 256, 320),
    "width-1024": Case("neon213", 32, 256, 96, {"width": 1024, "heads": 16}),
    "deep-24": Case("deep-24", 8, 1024, 44, preset_sizes=DEEP_24),
    "neon213-tiny": Case("neon213-tiny", 8, 128, 640, preset_sizes=NEON_TINY),
    "deltaslm-tiny": Case("deltaslm-tiny", 8, 128, 640, preset_sizes=DELTA_TINY),
}
CPU_CASES = {"neon213": Case("neon213", 4, 256, 5)}


def held_gib(pid: int) -> float | None:
    """All that a process holds on the GPU."""
    listing = subprocess.run(["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"],
                             capture_output=True, text=True, check=False).stdout
    return next((int(line.split(",")[1]) / 1024 for line in listing.splitlines() if line.startswith(f"{pid},")), None)


def measure(commands: list[list[str]], device: str) -> list[Result]:
    """Starts all the commands, waits until each has compiled, and lets them run one at a time."""
    with tempfile.TemporaryDirectory() as folder:
        jobs = []
        for i, command in enumerate(commands):
            ready, go, log = (Path(folder, f"{i}.{name}") for name in ("ready", "go", "log"))
            hook = f"touch {shlex.quote(str(ready))}; while [ -e {shlex.quote(folder)} -a ! -e {shlex.quote(str(go))} ]; do sleep 0.05; done"
            with log.open("w") as errors:
                jobs.append((subprocess.Popen([*command, "--when-ready", hook], stdout=subprocess.PIPE, stderr=errors), ready, go, log))
        while any(process.poll() is None and not ready.exists() for process, ready, _, _ in jobs):
            time.sleep(0.1)
        results = []
        for command, (process, _, go, log) in zip(commands, jobs):
            held = held_gib(process.pid) if device == "cuda" else None
            go.touch()
            output, _ = process.communicate()
            if process.returncode:
                print(f"{shlex.join(command)} failed:\n{log.read_text()[-1000:]}", file=sys.stderr)
            results.append({} if process.returncode else {"process_gib": held} | json.loads(output))
        return results


def row(name: str, ours: Result, theirs: Result) -> str:
    def both(key: str, digits: int) -> str:
        return " / ".join("-" if side.get(key) is None else f"{side[key]:.{digits}f}" for side in (ours, theirs))

    speed = f"{theirs['step_ms'] / ours['step_ms']:.2f}× {theirs['mode']}" if ours and theirs else "-"
    return f"| {name} | {both('step_ms', 2)} | {speed} | {both('peak_gib', 2)} | {both('process_gib', 1)} | {both('ready_s', 0)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all. On a GPU: {', '.join(GPU_CASES)}. On a CPU: {', '.join(CPU_CASES)}")
    parser.add_argument("--slm", default="bin/slm", help="the slm command (default: %(default)s)")
    parser.add_argument("--together", type=int, default=3, help="cases that compile at once, and so share the device's memory")
    args = parser.parse_args()
    if not shutil.which(args.slm):
        parser.error(f"there is no command {args.slm}; `make build` makes bin/slm")
    if args.together < 1:
        parser.error(f"--together is {args.together}; it must be at least 1")
    device = "cuda" if json.loads(subprocess.check_output([args.slm, "doctor", "--json"]))["cuda"] else "cpu"
    cases, modes, steps = (GPU_CASES, ["tuned"], 30) if device == "cuda" else (CPU_CASES, ["published", "eager", "compiled", "tuned"], 5)
    if unknown := set(args.cases) - set(cases):
        parser.error(f"there is no case {', '.join(sorted(unknown))} on the device {device}, only {', '.join(cases)}")
    names, failed = args.cases or list(cases), False

    print("| ours / baseline | step, ms | speed | peak, GiB | whole process, GiB | ready, s |\n|---|---|---|---|---|---|", flush=True)
    for start in range(0, len(names), args.together):
        wave = {name: [cases[name].ours(args.slm, device), *(cases[name].baseline(mode, steps) for mode in modes)]
                for name in names[start:start + args.together]}
        commands = list(dict.fromkeys(tuple(command) for group in wave.values() for command in group))  # some share a baseline
        results = dict(zip(commands, measure([list(command) for command in commands], device)))
        for name, group in wave.items():
            ours, *baselines = (results[tuple(command)] for command in group)
            failed |= not (ours and all(baselines))
            print(row(name, ours, min(baselines, key=lambda result: result.get("step_ms", float("inf")))), flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
