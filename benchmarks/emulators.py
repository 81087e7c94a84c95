"""The built-in console over ale-py on each game: stepping only, on one core, taking turns."""

import argparse
from statistics import geometric_mean

import envs
from a3c.supervisor.machine import cpu_name
from a3c.supervisor.speed import stepping_speed
from envs.atari.names import AtariProtocol


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=envs.builtin_games())
    parser.add_argument("--seconds", type=float, default=0.6, help="for each emulator and game")
    options = parser.parse_args()

    rows = []
    for game in options.games:
        protocol = AtariProtocol(game)
        builtin, ale = (1e6 / stepping_speed(protocol, name, 0, options.seconds) for name in ("builtin", "ale"))
        rows.append((builtin, ale, ale / builtin))
        print(f"{game:20} {builtin:5.0f} us a step, against {ale:4.0f}: {ale / builtin:4.1f}x", flush=True)
    builtin, ale, ratio = map(geometric_mean, zip(*rows, strict=True))
    print(f"{'geometric mean':20} {builtin:5.0f} us a step, against {ale:4.0f}: {ratio:4.1f}x, on {cpu_name()}")


if __name__ == "__main__":
    main()
