import errno
import json
import multiprocessing
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from detectron2.config import instantiate
from helpers import (
    BRIEF,
    cli,
    cli_json,
    read_jsonl,
    refused,
    same_weights,
    signal_at,
    train_net_cli,
)

from surgscene.cli import main
from surgscene.config import get_config, recipes
from surgscene.engine import hooks
from surgscene.engine import train as training
from surgscene.engine.trainer import Trainer
from surgscene.io.predictions_file import read_run
from surgscene.io.tensor_file import read_tensors
from surgscene.modeling.meta_arch.query import QueryModel
from surgscene.modeling.model_file import model_header

TOOL = Path(__file__).parents[2] / "tools" / "lazyconfig_train_net.py"
TINY = recipes()["generated/tafe_tiny"]
MUON = "optimizer._target_=surgscene.engine.muon.MuonAdamW"
VALIDATED = [*BRIEF[:-1], "train.allow_leaks=true"]


def train(folder, *more, base=BRIEF, recipe=TINY):
    return train_net_cli("--config-file", recipe, f"train.output_dir={folder}", *base, *more)


def command(folder, *more):
    return [
        sys.executable,
        TOOL,
        "--config-file",
        TINY,
        f"train.output_dir={folder}",
        *BRIEF,
        *more,
    ]


def losses(folder):
    return {
        row["iteration"]: row["total_loss"]
        for row in read_jsonl(folder / "metrics.json")
        if "total_loss" in row
    }


def test_a_run_folder_and_evaluations_that_reproduce_its_score(tmp_path, capsys):
    assert train(tmp_path, "train.max_iter=40", "train.ema_decay=0.9", base=VALIDATED) == 0
    names = {path.name.split(".out.")[0] for path in tmp_path.iterdir()}
    assert names == {
        "config.yaml",
        "log.txt",
        "metrics.json",
        "events",
        "model_final.pth",
        "last_checkpoint",
        "model.safetensors",
    }
    assert "eta: " in (tmp_path / "log.txt").read_text()
    validated = read_jsonl(tmp_path / "metrics.json")[-1]["segm/AP"]
    config = (tmp_path / "config.yaml").read_text()
    assert validated > 0

    assert train_net_cli("--config-file", tmp_path / "config.yaml", "--eval-only") == 0
    assert (
        train(
            tmp_path,
            "--eval-only",
            f"train.init_checkpoint={tmp_path}/model_final.pth",
            base=VALIDATED,
        )
        == 0
    )
    results = [json.loads((tmp_path / "evaluation" / n / "metrics.json").read_text()) for n in "12"]
    results.append(
        cli_json(capsys, "evaluate", "--model", tmp_path, "--dataset", "generated_scenes_val")
    )
    results.append(
        cli_json(
            capsys, "score", tmp_path / "evaluation" / "1", "--dataset", "generated_scenes_val"
        )
    )
    assert [result["segm"]["AP"] for result in results] == [validated] * 4
    assert (tmp_path / "config.yaml").read_text() == config


def test_eval_only_scores_a_fine_tuned_run_and_not_its_start(tmp_path, segmenter):
    start = f"train.init_checkpoint={segmenter}"
    assert train(tmp_path / "run", start, base=VALIDATED) == 0
    assert train_net_cli("--config-file", tmp_path / "run/config.yaml", "--eval-only") == 0
    assert train(tmp_path / "other", "--eval-only", start, base=VALIDATED) == 0
    for folder, scored in (("run", tmp_path / "run/model.safetensors"), ("other", segmenter)):
        assert read_run(tmp_path / folder / "evaluation/1")["models"][0]["model"] == str(scored)


@pytest.mark.parametrize(
    ("recipe", "number"), [("tafe_tiny", signal.SIGTERM), ("maskdino_tiny", signal.SIGINT)]
)
def test_a_signal_saves_and_the_resumed_run_equals_an_unbroken_one(
    tmp_path, monkeypatch, recipe, number
):
    options = ["train.max_iter=14", "train.ema_decay=0.9", "train.accumulate=2"]
    recipe = recipes()[f"generated/{recipe}"]
    assert train(tmp_path / "whole", *options, recipe=recipe) == 0
    signal_at(monkeypatch, 2, number)
    assert train(tmp_path / "broken", *options, recipe=recipe) == 128 + number
    assert (
        train(
            tmp_path / "broken",
            "--resume",
            *options,
            "dataloader.train.num_workers=1",
            recipe=recipe,
        )
        == 0
    )
    assert same_weights(tmp_path / "whole", tmp_path / "broken")


