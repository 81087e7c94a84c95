"""A sweep's trials, and the file that fixes them, so that a resumed sweep is the same sweep."""

import functools
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from a3c.config.literals import refuse_grouped_digits
from a3c.config.recipes import defaults_key
from a3c.config.settings import FOLDER_SETTINGS, MACHINE_SETTINGS
from a3c.errors import BadInput, read_value
from a3c.resolving import Config, read_settings
from a3c.store import upgrade
from a3c.store.files import replace_file
from a3c.trials.atari_scores import suites
from a3c.wording import canonical, flag, typed

FILE, VERSION = "sweep.json", 3
MOST_TRIALS = 10_000
_LONGEST_VALUE, _LONGEST_NAME = 40, 200  # in a trial's folder's name
_SHARED_BY_ALL = ("seed", "workers", "envs_per_worker", "pin", *FOLDER_SETTINGS)
_NO_DEFAULTS = ("recipe", "algorithm", *MACHINE_SETTINGS, *FOLDER_SETTINGS)
# A trial is ranked by its last evaluation, so that one must finish. Others are made only if asked for.
DEFAULTS = {"eval_every": 1e9, "eval_episodes": 30, "final_eval_limit": 86_400}

Tables = dict[str, dict[str, Any]]  # defaults, under "RECIPE for ALGORITHM"


@dataclass(frozen=True)
class Trial:
    name: str
    seed: int
    varied: dict[str, Any]
    defaults: int  # its place in the design's list of them


@dataclass(frozen=True)
class Design:
    """Its values are in the form that a TOML file has them."""

    settings: dict[str, Any]  # of every trial
    drawn: list[str]  # the varied settings that are drawn at random, as opposed to taken from a grid
    trials: list[Trial]
    defaults: list[Tables]  # of the day on which it was planned, so that no later release changes a trial

    def flags(self, trial: Trial) -> list[str]:
        """Of the stored defaults, only those that differ from today's need passing on."""
        settings = self.settings | trial.varied | {"seed": trial.seed}
        if (
            limit := settings.pop("time_limit", "none")
        ) != "none":  # it is for one launch, and a trial may take several
            budget = settings.get("time_budget", "none")
            settings["time_budget"] = limit if budget == "none" else min(limit, budget)
        changed = {}
        for key, stored in self.defaults[trial.defaults].items():
            today = _todays_defaults(key)
            changed[key] = {name: value for name, value in stored.items() if value != today.get(name, value)}
        if changed := {key: table for key, table in changed.items() if table}:
            settings["defaults"] = json.dumps(changed)
        return [f"{flag(name)}={typed(value)}" for name, value in settings.items()]

    def plans_the_same(self, other: "Design") -> bool:
        """Whatever the trials' folders are called, and whatever the defaults were."""
        plans = [(each.settings, each.drawn, [(t.seed, t.varied) for t in each.trials]) for each in (self, other)]
        return plans[0] == plans[1]

    def write(self, folder: Path) -> None:
        replace_file(folder / FILE, json.dumps({"format": VERSION} | asdict(self), indent=1).encode())

    @classmethod
    def read(cls, folder: Path) -> "Design":
        try:
            content = json.loads((folder / FILE).read_text())
            if content["format"] not in range(1, VERSION + 1):
                raise BadInput(f"{folder / FILE} is from a newer hogwild-a3c, so upgrade")
            content = upgrade.sweep(content)
            trials = [Trial(**trial) for trial in content["trials"]]
            return cls(content["settings"], content["drawn"], trials, content["defaults"])
        except OSError as error:
            raise BadInput(f"there is no sweep to resume in {folder}: {FILE}: {error.strerror}") from None
        except (json.JSONDecodeError, KeyError, TypeError, AttributeError):
            raise BadInput(f"{folder / FILE} is damaged, or is not a sweep's") from None


def varied_name(spec: str) -> str:
    """Return the setting that the value of `--grid` or `--log-uniform` varies."""
    name, equals, _ = spec.partition("=")
    if not equals:
        raise BadInput(f"{spec!r} should be NAME=A,B,C after --grid, or NAME=LOW:HIGH after --log-uniform")
    if (name := canonical(name)) in _SHARED_BY_ALL:
        raise BadInput(f"{flag(name)} cannot be swept: " + ("use --seeds" if name == "seed" else "all trials share it"))
    return name


