"""What `eval --improve` gains over a fitted threshold, on sets of labelled pictures.

    python -m scripts.benchmarks.rules --url URL --set "sets/parking" \\
        --set "masks --class without_mask --alert 'Is anyone without a mask?'"

Each set is what would follow `jetson-cosmos eval`. An interrupted run goes on where it stopped.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--set", action="append", required=True, dest="sets")
    parser.add_argument("--url", help="default: the server of this machine")
    options = parser.parse_args()
    print("| Set | Pictures | Wrong at 0.5 | With a fitted threshold | With `--improve` ", end="")
    print("| Time of a check | Learned |\n" + "|---" * 7 + "|")
    for words in map(shlex.split, options.sets):
        command = [sys.executable, "-m", "jetson_kit", "eval", *words, "--improve", "--json"]
        command += ["--url", options.url] if options.url else []
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        for rule in json.loads(done.stdout)["rules"]:
            print("|", " | ".join(map(str, [Path(words[0]).name, *row(rule)])), "|", flush=True)


def row(rule):
    def wrong(tally):
        return round((1 - tally["accuracy"]) * rule["samples"])

    before = [rule["samples"], wrong(rule["current"]), wrong(rule["held_out"] or rule)]
    if not (better := rule["improved"]):
        return [*before, before[-1], "", f"Nothing, of {len(rule['tried']) - 1} tries"]
    cost = better["cost"]
    time = f"{cost['check_s'] / cost['check_s_before']:.2f}x" if cost["check_s"] else ""
    return [*before, wrong(better["held_out"]), time, " ".join(better["learned"])]


if __name__ == "__main__":
    main()
