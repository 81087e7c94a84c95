"""`a3c NAME` is `python -m a3c.NAME`."""

import difflib
import importlib
import sys

COMMANDS = {
    "train": "train an agent",
    "evaluate": "score a saved agent on whole games",
    "play": "record a saved agent as a video",
    "export": "write a saved agent as an ONNX graph",
    "plot": "draw the learning curves of runs",
    "sweep": "run seeds, grids and random draws",
    "bench": "measure steps per second on this machine",
    "parity": "find where two implementations part ways",
}


def main() -> int:
    name, *words = sys.argv[1:] or ["--help"]
    if name in ("-h", "--help"):
        print("usage: a3c COMMAND [--help]\n", *(f"  {name:10}{about}" for name, about in COMMANDS.items()), sep="\n")
        return 0
    if name.lower() not in COMMANDS:
        nearest = difflib.get_close_matches(name, COMMANDS, n=1, cutoff=0)[0]
        print(f"error: there is no command {name!r}; the nearest is {nearest}", file=sys.stderr)
        return 2
    module = "parity.command" if name.lower() == "parity" else name.lower()
    return importlib.import_module(f"a3c.{module}").main(words)


if __name__ == "__main__":
    sys.exit(main())
