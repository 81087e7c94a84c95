"""Train the default on the 57 Atari games, and keep each finished one in docs/atari-57. It goes on where it stopped.

That folder is a sweep's, without checkpoints and with thinned logs. So any clone can carry on from it, and
`a3c.sweep --resume docs/atari-57 --report` and `a3c.plot` read it. Its sweep.json holds the defaults of its first day.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import a3c
from a3c.store.files import Row, encode_rows, read_rows, replace_file
from a3c.trials.design import FILE, Design, make_design
from a3c.trials.process import train_command
from a3c.trials.report import Report
from a3c.trials.running import final_evaluation

RECORD = Path(__file__).resolve().parent.parent / "docs" / "atari-57"
SETTINGS = {"steps": "10M", "workers": 2}
CURVE_POINTS = 40
PROGRESS_KEYS = ("steps", "seconds", "cpu_seconds", "score", "stopped")


def check_console(run: Path, on_ale: Row) -> None:
    """Play the last evaluation's games again on the built-in console, on its device: another one rounds otherwise."""
    agent = a3c.load(run / "latest.pt", eval_emulator="builtin")
    games = agent.play(len(on_ale["scores"]), seed=on_ale["seed"], device=on_ale["device"]).games
    expected = list(zip(on_ale["scores"], on_ale["lengths"], strict=True))
    if (found := [(game.score, game.length) for game in games]) != expected:
        raise SystemExit(f"{run}: the scores and lengths are {expected} on ale-py, but {found} on the console")


def keep(run: Path, evaluation: Row, folder: Path) -> None:
    progress = list(read_rows(run / "progress.jsonl"))
    thinned = progress[:: -max(1, len(progress) // CURVE_POINTS)][::-1]
    folder.mkdir(exist_ok=True)
    shutil.copy(run / "config.toml", folder)
    curve = ({key: row[key] for key in PROGRESS_KEYS if key in row} for row in thinned)
    replace_file(folder / "progress.jsonl", encode_rows(curve))
    replace_file(folder / "evals.jsonl", encode_rows([evaluation]))  # last, since it marks the game as done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/atari-57"), help="of the whole runs [runs/atari-57]")
    parser.add_argument("--record", type=Path, default=RECORD, help="name an empty one to start anew [docs/atari-57]")
    parser.add_argument("games", nargs="*", help="only these, so that machines can share the work [all, Atari-5 first]")
    options = parser.parse_args()
    record = options.record
    if not (record / FILE).exists():
        record.mkdir(parents=True, exist_ok=True)
        make_design(SETTINGS, grids=["env=atari-57"], ranges=[], draws=1, seeds=1).write(record)
    design = Design.read(record)
    trials = {trial.varied["env"]: trial for trial in design.trials}
    if unknown := [game for game in options.games if game not in trials]:
        parser.error(f"{unknown[0]} is not one of the games: {', '.join(trials)}")
    for game in options.games or trials:
        trial = trials[game]
        if final_evaluation(record / trial.name):
            continue
        run = options.folder / trial.name
        if not final_evaluation(run):
            subprocess.run(train_command(run, design.flags(trial)), stdout=sys.stderr, check=True)
        if not (evaluation := final_evaluation(run)):
            raise SystemExit(f"{run} ended without a score for its last weights")
        check_console(run, evaluation)
        keep(run, evaluation, record / trial.name)
        Report(record, design).write()
    print(Report(record, design).text)


if __name__ == "__main__":
    main()
