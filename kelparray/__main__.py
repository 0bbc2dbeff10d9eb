"""The command line: `python -m kelparray devices`."""

import argparse
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python -m kelparray")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("devices", help="list the devices with their limits, and test each")
    parser.parse_args(arguments)
    from ._commands.devices import run

    return run()


if __name__ == "__main__":
    sys.exit(main())