def test_twenty_kills_at_random_moments_end_with_the_weights_of_an_unbroken_run(tmp_path):
    options, rng = ["train.max_iter=70", "train.checkpointer.period=1"], random.Random(0)
    assert train(tmp_path / "whole", *options) == 0
    context, folder = multiprocessing.get_context("forkserver"), tmp_path / "killed"
    context.set_forkserver_preload(
        ["surgscene.engine.train", "surgscene.engine.evaluate", "timm", "torch.utils.tensorboard"]
    )
    arguments = ["train", "--config", str(TINY), "-o", str(folder), "--resume", *BRIEF, *options]
    for kill in range(20):
        for partial in folder.glob(".*.partial"):
            partial.unlink()
        (run := context.Process(target=main, args=[arguments])).start()
        while not any(folder.glob(".model_0*.partial")):  # A save is under way.
            assert run.is_alive(), "the resumed run failed"
            time.sleep(0.0005)
        time.sleep(rng.uniform(0, 0.06) * (kill % 2))
        run.kill(), run.join()
    assert not (folder / "model_final.pth").exists()
    assert main(arguments) == 0
    assert same_weights(tmp_path / "whole", folder)
    assert len(list(folder.glob("model_0*.pth"))) == 1  # Beside the final one.


def test_sigterm_to_every_process_still_saves(tmp_path):
    options = ["train.max_iter=100000", "dataloader.train.num_workers=1"]
    with subprocess.Popen(
        command(tmp_path, *options), stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        assert any("iter: 1" in line for line in run.stderr)
        os.killpg(run.pid, signal.SIGTERM)
        message = run.stderr.read()
    assert run.returncode == 143 and "Go on with --resume" in message and "Traceback" not in message
    assert "error" not in message
    assert (tmp_path / (tmp_path / "last_checkpoint").read_text()).exists()


def test_sigterm_to_the_launcher_alone_reaches_its_processes(tmp_path):
    options = ["--num-gpus", "2", "train.device=cpu", "train.max_iter=100000"]
    with subprocess.Popen(command(tmp_path, *options), stderr=subprocess.PIPE, text=True) as run:
        assert any("iter: 1" in line for line in run.stderr)
        run.terminate()
        message = run.stderr.read()
    assert run.returncode == 143 and "Go on with --resume" in message and "Traceback" not in message
    assert (tmp_path / "last_checkpoint").exists()


def test_a_full_disk_keeps_the_previous_checkpoint(tmp_path, monkeypatch, capsys):
    write = Path.write_bytes

    def full(path, data):
        if "0000001" in path.name:
            write(path, bytes(data[:100]))
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", full)
        refused(capsys, train(tmp_path, "train.checkpointer.period=1"), "No space left")
    assert [path.name for path in tmp_path.glob("*model_0*")] == ["model_0000000.pth"]
    assert train(tmp_path, "--resume") == 0


def test_the_best_model_survives_worse_validations_and_a_resume(tmp_path, monkeypatch):
    scores = iter([10.0, 30.0, 20.0, 25.0])
    monkeypatch.setattr(training, "_validate", lambda *_: {"segm": {"AP": next(scores)}})
    assert train(tmp_path, "train.max_iter=3", "train.eval_period=1", base=VALIDATED) == 0
    assert train(tmp_path, "--resume", "train.eval_period=1", base=VALIDATED) == 0
    header = model_header(tmp_path)
    assert (header["iteration"], header["validation"]["score"]) == (2, 30.0)


def test_a_longer_resume_follows_the_new_schedule_and_a_warm_start_begins_at_zero(tmp_path):
    assert train(tmp_path / "a") == 0
    assert train(tmp_path / "a", "--resume", "train.max_iter=8") == 0
    rates = {row["iteration"]: row["lr"] for row in read_jsonl(tmp_path / "a" / "metrics.json")}
    assert list(rates) == list(range(8))
    assert rates[4] == pytest.approx(2e-3 * instantiate(get_config(TINY).lr_multiplier)(4 / 8))
    assert train(tmp_path / "b", f"train.init_checkpoint={tmp_path}/a") == 0
    assert list(losses(tmp_path / "b")) == [0, 1, 2, 3]
    assert losses(tmp_path / "b")[0] < losses(tmp_path / "a")[0]


def poison(monkeypatch, calls):
    forward, count = QueryModel.forward, iter(range(1000))

    def poisoned(self, batch):
        bad = next(count) in calls
        hook = self.network.decoder.class_head.register_forward_hook(
            lambda _, __, x: x * torch.nan if bad else x
        )
        with hook:
            return forward(self, batch)

    monkeypatch.setattr(QueryModel, "forward", poisoned)


@pytest.mark.parametrize("optimizer", ["optimizer.fused=true", "optimizer.fused=false", MUON])
def test_one_step_that_is_not_finite_is_skipped_and_counted(tmp_path, monkeypatch, optimizer):
    poison(monkeypatch, [1])
    assert train(tmp_path, optimizer, "train.log_period=20") == 0
    assert read_jsonl(tmp_path / "metrics.json")[-1]["skipped_steps"] == 1
    assert all(x.isfinite().all() for x in read_tensors(tmp_path / "model.safetensors").values())


def test_a_run_of_such_steps_stops_with_the_files_named(tmp_path, monkeypatch, capsys):
    poison(monkeypatch, range(2, 1000))
    refused(
        capsys,
        train(tmp_path, "train.max_iter=50", "train.checkpointer.period=2"),
        "not finite",
        "scene1-",
    )
    monkeypatch.undo()
    assert train(tmp_path, "--resume", "train.max_iter=22") == 0


def test_accumulation_averages_gradients_and_clipping_bounds_them(tmp_path, monkeypatch):
    def constant_slope(self, batch):
        return {"loss": self.network.decoder.norm.bias.sum() * 2}

    monkeypatch.setattr(QueryModel, "forward", constant_slope)
    norms = []
    monkeypatch.setattr(
        hooks.SaveCheckpoints,
        "before_step",
        lambda self: self.trainer.optimizer.register_step_pre_hook(
            lambda *_: norms.append(self.trainer.model.network.decoder.norm.bias.grad.norm().item())
        ),
    )
    assert train(tmp_path, "train.max_iter=1", "train.accumulate=3", "train.clip_norm=0.5") == 0
    assert read_jsonl(tmp_path / "metrics.json")[0]["grad_norm"] == pytest.approx(2 * 64**0.5)
    assert norms == [pytest.approx(0.5)]


def test_two_processes_and_two_machines_train_alike_and_share_the_evaluation(tmp_path, capsys):
    options = ["--config-file", TINY, *VALIDATED, "train.max_iter=30"]
    done = subprocess.run(
        [
            sys.executable,
            TOOL,
            "--num-gpus",
            "2",
            *options,
            "train.device=cpu",
            f"train.output_dir={tmp_path}/a",
        ],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    alone = cli_json(
        capsys,
        "evaluate",
        "--model",
        tmp_path / "a",
        "--dataset",
        "generated_scenes_val",
        "--device",
        "cpu",
    )
    assert read_jsonl(tmp_path / "a" / "metrics.json")[-1]["segm/AP"] == pytest.approx(
        alone["segm"]["AP"], abs=0.1
    )

    with socket.create_server(("127.0.0.1", 0)) as probe:
        url = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    machine = [
        sys.executable,
        TOOL,
        "--num-machines",
        "2",
        "--dist-url",
        url,
        *options,
        "train.device=cpu",
        f"train.output_dir={tmp_path}/b",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // 2)))
        runs = [subprocess.Popen([*machine, "--machine-rank", rank]) for rank in "01"]
    assert [run.wait(300) for run in runs] == [0, 0]
    assert same_weights(tmp_path / "a", tmp_path / "b")


def test_what_cannot_work_stops_at_once_with_its_cause(tmp_path, capsys, monkeypatch, segmenter):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path / "nowhere"))
    out = tmp_path / "out"
    refused(
        capsys,
        cli("train", "--config", "endoscapes/tafe_r50", "-o", out),
        "nowhere/endoscapes",
        "DETECTRON2_DATASETS",
    )
    refused(capsys, train(out, "train.init_checkpoint=absent.pth"), "absent.pth does not exist")
    refused(capsys, train(out, "train.max_itr=1"), "max_iter")
    refused(capsys, train(out, "train.device=cuda:99"), "no such GPU")
    refused(capsys, train(out, "--eval-only", base=VALIDATED), "no trained model")
    mismatch = [f"train.init_checkpoint={segmenter}", "model.network.decoder.layers=3"]
    refused(
        capsys,
        train(out, "--eval-only", *mismatch, base=VALIDATED),
        "missing: network.decoder.layers.2",
    )
    refused(capsys, train(out, base=BRIEF[:-1]), "share videos: scene1-0")
    refused(capsys, train(out, "train.device=mps"), "cannot run on 'mps'")
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run_step", lambda _: pytest.fail("it trained first"))
        refused(capsys, train(out, "train.best_metric=segm/ap", base=VALIDATED), "segm/AP")
    (out / "config.yaml").unlink()
    shutil.copy(segmenter, out)
    refused(capsys, train(out), "earlier run")
    refused(capsys, train(out, "--resume"), "no checkpoint")
