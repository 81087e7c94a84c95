"""The built-in console plays every game that it offers exactly as ale-py does.

With A3C_ALL_GAMES=1 each game is played for over 200,000 frames, which takes about a minute a game.
"""

import os
import re
from dataclasses import replace

import numpy as np
import pytest
from console_twins import differences

import a3c
import envs
from envs.atari.console.games import table
from envs.atari.emulators import make_atari_lanes
from envs.atari.names import AtariProtocol
from envs.lanes import Step

LONG = bool(os.environ.get("A3C_ALL_GAMES"))
# How long an action is held on average, whether the RAM is meddled with, and the protocol.
HABITS = [
    (1, True, {"sticky_actions": 0.25, "max_frames": 499, "full_action_space": True}),
    (1, False, {}),
    (12, False, {"sticky_actions": 0.25}),
    (60, False, {"frame_skip": 3, "full_action_space": True}),
    (4, True, {}),
]
MOST_CRASHES = 50
NEAR_A_LIMIT = [0, 0, 1, 1, 5, 6, 9, 0x09, 0x10, 20, 0x23, 0x48, 0x59, 0x79, 0x90, 0x98, 0x99, 0x99, 0x99]


def meddle(game, twins, rng):
    """Set bytes that the rules read, so that scores wrap, games are won and last lives are lost."""
    builtin, ale = twins
    addresses = sorted(
        {int(found, 16) for found in re.findall(r"0x[89A-F][0-9A-F](?=[],)])", str(table()[game].rules))}
    )
    ram = builtin.machines.ram(0).copy()
    value = rng.choice(NEAR_A_LIMIT)
    for address in rng.choice(addresses, rng.integers(1, 4)):
        ram[address - 0x80] = value
        ale.emulators[0].setRAM(int(address) - 0x80, int(value))
    builtin.machines.set_ram(0, ram)


def play_both(game, habit, frames, seed=0):
    """Fail at the first difference. Return what happened."""
    hold, meddles, options = habit
    protocol = AtariProtocol(game, **options)
    twins = [make_atari_lanes(protocol, [np.random.default_rng(seed)], name) for name in ("builtin", "ale")]
    assert twins[0].spec == twins[1].spec
    ours, theirs = [Step.zeros(lanes.spec, 1) for lanes in twins]
    rng = np.random.default_rng(seed + 1)
    seen = np.zeros(4, int)
    for t in range(frames // protocol.frame_skip):
        if t == 0 or ours.terminated or ours.truncated:
            assert twins[0].reset(0, ours.observations[0]) == twins[1].reset(0, theirs.observations[0])
            assert np.array_equal(ours.observations, theirs.observations), f"the start before step {t}"
        if t == 0 or rng.random() < 1 / hold:
            action = rng.integers(twins[0].spec.choices[0], size=1)
        if meddles and rng.random() < 0.02:
            meddle(game, twins, rng)
        try:
            twins[0].step(action, ours)
        except RuntimeError:  # meddling can crash a game, and then the rest is played on new machines
            if not meddles or seed == MOST_CRASHES:
                raise
            return play_both(game, habit, frames - t * protocol.frame_skip, seed + 1) | {f"crash {seed + 1}": t}
        twins[1].step(action, theirs)
        assert not differences(twins[1].emulators[0], twins[0].machines), f"step {t}"
        assert all(map(np.array_equal, ours, theirs)), f"step {t}: {ours[1:]}, not {theirs[1:]}"
        assert twins[0].emulators[0].lives() == twins[1].emulators[0].lives(), f"step {t}"
        seen += [bool(array.item()) for array in ours[1:5]]
    return dict(zip(Step._fields[1:5], seen.tolist(), strict=True))


@pytest.mark.parametrize("game", envs.builtin_games())
def test_the_same_seed_gives_the_same_game(game):
    for habit in HABITS if LONG else HABITS[:1]:
        seen = play_both(game, habit, frames=42_000 if LONG else 800)
        print(game, habit, seen)


@pytest.mark.parametrize(
    ("game", "fault"),
    [
        ("breakout", {"controller": "paddle 1"}),
        ("seaquest", {"hmove_blanks": False, "top_line": 35}),
        ("asterix", {"start": ""}),
        ("pong", {"rules": {"score": "ram[0x8D] - ram[0x8E]", "over": "ram[0x8D] == 21"}}),
    ],
)
def test_that_comparison_would_catch_a_wrong_entry(game, fault, monkeypatch):
    monkeypatch.setitem(table(), game, replace(table()[game], **fault))
    with pytest.raises(AssertionError):
        play_both(game, HABITS[0], frames=800)


def test_the_standard_games_are_offered():
    assert len(envs.builtin_games()) == 57
    assert {"battle_zone", "name_this_game", "phoenix", "qbert", "double_dunk"} <= set(envs.builtin_games())


@pytest.mark.parametrize("game", ["pong", "breakout"])
def test_a_trained_agent_gets_the_same_scores(game):
    limits = {"episodes": 16, "max_frames": 20_000} if LONG else {"episodes": 2, "max_frames": 2400}
    agents = [a3c.load(game, eval_emulator=name, max_frames=limits["max_frames"]) for name in ("builtin", "ale")]
    ours, theirs = (agent.evaluate(limits["episodes"]) for agent in agents)
    assert [agent.emulator.name for agent in agents] == ["builtin", "ale"]
    assert ours == theirs
    assert min(ours) > 3
