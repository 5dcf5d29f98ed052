"""The `stumpwise` command."""

import signal
import sys

from stumpwise._engine import run_command


def main() -> int:
    # Python's handler only sets a flag, which nothing would read until the command ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
