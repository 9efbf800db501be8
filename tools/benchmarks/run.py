"""Times each feature on the CPU beside its peer: run.py [GROUP...]. Run it on an idle machine.

Every measurement has a process of its own, so that our settings do not touch a peer.
"""

import argparse
import importlib
import json
import platform
import resource
import subprocess
import sys
from os.path import relpath
from pathlib import Path
from timeit import timeit

from tabulate import tabulate
from timing import seconds_per_call

from surgscene.ops.precision import cpu_has

Case = tuple  # module, function, arguments...
# An x86 CPU without bfloat16 emulates it, in about twice the time of float32.
_EMULATED = platform.machine() in ("x86_64", "AMD64") and not cpu_has("avx512_bf16")
PRECISIONS = ("float32",) if _EMULATED else ("float32", "bfloat16")
SEGMENTERS = [
    f"endoscapes/{name}" for name in ("tafe_r50", "mask2former_r50", "tafe_r50_release", "tafe_rt")
]
TABLE_V = [
    Path(__file__).parents[2] / f"projects/HCT/configs/table{name}.py"
    for name in (
        "2_baseline",
        "2_hram_icl",
        "5_no_adapter",
        "5_spatial",
        "5_temporal",
        "5_hct_plus",
    )
]
FRAMES = [(480, 854), (1024, 1280), (2160, 3840), (731, 1297)]


def peer(
    function: str, name: str, *more: object, forms: tuple[str, ...] = PRECISIONS
) -> list[Case]:
    return [("peers", function, name, form, *more) for form in forms]


# By group: the peer's forms, of which the fastest counts, and our cases.
GROUPS: dict[str, tuple[list[Case], list[Case]]] = {
    "segment": (
        peer("forward", "mask2former"),
        [("ours", "predict", recipe) for recipe in SEGMENTERS],
    ),
    "sizes": (
        peer("forward", "mask2former"),
        [("ours", "predict", recipe, *size) for recipe in SEGMENTERS[::3] for size in FRAMES],
    ),
    "growth": (  # The network itself on ten times the pixels.
        [],
        [
            ("ours", "predict", SEGMENTERS[0], *size, 1, f"model.input_size={list(size)}")
            for size in ((512, 1024), (1632, 3232))
        ],
    ),
    "tuned_peer": (
        peer("forward", "mask2former", forms=("openvino", *(f"compiled {p}" for p in PRECISIONS))),
        [("ours", "predict", recipe) for recipe in SEGMENTERS[:2]],
    ),
    "batch": (
        peer("forward", "mask2former", 8),
        [("ours", "predict", recipe, 512, 1024, 8) for recipe in SEGMENTERS[::3]],
    ),
    "train": (
        peer("training_step", "mask2former", 3),
        [("ours", "training_step", SEGMENTERS[0], 3)],
    ),
    "video": (
        peer("forward", "mvit"),
        [("ours", "predict", f"psi_ava/{name}", 800, 1280) for name in ("hct", "hct_rt")],
    ),
    "train_video": (
        peer("training_step", "mvit", 4),
        [("ours", "training_step", f"psi_ava/{name}", 4) for name in ("hct", "hct_plus")],
    ),
    "table_v": ([], [("ours", "training_step", relpath(config), 4) for config in TABLE_V]),
    "commands": (
        [],
        [("commands", name) for name in ("show_help", "first_prediction", "load_labels", "score")],
    ),
    "playback": ([], [("commands", "predict_video", 60, 25, 5)]),
    "long_video": ([], [("commands", "predict_video", length, 1, 0.2) for length in (1080, 10800)]),
    "limit": ([], [("arithmetic", "matrix_product")]),
}
_results: dict[Case, dict[str, float] | None] = {}


def measure_here(module: str, function: str, *arguments: object) -> None:
    step = getattr(importlib.import_module(module), function)(*arguments)
    once = function == "predict_video"  # Long, and it refuses to overwrite its own results.
    result = {"seconds": timeit(step, number=1) if once else seconds_per_call(step)}
    if once or module != "commands":  # A short command's peak would be that of its parent.
        usage = resource.getrusage(resource.RUSAGE_CHILDREN if once else resource.RUSAGE_SELF)
        result["peak"] = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    if function in ("predict", "matrix_product"):
        from arithmetic import gigaflop  # It loads our models, which a peer's process must not.

        result["rate"] = gigaflop(step) / result["seconds"]
    print(json.dumps(result))


def measure(case: Case) -> dict[str, float] | None:
    if case not in _results:
        done = subprocess.run(
            [sys.executable, __file__, "--case", json.dumps(case)], capture_output=True, text=True
        )
        if done.returncode:
            print(f"{case} failed: {done.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
        _results[case] = None if done.returncode else json.loads(done.stdout.splitlines()[-1])
    return _results[case]


def report(group: str) -> None:
    peers, ours = (
        {case: result for case in cases if (result := measure(case))} for cases in GROUPS[group]
    )
    fastest = min((result["seconds"] for result in peers.values()), default=None)
    rows = [
        [
            " ".join(map(str, case)),
            result["seconds"],
            fastest and fastest / result["seconds"],
            result.get("peak"),
            result.get("rate"),
        ]
        for case, result in (peers | ours).items()
    ]
    print(
        tabulate(
            rows,
            [group, "seconds", "times the peer", "peak GiB", "GFLOP/s"],
            "github",
            ("", ".3f", ".2f", ".2f", ".0f"),
        ),
        end="\n\n",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all"
    )
    parser.add_argument("--case", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        measure_here(*options.case)
    else:
        for name in options.groups or GROUPS:
            report(name)
        sys.exit(None in _results.values())
