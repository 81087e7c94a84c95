"""A3C as in the paper's pseudocode: float64, autograd, one step and one lane at a time. It shares no code with a3c."""

import torch
from torch.nn import functional

STRIDES = {"paper": [4, 2], "nature": [4, 2, 1], "mlp": []}


class Oracle:
    def __init__(self, config, state_dict):
        self.config = config
        self.background = state_dict.get("background")
        self.weights = {
            name: value.double().contiguous().requires_grad_()
            for name, value in state_dict.items()
            if name != "background"
        }
        self.squares = {name: torch.zeros_like(value) for name, value in self.weights.items()}

    def outputs(self, observation):
        w, x = self.weights, torch.from_numpy(observation).double()
        if self.background is not None:
            x = (x - self.background.double()).abs()
        if self.config.model != "mlp":
            x = x.permute(2, 0, 1) / 255 * self.config.pixel_scale
        for i, stride in enumerate(STRIDES[self.config.model]):
            x = functional.conv2d(x, w[f"convs.{i}.weight"], w[f"convs.{i}.bias"], stride).relu()
        x = x.flatten()
        for i in range(2 if self.config.model == "mlp" else 1):
            x = (w[f"hidden.{i}.weight"] @ x + w[f"hidden.{i}.bias"]).relu()
        return w["head.weight"] @ x + w["head.bias"]

    def gradient(self, steps):
        """`steps` holds one lane's (observation, action, outcome, next observation) for a rollout."""
        config, loss, advantage = self.config, 0, 0
        for observation, action, outcome, following in reversed(steps):
            outputs = self.outputs(observation)
            log_probs, value = outputs[:-1].log_softmax(0), outputs[-1]
            clip = config.reward_clip or float("inf")
            reward = min(max(outcome.reward, -clip), clip)
            final = outcome.terminated or (outcome.life_lost and config.life_loss_ends_return)
            with torch.no_grad():
                next_value = 0 if final else self.outputs(following)[-1].item()
            carried = 0 if final or outcome.truncated else config.gamma * config.gae_lambda * advantage
            advantage = reward + config.gamma * next_value - value.item() + carried
            entropy = -(log_probs.exp() * log_probs).sum()
            loss = loss - log_probs[action] * advantage - config.entropy_weight * entropy
            loss = loss + config.value_weight * (value.item() + advantage - value) ** 2
        return dict(zip(self.weights, torch.autograd.grad(loss, list(self.weights.values())), strict=True))

    @torch.no_grad()
    def step(self, gradient, lr):
        """Return whether the gradient was clipped."""
        config = self.config
        norm = sum(part.square().sum() for part in gradient.values()).sqrt()
        scale = min(1, config.max_grad_norm / norm)
        for name, weight in self.weights.items():
            d = gradient[name] * scale
            self.squares[name] = config.rmsprop_alpha * self.squares[name] + (1 - config.rmsprop_alpha) * d * d
            weight -= lr * d / (self.squares[name] + config.rmsprop_eps).sqrt()
        return bool(scale < 1)
