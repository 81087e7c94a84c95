"""Tune the learning rate with Optuna, which stops poor trials early, and pass each row to a logger of your own."""

import logging
from typing import Any

import optuna

import a3c

STEPS = 40_000
STAGES = 10  # Optuna compares trials at equal steps, and rows come by the clock

logging.basicConfig(filename="tune.log", level=logging.INFO)


def objective(trial: optuna.Trial) -> float:
    reached = 0

    def on_report(row: dict[str, Any]) -> bool:
        nonlocal reached
        # For another logger, change this line: wandb.log(row["scalars"], step=row["steps"]), for example.
        logging.info("trial %d, step %d: %s", trial.number, row["steps"], row["scalars"])
        while row["score"] is not None and reached < row["steps"] * STAGES // STEPS:
            reached += 1
            trial.report(row["score"], reached)
        return not trial.should_prune()

    lr = trial.suggest_float("lr", 1e-6, 1e-2, log=True)
    config = a3c.Config(env="CartPole-v1", lr=lr, steps=STEPS, workers=0, report_every=0.1, eval_every=0)
    result = a3c.run(config, on_report=on_report, quiet=True)
    if result.stopped == "on_report":
        raise optuna.TrialPruned
    return result.score


study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(n_startup_trials=1))
for known in (1e-3, 1e-6):  # a usual rate, and one that is far too low; raise n_trials to let Optuna choose more
    study.enqueue_trial({"lr": known})
study.optimize(objective, n_trials=2)
for trial in study.trials:
    print(f"lr {trial.params['lr']:g}: {trial.state.name.lower()}, with a score of {trial.value:.0f}")
