"""What the commands share. It imports nothing heavy, so that the one-thread guard goes before torch."""

from a3c.cli.arguments import Arguments
from a3c.cli.command import check_output, run_command

__all__ = ["Arguments", "check_output", "run_command"]
