"""The GPU paths of the evaluator and of IMPALA's learner. These need a CUDA build of torch and a GPU."""

import copy

import numpy as np
import pytest
import torch
from live import Live
from rig import Rig, run_here

from a3c.evaluation.games import HORIZON, make_player

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("settings", [{"env": "Breakout"}, {"env": "Breakout", "lstm": True}, {"env": "Pendulum-v1"}])
def test_the_gpu_gives_the_cpus_outputs(settings):
    rig = Rig("native", envs_per_worker=2, **settings)
    for _ in range(3):
        rig.learn(rig.collect(), rig.config.lr)
    players = [make_player(rig.config, rig.model, 2, device) for device in ("cpu", "cuda")]
    states = [np.zeros((2, rig.model.state_size), np.float32) for _ in players]
    for step, lanes in enumerate(zip(*(task.steps for task in rig.tasks), strict=True)):
        observations = np.stack([observation for observation, *_ in lanes])
        results = [p.act(observations, state, step % HORIZON) for p, state in zip(players, states, strict=True)]
        outputs, states = zip(*copy.deepcopy(results), strict=True)
        np.testing.assert_allclose(*outputs, atol=2e-5)


def test_only_the_evaluator_touches_the_gpu_and_it_falls_back_to_the_cpu(tmp_path):
    def maps(process, device):
        return any(mapping.path.startswith(device) for mapping in process.memory_maps())

    with Live(tmp_path, "--env faulty:Faulty-v0 --eval-every 0.1 --eval-device auto --eval-cpu-share 1") as run:
        run.wait_to_say("evaluation at")
        *_, evaluator = run.children()
        assert [process for process in run.family() if maps(process, "/dev/nvidia")] == [evaluator]
        # The supervisor checks the kernels against autograd, which loads the driver but takes no memory on the GPU.
        assert [maps(process, "/dev/nvidia-uvm") for process in (run.parent(), evaluator)] == [False, True]
        run.order(evaluator, "fill the GPU")
        run.wait_to_say("OutOfMemoryError")
        run.wait_to_say("episodes at a time on cpu")
        run.wait_to_say("evaluation at", run.said.count("evaluation at") + 1)
        run.stop()
    devices = [row["device"] for row in run.rows("evals")]
    assert (devices[0], devices[-1]) == ("cuda", "cpu")


@pytest.mark.parametrize("lstm", [False, True])
def test_impalas_learner_takes_the_same_step_on_the_gpu(tmp_path, lstm):
    settings = {"env": "Pong", "algorithm": "impala", "lstm": lstm, "envs_per_worker": 8, "steps": 480}
    for device in ("cpu", "cuda"):
        run_here(tmp_path / device, learner_device=device, **settings)
    first = Rig("torch", **settings).model.state_dict()
    on_cpu, on_gpu = (torch.load(tmp_path / device / "latest.pt")["model"] for device in ("cpu", "cuda"))
    for name in first.keys() - {"background"}:
        assert (on_gpu[name] - on_cpu[name]).norm() < 0.01 * (on_cpu[name] - first[name]).norm()
