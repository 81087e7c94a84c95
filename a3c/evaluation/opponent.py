"""The saved agent that `--opponent` names."""

from a3c.config import MODEL_FN, Settings
from a3c.errors import BadInput
from a3c.evaluation.matches import Contestant
from a3c.resolving import Config
from a3c.store.agents import read_agent
from a3c.tasks.sample import Sample
from a3c.trainers.parts import make_normalisers


def load_opponent(config: Settings, sample: Sample) -> Contestant | None:
    """It plays the run's own task. Of the user's code it may have only what the run has too."""
    if not config.opponent:
        return None
    if not sample.spec.versus:
        kind = "this game's are a team" if sample.spec.game else "this task has a single agent"
        raise BadInput(f"--opponent needs a game whose agents play against each other, but {kind}")
    try:
        file, saved, _ = read_agent(config.opponent)
        saved.check_task(sample.spec)
        shared = {name: getattr(config, name) for name in ("model", "algorithm")}
        named = {name: value for name, value in shared.items() if value == saved.settings[name]}
        named |= {"env": config.env, "wrappers": config.wrappers, "train_wrappers": (), "extra_loss": None}
        code = {
            name: each for name, each in config.code.items() if name != "model_fn" or named.get("model") == MODEL_FN
        }
        theirs = Config(named=named, code=code, resume=file).restore(saved)
        normalisers = make_normalisers(theirs, sample)
        model = theirs.trainer.make_model(theirs, sample, normalisers)
        saved.restore(model, normalisers)
    except BadInput as error:
        raise BadInput(f"--opponent {config.opponent} cannot play: {error}") from None
    return Contestant(theirs, model, normalisers, theirs.eval_greedy)
