"""Print a table of skot's speed beside its peers', on one thread."""

import argparse
import warnings

import averages
import described
import fields
import gromov
import harness
import losses
import matrices
import problems
import searches
import unequal
from datasets import Data, Missing
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

GROUPS = {
    "matrices": matrices,
    "searches": searches,
    "unequal": unequal,
    "fields": fields,
    "gromov": gromov,
    "described": described,
    "averages": averages,
    "losses": losses,
    "problems": problems,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", help="the folder of .npz files; without it, those rows are skipped")
parser.add_argument("--group", choices=GROUPS, action="append", help="the default is all")
parser.add_argument("--only", default="", help="run only the rows whose name holds this text")
arguments = parser.parse_args()
warnings.simplefilter("ignore", ConvergenceWarning)

harness.header("work", "baseline", "per", "skot", "its time", "ratio")
missing = set()
with threadpool_limits(1):
    for group in arguments.group or GROUPS:
        for make_race in GROUPS[group].RACES:
            try:
                race = make_race(Data(arguments.data))
            except Missing as error:
                missing.add(str(error))
                continue
            if arguments.only in race.work:
                print(harness.run(race), flush=True)
if missing:
    print(f"\nSkipped the rows that need {', '.join(sorted(missing))}.")
