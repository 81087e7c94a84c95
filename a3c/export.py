"""Write a saved agent as an ONNX graph, from observations to greedy actions, and check it in onnxruntime."""

import argparse
import sys
from collections.abc import Sequence

from a3c.arguments import Arguments
from a3c.cli.agent_flags import add_agent, load_agent
from a3c.cli.command import check_output, run_command, writing
from a3c.config.values import PathName, parser
from a3c.errors import BadInput, require_extra
from a3c.store.files import replace_file


def main(words: Sequence[str] | None = None) -> int:
    return run_command(lambda: _export(_parse(words)))


def _parse(words: Sequence[str] | None) -> argparse.Namespace:
    arguments = Arguments("export", __doc__)
    add_agent(arguments)
    arguments.add_value("--out", parser(PathName), "the .onnx file to write [agent.onnx]", "agent.onnx", metavar="FILE")
    return arguments.parse(words)


def _export(options: argparse.Namespace) -> None:
    file = check_output(options.out, (".onnx",))
    if options.greedy is False:
        raise BadInput("an exported graph always takes the likeliest action: leave out --no-greedy")
    require_extra("onnx", "onnx", "onnxruntime", "onnxscript")
    from a3c.evaluation.exporting import export_agent

    exported = export_agent(load_agent(options))
    with writing(file):
        replace_file(file, exported.content)
    print(f"{file}: in onnxruntime it chose as the agent did, on {exported.checked} observations")
    print(*exported.signature, sep="\n")


if __name__ == "__main__":
    sys.exit(main())
