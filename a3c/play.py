"""Play one game with a saved agent, and record it as MP4 or GIF."""

import argparse
import contextlib
import copy
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from a3c.arguments import Arguments
from a3c.cli.agent_flags import add_agent, load_agent
from a3c.cli.command import check_output, run_command, writing
from a3c.config import Settings
from a3c.config.values import PathName, Seconds, parser
from a3c.errors import BadInput, require_extra
from a3c.store.files import replace_file

if TYPE_CHECKING:
    from a3c.evaluation.agent import Agent


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _play(_parse(words)))


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    arguments = Arguments("play", __doc__)
    add_agent(arguments)
    arguments.add_value("--video", parser(PathName), "the .mp4 or .gif to write [a new AGENT.mp4]", metavar="FILE")
    arguments.add_value("--seed", Settings.declared["seed"].parse, "names the game [0]", 0)
    arguments.add_value("--length", parser(Seconds), "cut the video, and the game, at this length [5m]", 300.0)
    arguments.add_value("--speed", parser(int, "[1, 100]"), "show every Nth step [1]", 1)
    return arguments.parse(words)


def _play(options: argparse.Namespace) -> None:
    file = check_output(options.video or _new_name(Path(options.agent).resolve().stem), (".mp4", ".gif"))
    require_extra("video", "av", "PIL")
    from a3c.evaluation.video import video_bytes
    from a3c.seeds import Stream, seed_global_streams, stream

    seed_global_streams(stream(options.seed, Stream.GLOBAL))
    game = _Game(load_agent(options), options)
    video = video_bytes(game.frames(), game.fps, file.suffix)
    with writing(file):
        replace_file(file, video)
    print(f"{file}: score {game.score:,g} in {game.steps:,} steps{'' if game.over else ', cut at --length'}")


def _new_name(stem: str) -> str:
    names = (f"{stem}.mp4", *(f"{stem}-{copy}.mp4" for copy in range(2, 10_000)))
    return next(name for name in names if not Path(name).exists())


class _Game:
    def __init__(self, agent: "Agent", options: argparse.Namespace) -> None:
        self._agent, self._options = agent, options
        self._env = agent.make_env("rgb_array")
        task_fps = 60 if agent.spec.atari else self._env.metadata.get("render_fps") or 30
        self.fps = task_fps / agent.spec.frame_skip
        self.score, self.steps, self.over = 0.0, 0, False

    def frames(self) -> Iterator[Any]:
        """Where agents play against each other, the seed names our seat, and the others play as in an evaluation."""
        from a3c.seeds import Stream, stream
        from a3c.tasks.sources import table_of
        from a3c.user_code import blame

        agent, options = self._agent, self._options
        with contextlib.closing(self._env) as env:
            table = table_of(agent.settings, env)
            table.reset(options.seed)
            ours = [options.seed % len(table.names)] if agent.spec.versus else range(table.seats)
            players = [copy.copy(agent) if seat in ours else agent.opponent_agent() for seat in range(table.seats)]
            for seat, player in enumerate(players):
                if player:
                    player.reset(options.seed + seat)
            masks, rng = agent.mask_reader(table), stream(options.seed, Stream.SAMPLE)
            while True:
                self.score += sum(table.rewards.get(seat, 0.0) for seat in ours)
                self.over = not table.turns
                if self.steps % options.speed == 0 or self.over:
                    with blame("rendering the task"):
                        frame = env.render()
                    if getattr(frame, "ndim", 0) != 3:
                        raise BadInput("this task draws no pictures with render_mode='rgb_array'")
                    yield frame
                if self.over or self.steps >= options.length * self.fps * options.speed:
                    return
                actions = {}
                for seat, (observation, info, *_) in table.turns.items():
                    mask = masks.read(observation, info) if masks else None
                    if player := players[seat]:
                        actions[seat] = player.act(observation, greedy=options.greedy, mask=mask)
                    else:
                        actions[seat] = agent.sample.actions.decode(agent.spec.random_action(rng, mask))
                table.step(actions)
                self.steps += 1
                for seat in table.leavers:
                    if player := players[seat]:
                        player.reset()


if __name__ == "__main__":
    sys.exit(main())
