"""A sweep's trials, and the file that fixes them, so that a resumed sweep is the same sweep."""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config import SETTINGS, Config, canonical, flag, parse_settings
from a3c.config.defaults import recipe_settings, with_older_values
from a3c.config.values import read, refuse_grouped_digits
from a3c.errors import BadInput
from a3c.store.files import replace_file

FILE, VERSION = "sweep.json", 2
MOST_TRIALS = 10_000
_LONGEST_VALUE, _LONGEST_NAME = 40, 200  # in a trial's folder's name
_THE_SWEEPS_OWN = ("seed", "workers", "envs_per_worker", "pin", "run_dir", "resume", "resume_if_exists", "ray")
# A trial is ranked by its last evaluation, so that one must finish. Others are made only if asked for.
_DEFAULTS = {"eval_every": 1e9, "eval_episodes": 30, "final_eval_limit": 86_400}


@dataclass(frozen=True)
class Trial:
    name: str
    seed: int
    varied: dict[str, Any]
    resolved: str = ""  # its table in the design's `resolved`, if it has one


@dataclass(frozen=True)
class Design:
    settings: dict[str, Any]  # of every trial
    drawn: list[str]  # the varied settings that are drawn at random, as opposed to taken from a grid
    trials: list[Trial]
    resolved: dict[str, dict[str, Any]] = field(default_factory=dict)  # all other settings, by recipe and algorithm

    def named(self, trial: Trial) -> dict[str, Any]:
        return self.settings | trial.varied | {"seed": trial.seed}

    def flags(self, trial: Trial) -> list[str]:
        """Of the resolved settings, only those that the trial would no longer get by default need a flag."""
        settings = self.named(trial)
        if stored := self.resolved.get(trial.resolved):
            today = unnamed_settings(settings, stored["recipe"])
            stored = with_older_values(stored)
            settings |= {name: value for name, value in stored.items() if value != today.get(name, value)}
        if limit := settings.pop("time_limit", None):  # which is for one launch, and a trial may take several
            settings["time_budget"] = min(limit, settings.get("time_budget") or limit)
        return [f"{flag(name)}={_typed(name, value)}" for name, value in settings.items()]

    def plans_the_same(self, other: "Design") -> bool:
        """Whatever the trials' folders are called, which has changed between releases."""
        plans = [(each.settings, each.drawn, [(t.seed, t.varied) for t in each.trials]) for each in (self, other)]
        return plans[0] == plans[1]

    def write(self, folder: Path) -> None:
        replace_file(folder / FILE, json.dumps({"format": VERSION} | asdict(self), indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> "Design":
        try:
            content = json.loads((folder / FILE).read_text())
            if content.pop("format") not in (1, VERSION):
                raise BadInput(f"{folder / FILE} is from a newer hogwild-a3c, so upgrade")
            content["settings"].setdefault("recipe_version", 1)
            return cls(**content | {"trials": [Trial(**trial) for trial in content["trials"]]})
        except OSError as error:
            raise BadInput(f"there is no sweep to resume in {folder}: {FILE}: {error.strerror}") from None
        except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
            raise BadInput(f"{folder / FILE} is damaged, or is not a sweep's") from None


def make_design(
    settings: Mapping[str, Any], *, grids: Sequence[str], ranges: Sequence[str], draws: int, seeds: int
) -> Design:
    """Every point of the grids, with every draw from the ranges, with every seed."""
    first_seed, base = settings.get("seed", 0), _DEFAULTS | {k: v for k, v in settings.items() if k != "seed"}
    names = [_name(spec) for spec in (*grids, *ranges)]
    problems = [f"{flag(name)} is given twice" for name in {n for n in names if names.count(n) + (n in settings) > 1}]
    problems += [f"a sweep ranks by the last evaluation: {flag(n)} cannot be 0" for n in _DEFAULTS if not base[n]]
    if problems:
        raise BadInput(*problems)
    axes = [_grid(spec) for spec in grids]
    if (count := math.prod(map(len, axes)) * draws * seeds) > MOST_TRIALS:
        raise BadInput(f"{count:,} trials are over the limit of {MOST_TRIALS:,}")

    rng, trials = np.random.default_rng(first_seed), list[Trial]()
    points = [{_name(spec): _draw(spec, rng) for spec in ranges} for _ in range(draws)]
    for values, (draw, point) in itertools.product(itertools.product(*axes), enumerate(points)):
        varied = dict(zip(names, values, strict=False)) | point
        Config(**base | varied)
        for repeat in range(seeds):  # a draw has seeds of its own, while the points of a grid share theirs
            seed = first_seed + draw * seeds + repeat
            number = f"{len(trials):0{len(str(count))}}"
            trials.append(Trial(_folder_name(number, varied | ({"seed": seed} if seeds > 1 else {})), seed, varied))
    content = asdict(Design(base, names[len(grids) :], trials))
    for listed in (content["settings"], *(trial["varied"] for trial in content["trials"])):
        listed |= {name: repr(value) for name, value in listed.items() if isinstance(value, dict)}  # JSON has no tuples
    plain = json.loads(json.dumps(content))  # as it will be read back
    return Design(**plain | {"trials": [Trial(**trial) for trial in plain["trials"]]})


def unnamed_settings(named: Mapping[str, Any], recipe: str) -> dict[str, Any]:
    """Return what a recipe gives the settings that are not named, in the form that JSON gives back."""
    config = Config(**{name: named[name] for name in ("algorithm", "recipe_version") if name in named})
    values = recipe_settings(recipe, config.family, config.recipe_version)
    unnamed = {name: values[name] for name in SETTINGS if name not in named and name not in _THE_SWEEPS_OWN}
    return json.loads(json.dumps(unnamed | {"recipe": recipe}))


def _folder_name(number: str, differences: Mapping[str, Any]) -> str:
    """TensorBoard's legend shows it. The number keeps it unique, however it is cut."""
    words = [f"trial-{number}"]
    for name, value in differences.items():
        plain = re.sub(r"[^A-Za-z0-9.+-]+", "-", _typed(name, value)).strip("-")
        words.append(f"{flag(name)[2:]}={plain[-_LONGEST_VALUE:] or 'none'}")
    return "_".join(words)[:_LONGEST_NAME]


def _name(spec: str) -> str:
    name, equals, _ = spec.partition("=")
    if not equals:
        raise BadInput(f"{spec!r} should be NAME=A,B,C after --grid, or NAME=LOW:HIGH after --log-uniform")
    if (name := canonical(name.lstrip("-"))) not in SETTINGS:
        raise BadInput(*parse_settings({name: None})[1])
    if name in _THE_SWEEPS_OWN:
        raise BadInput(f"{flag(name)} cannot be swept: " + ("use --seeds" if name == "seed" else "all trials share it"))
    return name


def _grid(spec: str) -> list[Any]:
    words = spec.partition("=")[2]  # a value with commas in it, such as 512,128, needs semicolons between values
    read(f"--grid {_name(spec)}", words, lambda _: refuse_grouped_digits(words))
    return [_parsed(_name(spec), word) for word in words.split(";" if ";" in words else ",") if word.strip()] or [
        _parsed(_name(spec), "")
    ]


def _draw(spec: str, rng: np.random.Generator) -> Any:
    name, bounds = _name(spec), spec.partition("=")[2].replace(",", ":").split(":")
    low, high = (_parsed(name, bound) for bound in bounds) if len(bounds) == 2 else (None, None)
    if not all(type(bound) in (int, float) for bound in (low, high)) or not 0 < low < high:  # type: ignore[operator]
        raise BadInput(f"--log-uniform takes NAME=LOW:HIGH, two numbers with 0 < LOW < HIGH, not {spec!r}")
    value = math.exp(rng.uniform(*np.log([low, high])))  # type: ignore[arg-type]
    return round(value) if isinstance(low, int) else float(np.clip(float(f"{value:.3g}"), low, high))


def _parsed(name: str, word: str) -> Any:
    values, problems = parse_settings({name: word})
    if problems:
        raise BadInput(*problems)
    return values[name]


def _typed(name: str, value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))  # 4,128 could be one number
    return SETTINGS[name].metadata["none"] if value is None else str(value)
