"""Run the tests in an environment of their own. Arguments go to pytest."""

import sys

from environment import run

if __name__ == "__main__":
    sys.exit(run("test", ["-e", ".[test]"], ["-m", "pytest", "-n", "auto", *sys.argv[1:]]))
