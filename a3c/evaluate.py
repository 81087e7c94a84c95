"""Score a saved agent on whole games, under the protocol that it was trained with, or under growing disturbances."""

import argparse
import contextlib
import json
import statistics
import sys
from collections.abc import Sequence
from functools import partial

from a3c.arguments import Arguments
from a3c.cli.agent_flags import add_agent, load_agent
from a3c.cli.command import run_command
from a3c.cli.disturbance_flags import add_disturbances, disturbance_in, report_robustness
from a3c.config import Settings
from a3c.config.values import Device, parser
from a3c.wording import score_text

_PROCESS_BYTES = 256 * 2**20
_LEAST_SHARED_BYTES = 32 * 2**20


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _evaluate(_parse(words)))


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    arguments = Arguments("evaluate", __doc__)
    add_agent(arguments)
    arguments.add_value("--episodes", parser(int, "[1, 1e6]"), "games to play [30]", 30)
    arguments.add_value(
        "--seed", Settings.declared["seed"].parse, "names the games; evals.jsonl has each evaluation's [0]", 0
    )
    arguments.add_value("--device", parser(Device), "auto (CUDA, else the CPU), cpu, cuda or cuda:N [auto]", "auto")
    arguments.add_argument("--json", action="store_true", help="print the result as JSON")
    add_disturbances(arguments)
    return arguments.parse(words)


def _evaluate(options: argparse.Namespace) -> None:
    cores = _start_helpers(options.episodes)
    from a3c.evaluation.parallel import play_on_cores
    from a3c.seeds import Stream, seed_global_streams, stream
    from a3c.workers.devices import choose_device

    device, warning = choose_device(options.device)
    if warning:
        print(f"warning: {warning}", file=sys.stderr)
    seed_global_streams(stream(options.seed, Stream.GLOBAL))
    play = partial(
        play_on_cores, episodes=options.episodes, seed=options.seed, greedy=options.greedy, device=device, cores=cores
    )
    if disturbance := disturbance_in(options):
        return report_robustness(options, disturbance, play)
    with contextlib.redirect_stdout(sys.stderr):  # what the task prints is no result
        agent = load_agent(options)
    task = agent.spec.pipeline
    greedy = agent.settings.eval_greedy if options.greedy is None else options.greedy
    print(f"task      {task}", file=sys.stderr)
    if agent.emulator:
        print(f"emulator  {agent.emulator.reason}", file=sys.stderr)
    print(
        f"agent     {agent.file}, {agent.steps:,} steps, {'greedy' if greedy else 'sampled'}, on {device}",
        file=sys.stderr,
    )

    with contextlib.redirect_stdout(sys.stderr):
        results = play(agent, agent.settings)
    scores = results.scores
    mean, deviation = statistics.fmean(scores), statistics.pstdev(scores)
    if options.json:
        details = {"steps": agent.steps, "seed": options.seed, "greedy": greedy, "device": device, "task": task}
        details |= results.details()
        details |= {"emulator": agent.emulator.name} if agent.emulator else {}
        print(json.dumps({"mean": mean, "std": deviation, "scores": scores} | details))
    else:
        spread = f"std {score_text(deviation)}, {min(scores):g} to {max(scores):g}"
        print(f"mean {score_text(mean)} over {len(scores)} episodes ({spread}){results.remarks()}")


def _start_helpers(episodes: int) -> int:
    """Return how many processes may play. Their server imports torch while this process does."""
    from a3c.processes.forkserver import ensure_forkserver
    from a3c.supervisor.machine import inspect_machine

    machine = inspect_machine()
    room = (machine.processes - 2, machine.open_files / 8, machine.memory / _PROCESS_BYTES)
    cores = max(1, int(min(episodes, machine.usable_cores, *room)))
    if cores == 1 or machine.shared_memory < _LEAST_SHARED_BYTES:
        return 1
    try:
        ensure_forkserver()
    except OSError:
        return 1
    return cores


if __name__ == "__main__":
    sys.exit(main())
