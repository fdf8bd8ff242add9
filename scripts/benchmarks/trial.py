"""How well a model answers plain questions about the built-in picture, to choose a PC's default.

jetson-cosmos serve --detach --profile cpu --model MODEL
python -m scripts.benchmarks.trial [--url URL]
"""

import argparse
import re
import tempfile
from pathlib import Path

from jetson_kit.client.api import Client
from jetson_kit.host.home import Home
from jetson_kit.prepare.example_picture import write_example_picture

TRUE = ["a house", "a tree", "a door", "a window", "a sun", "grass"]
FALSE = ["a person", "a car", "a dog", "a fire", "a boat", "snow"]
OPEN = {
    "What color is the roof?": "red",
    "What color is the sky?": "blue",
    "How many trees are there?": "one|1",
    "Describe this picture in one sentence.": "house",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Client(options.url) as client:
        picture, right = write_example_picture(Home.under(Path(folder))), 0
        for thing in TRUE + FALSE:
            score = client.score(f"Is there {thing}?", picture).value
            right += score is not None and (score >= 0.5) == (thing in TRUE)
            print(f"Is there {thing}? {score}", flush=True)
        for question, expected in OPEN.items():
            answer = client.ask(question, picture, max_tokens=40, temperature=0).answer
            right += bool(re.search(rf"(?i)\b({expected})\b", answer))
            print(f"{question} {answer}", flush=True)
    print(f"{right} of {len(TRUE + FALSE) + len(OPEN)} are right.")


if __name__ == "__main__":
    main()
