import sys

from a3c.parity.command import main

if __name__ == "__main__":
    sys.exit(main())
