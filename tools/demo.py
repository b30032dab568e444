"""Run the main job on the corpus in `fixtures/`, in an environment of its own."""

import sys

from environment import run

if __name__ == "__main__":
    sys.exit(run("demo", ["-e", "."], ["docs/examples/main_job.py"]))
