"""Record 50 updates of another project's SAC or LAC, under the names that `--trace-updates` gives ours.

    python record_soft.py sac parity/sac_sb3.npz    # needs stable-baselines3; recorded with 2.9.2
    python record_soft.py lac parity/lac_slc.npz    # needs rickstaa/stable-learning-control; recorded at 27b6fdf

Run it outside this project's environment. It imports nothing of ours, and changes nothing of theirs but where the
batches and the policy's noise come from.
"""

import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import torch

FEATURES, CONTROLS, HIDDEN, BATCH, UPDATES = 3, 2, [8, 8], 16, 50
GAMMA, TAU, LR, CRITIC_LR = 0.97, 0.02, 1e-3, 3e-3


class Spaces(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (FEATURES,))
    action_space = gymnasium.spaces.Box(-1, 1, (CONTROLS,))


def linears(module):
    return [layer for layer in module.modules() if isinstance(layer, torch.nn.Linear)]


def actor_tensors(prefix, actor, of):
    """They have a head for the means and one for the deviations, where we have one for both."""
    *hidden, mean, log_std = linears(actor)
    tensors = {}
    for kind in ("weight", "bias"):
        tensors |= {f"{prefix}.hidden.{i}.{kind}": of(getattr(layer, kind)) for i, layer in enumerate(hidden)}
        tensors[f"{prefix}.head.{kind}"] = torch.cat([of(getattr(mean, kind)), of(getattr(log_std, kind))])
    return tensors


def critic_tensors(prefix, critics, of):
    tensors = {}
    for i, layers in enumerate(zip(*map(linears, critics), strict=True)):
        tensors[f"{prefix}.weights.{i}"] = torch.stack([of(layer.weight).t() for layer in layers])
        tensors[f"{prefix}.biases.{i}"] = torch.stack([of(layer.bias)[None] for layer in layers])
    return tensors


def sb3_sac():
    from stable_baselines3 import SAC
    from stable_baselines3.common.logger import Logger

    sac = SAC("MlpPolicy", Spaces(), LR, gamma=GAMMA, tau=TAU, ent_coef="auto_0.5", policy_kwargs={"net_arch": HIDDEN})
    sac.set_logger(Logger(None, []))

    def update(batch, ends):
        sac.replay_buffer.sample = lambda *_, **__: SimpleNamespace(
            observations=batch["observations"],
            actions=batch["actions"],
            rewards=batch["rewards"][:, None],
            dones=ends[:, None],
            next_observations=batch["next_observations"],
            discounts=None,
        )
        sac.train(gradient_steps=1, batch_size=BATCH)
        logged = {"model": "actor_loss", "critic": "critic_loss", "temperature": "ent_coef_loss"}
        return {owner: sac.logger.name_to_value[f"train/{name}"] for owner, name in logged.items()}

    return SimpleNamespace(
        update=update,
        draws=2,
        optimizers=[sac.actor.optimizer, sac.critic.optimizer, sac.ent_coef_optimizer],
        learnt=lambda of: (
            actor_tensors("model", sac.actor, of)
            | critic_tensors("critic", sac.critic.q_networks, of)
            | {"temperature.logarithm": of(sac.log_ent_coef)[0]}
        ),
        targets=lambda of: critic_tensors("critic_target", sac.critic_target.q_networks, of),
    )


def slc_lac():
    from stable_learning_control.algos.pytorch.lac.lac import LAC

    rates = {"lr_a": LR, "lr_c": CRITIC_LR, "lr_alpha": LR, "lr_labda": CRITIC_LR}
    sizes = {"hidden_sizes": {"actor": HIDDEN, "critic": [*HIDDEN, 16]}}
    # Lambda starts just below its limit of 1, so that the trace shows it both free and held.
    lac = LAC(Spaces(), ac_kwargs=sizes, alpha=0.5, labda=0.95, alpha3=0.1, gamma=GAMMA, polyak=1 - TAU, **rates)

    def update(batch, ends):
        data = {"obs": batch["observations"], "act": batch["actions"], "obs_next": batch["next_observations"]}
        logged = lac.update(data | {"rew": -batch["rewards"], "done": ends})
        names = {"model": "LossPi", "critic": "ErrorL", "temperature": "LossAlpha", "lambda": "LossLambda"}
        return {owner: logged[name] for owner, name in names.items()}

    return SimpleNamespace(
        update=update,
        draws=3,
        optimizers=[lac._pi_optimizer, lac._c_optimizer, lac._log_alpha_optimizer, lac._log_labda_optimizer],
        learnt=lambda of: (
            actor_tensors("model", lac.ac.pi, of)
            | critic_tensors("critic", [lac.ac.L], of)
            | {"temperature.logarithm": of(lac.log_alpha), "lambda.logarithm": of(lac.log_labda)}
        ),
        targets=lambda of: (
            actor_tensors("model_target", lac.ac_targ.pi, of) | critic_tensors("critic_target", [lac.ac_targ.L], of)
        ),
    )


def record(theirs, file):
    trace, gradients, unused_noise = {}, {}, []

    def keep(step, kind, tensors):
        for name, tensor in tensors.items():
            trace[f"{step}/{kind}/{name}"] = torch.as_tensor(tensor).detach().float().contiguous().numpy().copy()

    def keep_gradients(optimizer, *_):
        gradients.update({p: p.grad.clone() for p in optimizer.param_groups[0]["params"]})

    for optimizer in theirs.optimizers:
        optimizer.register_step_pre_hook(keep_gradients)
    torch.distributions.normal._standard_normal = lambda *_, **__: unused_noise.pop(0)

    keep(0, "weight", theirs.learnt(torch.detach) | theirs.targets(torch.detach))
    for step in range(1, UPDATES + 1):
        ends = (torch.rand(BATCH) < 0.2).float()
        batch = {
            "observations": torch.randn(BATCH, FEATURES),
            "actions": 2 * torch.rand(BATCH, CONTROLS) - 1,
            "rewards": -3 * torch.rand(BATCH),
            "discounts": GAMMA * (1 - ends),
            "next_observations": torch.randn(BATCH, FEATURES),
            # Small, since Stable-Baselines3 adds 1e-6 to the slope of tanh, which shows where an action saturates.
            "noise": 0.5 * torch.randn(theirs.draws, BATCH, CONTROLS),
        }
        unused_noise += batch["noise"]
        losses = theirs.update(batch, ends)
        assert not unused_noise
        keep(step, "input", batch)
        keep(step, "loss", losses)
        keep(step, "grad", theirs.learnt(gradients.get))
        keep(step, "weight", theirs.learnt(torch.detach) | theirs.targets(torch.detach))
    np.savez_compressed(file, **trace)


if __name__ == "__main__":
    torch.manual_seed(0)
    record({"sac": sb3_sac, "lac": slc_lac}[sys.argv[1]](), sys.argv[2])
