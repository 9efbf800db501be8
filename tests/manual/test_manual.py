"""Each page's commands and programs, typed into a shell from top to bottom.

The files that they name are small stand-ins, and shortening/ cuts each training to one step.
"""

import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import stand_ins
from helpers import label_scenes, noise, official_state, save_untrained, spec_of, write_video
from PIL import Image

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    str(page.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "projects/*/*.md")
    for page in sorted(ROOT.glob(pattern))
    if BLOCK.search(page.read_text())
]
# What cannot run inside a test is still checked by its own program.
PRELUDE = """
make() {
    if [ "$1" = demo ]; then how=--assume-old=env; else how=--dry-run; fi
    command make $how "$@"
}
pip() { python -m pip "$@" --dry-run --no-deps --no-index --no-build-isolation; }
"""
ONLY_PARSED = re.compile(r"^.*(FIRST_MACHINE|--webcam|tools/benchmarks/)[^#\n]*", re.MULTILINE)


def script_of(text):
    steps = []
    for language, code in BLOCK.findall(text):
        if language == "python":  # One that begins with a file's name is that file.
            file = re.match(r"# (\w+\.py)\n", code)
            steps.append(f"{f'cat > {file[1]}' if file else 'python -'} <<'END'\n{code}END")
        else:
            steps.append(ONLY_PARSED.sub(r"\g<0> --help ", code.replace("\\\n", "")))
    return "\n".join([PRELUDE, "set -ex", *steps])


def lay_out(folder, text, request):
    """A checkout, with what the page reads and does not make itself."""
    for name in ("Makefile", "environment.yml", "setup.py", "pyproject.toml", "README.md"):
        shutil.copy2(ROOT / name, folder)
    for name in ("surgscene", "configs", "projects", "tools"):
        (folder / name).symlink_to(ROOT / name)
    (folder / ".venv").symlink_to(sys.prefix)
    stand_ins.write_endoscapes(folder / "datasets/endoscapes")
    stand_ins.write_cholect50(folder / "datasets/cholect50")
    stand_ins.write_psi_ava(folder / "datasets", folder)
    label_scenes(folder / "my_labels")
    for name in ("operation.mp4", "case1.mp4"):
        write_video(folder / name, np.arange(30) / 25)
    (folder / "frames").mkdir()
    Image.fromarray(noise()).save(folder / "frames/1.jpg")
    for run in ("output/demo/run", "output/tafe", "output/hct"):
        if not re.search(rf"(-o |output_dir=){run}\b", text):
            classes = f"model.classes={stand_ins.endoscapes.CLASSES}"
            path = folder / run / "model.safetensors"
            save_untrained(path, spec_of("generated/tafe_tiny", classes))
            if run == "output/hct":
                shutil.copy(request.getfixturevalue("video_model"), path)
    if "model_final_3c8ec9.pkl" in text:
        state = official_state(request.getfixturevalue("shared"), "mask2former_r50")
        (folder / "model_final_3c8ec9.pkl").write_bytes(pickle.dumps({"model": state}))


def remote_addresses(trace):
    """Of the connections and datagrams in strace's output."""
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace)
    return [address for address in found if not re.fullmatch(r"(::ffff:)?127\..*|::1", address)]


def test_the_trace_tells_other_hosts_from_this_one():
    trace = """connect(3, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("192.0.2.1")}
    sin_addr=inet_addr("127.0.0.1") inet_pton(AF_INET6, "::1", &a)
    inet_pton(AF_INET6, "2001:db8::1", &a)"""
    assert remote_addresses(trace) == ["192.0.2.1", "2001:db8::1"]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_as_typed_and_connects_to_nothing(page, tmp_path, request):
    text = "\n".join(block[0] for block in BLOCK.finditer((ROOT / page).read_text()))
    lay_out(tmp_path, text, request)
    unset = ("CI", "ORT_DISABLE_TELEMETRY", "DETECTRON2_DATASETS", "MAKEFLAGS")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    environment |= {
        "PYTHONPATH": str(Path(__file__).with_name("shortening")),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    if "activate" not in text:  # The page takes the README's first lines for granted.
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    (trace := tmp_path / "trace").touch()
    watch = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=connect,sendto,sendmsg,sendmmsg",
        "-o",
        trace,
    ]
    done = subprocess.run(
        [*watch * bool(shutil.which("strace")), "bash", "-c", script_of(text)],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr[-3000:]
    assert remote_addresses(trace.read_text()) == []
    shutil.rmtree(tmp_path)  # Checkpoints of the full-size models.
