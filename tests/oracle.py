"""A3C as in the paper's pseudocode: float64, autograd, one step and one lane at a time. It shares no code with a3c."""

import torch
from torch.distributions import Categorical, Normal
from torch.nn import functional

STRIDES = {"paper": [4, 2], "nature": [4, 2, 1], "small": [1], "mlp": []}


class Oracle:
    def __init__(self, config, spec, state_dict, statistics):
        self.config, self.spec, self.statistics = config, spec, statistics
        self.background = state_dict.get("background")
        self.weights = {
            name: value.double().contiguous().requires_grad_()
            for name, value in state_dict.items()
            if name != "background"
        }
        frozen = [name for name in self.weights if config.freeze_conv_biases and "convs" in name and "bias" in name]
        self.trained = {name: value for name, value in self.weights.items() if name not in frozen}
        self.squares = {name: torch.zeros_like(value) for name, value in self.trained.items()}
        self.memories = {}  # by lane, then by tower

    def outputs(self, observation, memory):
        x = torch.from_numpy(observation).double()
        if self.background is not None:
            x = (x - self.background.double()).abs()
        if self.spec.dtype == "uint8":
            x = x / 255 * self.config.pixel_scale
        elif self.config.normalize_observations:
            mean, variance = self.statistics["observations.mean"], self.statistics["observations.variance"]
            x = ((x - mean) / (variance + 1e-8).sqrt()).clamp(-10, 10)
        memory = dict(memory)
        towers = ["", "critic."] if self.config.separate_critic else [""]
        return torch.cat([self.tower(prefix, x, memory) for prefix in towers]), memory

    def tower(self, prefix, x, memory):
        w = {name.removeprefix(prefix): value for name, value in self.weights.items() if name.startswith(prefix)}
        x = x if self.config.model == "mlp" else x.permute(2, 0, 1)
        for i, stride in enumerate(STRIDES[self.config.model]):
            x = functional.conv2d(x, w[f"convs.{i}.weight"], w[f"convs.{i}.bias"], stride).relu()
        x = x.flatten()
        for i in range(sum(name.startswith("hidden.") for name in w) // 2):
            x = (w[f"hidden.{i}.weight"] @ x + w[f"hidden.{i}.bias"]).relu()
        if self.config.lstm:
            h, c = memory.get(prefix, (torch.zeros_like(x),) * 2)
            sums = w["lstm.weight_ih"] @ x + w["lstm.bias_ih"] + w["lstm.weight_hh"] @ h + w["lstm.bias_hh"]
            i, f, g, o = sums.chunk(4)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            x = o.sigmoid() * c.tanh()
            memory[prefix] = x, c
        return self.config.head_scale * (w["head.weight"] @ x + w["head.bias"])

    def log_prob_and_entropy(self, outputs, action):
        action = torch.tensor(action).flatten()
        if self.spec.controls:
            (mean, x), low, high = outputs.chunk(2), self.config.min_std**2, self.config.max_std**2
            parts = [(Normal(mean, (low + ((1 + x.exp()) / (1 + (x - high + low).exp())).log()).sqrt()), action)]
        else:
            parts = list(
                zip(map(Categorical, [None] * len(action), outputs.split(self.spec.choices)), action, strict=True)
            )
        return sum(d.log_prob(a).sum() for d, a in parts), sum(d.entropy().sum() for d, _ in parts)

    def bounds_penalty(self, outputs):
        """For actions that are bounded on both sides."""
        return self.config.bounds_weight * sum(max(abs(mean) - 1, 0) ** 2 for mean in outputs[: self.spec.controls])

    def shortfall(self, logits):
        total = 0
        for pick in torch.stack(logits).split(self.spec.choices, dim=1):
            at_random = len(pick) / pick.shape[1]
            for expected in pick.softmax(1).sum(0):
                total = total + at_random * max(0, (self.config.action_floor * at_random / expected).log())
        return total

    def reward(self, reward):
        clip = self.config.reward_clip or float("inf")
        reward = min(max(reward, -clip), clip)
        if self.config.normalize_rewards:
            reward /= (self.statistics["returns.variance"] + self.statistics["returns.mean"] ** 2 + 1e-8).sqrt().item()
        return reward

    def learn(self, lane, steps):
        """`steps` holds a rollout's (observation, action, outcome, next observation). Return outputs and gradient."""
        config, memory, played = self.config, self.memories.get(lane, {}), []
        for observation, _, outcome, following in steps:
            outputs, memory = self.outputs(observation, memory)
            final = outcome.terminated or (outcome.life_lost and config.life_loss_ends_return)
            with torch.no_grad():
                played.append((outputs, final, 0 if final else self.outputs(following, memory)[0][-1].item()))
            memory = {} if outcome.terminated or outcome.truncated else memory
        self.memories[lane] = {tower: (h.detach(), c.detach()) for tower, (h, c) in memory.items()}

        loss = advantage = 0
        for (_, action, outcome, _), (outputs, final, next_value) in zip(steps[::-1], played[::-1], strict=True):
            (log_prob, entropy), value = self.log_prob_and_entropy(outputs[:-1], action), outputs[-1]
            carried = 0 if final or outcome.truncated else config.gamma * config.gae_lambda * advantage
            advantage = self.reward(outcome.reward) + config.gamma * next_value - value.item() + carried
            loss = loss - log_prob * advantage - config.entropy_weight * entropy
            loss = loss + config.value_weight * (value.item() + advantage - value) ** 2 + self.bounds_penalty(outputs)
        if config.action_floor and not self.spec.controls:
            loss = loss + 0.03 * self.shortfall([outputs[:-1] for outputs, _, _ in played])
        gradient = dict(zip(self.trained, torch.autograd.grad(loss, list(self.trained.values())), strict=True))
        return torch.stack([outputs.detach() for outputs, _, _ in played]), gradient

    @torch.no_grad()
    def step(self, gradient, lr):
        """Return whether the gradient was clipped."""
        config = self.config
        norm = sum(part.square().sum() for part in gradient.values()).sqrt()
        scale = min(1, (config.max_grad_norm or float("inf")) / norm)
        for name, weight in self.trained.items():
            d = gradient[name] * scale
            self.squares[name] = config.rmsprop_alpha * self.squares[name] + (1 - config.rmsprop_alpha) * d * d
            weight -= lr * d / (self.squares[name] + config.rmsprop_eps).sqrt()
        return bool(scale < 1)
