"""The record of the 57 games, on a sweep of two very short ones."""

import json
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from a3c.curves.reading import read_run
from a3c.trials.design import make_design
from a3c.trials.running import final_evaluation

SCRIPT = Path(__file__).parent.parent / "benchmarks" / "atari_57.py"


@pytest.mark.slow
def test_a_clone_goes_on_from_the_record_and_a_console_that_differs_stops_it(tmp_path, monkeypatch, capfd):
    record, runs = tmp_path / "record", tmp_path / "runs"
    record.mkdir()
    settings = {"steps": 2000, "workers": 1, "envs_per_worker": 2, "eval_episodes": 2}
    design = make_design(settings, grids=["env=Breakout,Qbert"], ranges=[], draws=1, seeds=1)
    design.write(record)
    first, second = (trial.name for trial in design.trials)

    def run(*games):
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), f"--record={record}", f"--folder={runs}", *games])
        runpy.run_path(str(SCRIPT), run_name="__main__")

    run("Breakout")
    assert final_evaluation(record / first) == final_evaluation(runs / first)
    assert read_run(record / first, "steps", "training", pytest.fail).x[-1] >= 2000
    shutil.rmtree(runs)
    run()
    assert [folder.name for folder in runs.iterdir()] == [second]
    assert [line.split()[0] for line in capfd.readouterr().out.splitlines()[-2:]] == ["breakout", "qbert"]

    shutil.rmtree(record / second)
    evaluation = final_evaluation(runs / second)
    evaluation["lengths"][1] += 1
    (runs / second / "evals.jsonl").write_text(json.dumps(evaluation))
    with pytest.raises(SystemExit, match="on ale-py, but"):
        run()
    assert not (record / second).exists()
