"""Train at one of PettingZoo's games for a time, and score the final weights beside random play. Needs `mpe2`."""

import argparse
import statistics
import tempfile
from typing import Any

import numpy as np

import a3c

GAMES = {
    "tic-tac-toe": "pettingzoo.classic.tictactoe_v3:env",
    "connect-four": "pettingzoo.classic.connect_four_v3:env",
    "spread": "mpe2.simple_spread_v4:parallel_env",
}


def lost_games(agent: a3c.Agent, seat: int, moves: tuple[int, ...] = ()) -> int:
    """Count the ways to beat the greedy agent at tic-tac-toe, by trying every move against it."""
    game = agent.make_env()
    game.reset()
    for move in moves:
        game.step(move)
    observation, _, is_over, _, _ = game.last()
    if is_over:
        return int(game.rewards[game.possible_agents[seat]] < 0)
    is_ours = len(moves) % 2 == seat
    options = [agent.act(observation, greedy=True)] if is_ours else np.flatnonzero(observation["action_mask"]).tolist()
    return sum(lost_games(agent, seat, (*moves, move)) for move in options)


def random_teams_return(game: Any, episodes: int) -> float:
    rng, total = np.random.default_rng(0), 0.0
    for episode in range(episodes):
        game.reset(seed=episode)
        while game.agents:
            actions = {name: rng.integers(game.action_space(name).n) for name in game.agents}
            total += sum(game.step(actions)[1].values())
    return total / episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", choices=GAMES)
    parser.add_argument("seconds", type=float)
    parser.add_argument("--algorithm", default="a3c")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--episodes", type=int, default=1000)
    options = parser.parse_args()
    env = GAMES[options.game]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"algorithm": options.algorithm, "seed": options.seed, "time_limit": options.seconds}
        result = a3c.run(a3c.Config(env=env, run_dir=folder, **settings), quiet=True)
        agent = a3c.load(result.run_dir / "latest.pt", env=env)
    print(f"{options.game}, {options.algorithm}, seed {options.seed}: {result.steps:,} steps")
    for greedy in (False, True):
        results = agent.play(options.episodes, greedy=greedy)
        print(f"{'greedy' if greedy else 'sampled'}: {statistics.fmean(results.scores):.3f}{results.remarks()}")
    if options.game == "tic-tac-toe":
        print(f"games that beat it as the first seat: {lost_games(agent, 0)}; as the second: {lost_games(agent, 1)}")
    if not agent.spec.versus:
        print(f"random play: {random_teams_return(agent.make_env(), options.episodes):.3f}")


if __name__ == "__main__":
    main()
