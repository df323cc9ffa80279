"""Print the share of a search's time in which it holds the GIL. It needs ``py-spy``."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from datasets import Data
from harness import header
from searches import split_images
from threadpoolctl import threadpool_limits

import skot


def search(data, name):
    if name == "BBC Sport":
        train, queries, archive = data.documents(name)
        support = archive["embeddings"].astype(float)
    else:
        train, queries, support = split_images(data, name)
    model = skot.OTKNeighborsTransformer(support=support).fit(train)
    model.kneighbors(queries)
    print("ready", flush=True)
    with threadpool_limits(1):
        while True:
            model.kneighbors(queries)


def samples(pid, *options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "samples")
        command = f"py-spy record -p {pid} -d 8 -r 250 -f raw -o {path}".split()
        subprocess.run([*command, *options], check=True, capture_output=True)
        return sum(
            int(line.split()[-1]) for line in path.read_text().splitlines() if "search (" in line
        )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", required=True, help="the folder of .npz files")
parser.add_argument("--search", help="run this search until it is stopped")
arguments = parser.parse_args()
if arguments.search:
    search(Data(arguments.data), arguments.search)
header("5-NN", "holds the GIL")
for name in ("digits", "MNIST", "BBC Sport"):
    with subprocess.Popen(
        [sys.executable, *sys.argv, "--search", name], stdout=subprocess.PIPE
    ) as child:
        try:
            child.stdout.readline()
            share = samples(child.pid, "--gil") / samples(child.pid, "--idle")
        finally:
            child.kill()
    print(f"| {name} | {share:.1%} |", flush=True)