def make_design(
    settings: Mapping[str, Any], *, grids: Sequence[str], ranges: Sequence[str], draws: int, seeds: int
) -> Design:
    """Every point of the grids, with every draw from the ranges, with every seed."""
    names = [varied_name(spec) for spec in (*grids, *ranges)]
    if twice := [name for name in dict.fromkeys(names) if names.count(name) + (name in settings) > 1]:
        raise BadInput(*(f"{flag(name)} is given twice" for name in twice))
    axes = [_grid(spec) for spec in grids]
    if (count := math.prod(map(len, axes)) * draws * seeds) > MOST_TRIALS:
        raise BadInput(f"{count:,} trials are over the limit of {MOST_TRIALS:,}")
    points = [dict(zip(names, values, strict=False)) for values in itertools.product(*axes)]
    base = DEFAULTS | dict(settings)
    first_seed = _parsed(base | points[0], "seed", base.get("seed", 0))
    rng = np.random.default_rng(first_seed)
    bounds = {varied_name(spec): _bounds(spec, base | points[0]) for spec in ranges}
    drawn = [{name: _draw(bounds[name], rng) for name in bounds} for _ in range(draws)]

    trials, defaults = list[Trial](), list[Tables]()
    for point, (draw, values) in itertools.product(points, enumerate(drawn)):
        config = Config(**base | point | values)
        if zeros := [name for name in DEFAULTS if not config.named[name]]:
            raise BadInput(*(f"a sweep ranks by the last evaluation: {flag(name)} cannot be 0" for name in zeros))
        if not draw:
            tables = _tables(config)
            defaults += [tables] * (tables not in defaults)
            place = defaults.index(tables)
        plain = {name: config.trainer().Options.declared[name].plain(value) for name, value in config.named.items()}
        varied = {name: plain[name] for name in names}
        for repeat in range(seeds):  # a draw has seeds of its own, while the points of a grid share theirs
            seed = first_seed + draw * seeds + repeat
            name = _folder_name(f"{len(trials):0{len(str(count))}}", varied | ({"seed": seed} if seeds > 1 else {}))
            trials.append(Trial(name, seed, varied, place))
    return Design({name: plain[name] for name in plain if name not in (*names, "seed")}, list(bounds), trials, defaults)


def _tables(config: Config) -> Tables:
    """Return the defaults of each recipe that the task may pick."""
    declared, tables = config.trainer().Options.declared, {}
    for recipe in config.possible_recipes():
        values = config.defaults_under(recipe)
        table = {name: declared[name].plain(values[name]) for name in values if name not in _NO_DEFAULTS}
        tables[defaults_key(recipe, config.algorithm)] = table
    return tables


@functools.cache
def _todays_defaults(key: str) -> dict[str, Any]:
    recipe, _, algorithm = key.partition(" for ")
    return _tables(Config(recipe=recipe, algorithm=algorithm))[key]


def _folder_name(number: str, differences: Mapping[str, Any]) -> str:
    """TensorBoard's legend shows it. The number keeps it unique, however it is cut."""
    words = [f"trial-{number}"]
    for name, value in differences.items():
        plain = re.sub(r"[^A-Za-z0-9.+-]+", "-", typed(value))
        plain = plain if isinstance(value, int | float) else plain.strip("-")  # a number keeps its sign
        words.append(f"{flag(name)[2:]}={plain[-_LONGEST_VALUE:] or 'none'}")
    return "_".join(words)[:_LONGEST_NAME]


def _grid(spec: str) -> list[str]:
    words = spec.partition("=")[2]  # a value with commas in it, such as 512,128, needs semicolons between values
    read_value(f"--grid {varied_name(spec)}", words, refuse_grouped_digits)
    values = [word for word in words.split(";" if ";" in words else ",") if word.strip()] or [""]
    games = suites() if varied_name(spec) == "env" else {}
    return [each for value in values for each in games.get(value.strip().lower(), [value])]


def _bounds(spec: str, settings: Mapping[str, Any]) -> list[Any]:
    bounds = [_parsed(settings, varied_name(spec), word) for word in re.split("[:,]", spec.partition("=")[2])]
    if len(bounds) != 2 or not all(type(bound) in (int, float) for bound in bounds) or not 0 < bounds[0] < bounds[1]:
        raise BadInput(f"--log-uniform takes NAME=LOW:HIGH, two numbers with 0 < LOW < HIGH, not {spec!r}")
    return bounds


def _draw(bounds: Sequence[float], rng: np.random.Generator) -> float:
    low, high = bounds
    value = math.exp(rng.uniform(*np.log([low, high])))
    return round(value) if isinstance(low, int) else float(np.clip(float(f"{value:.3g}"), low, high))


def _parsed(settings: Mapping[str, Any], name: str, word: object) -> Any:
    values, problems = read_settings({"algorithm": settings.get("algorithm", "a3c"), name: word}, {})
    if problems:
        raise BadInput(*problems)
    return values[name]
