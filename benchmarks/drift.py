"""Print the two-sample test's false alarms, power and speed, beside other tests."""

import tracemalloc
from functools import partial
from itertools import product

import numpy as np
from harness import Race, duration, header, print_tables, row, run, timed
from joblib import Parallel, delayed
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import skot

N_ROWS, LEVEL = 120, 0.05
FIVE = "one mean", "one spread", "all means", "one shuffled", "5% mixed rows"
OTHERS = "one reflected", "one rounded", "10% outliers in one", "a tenth left out"


def real_tables(data):
    """The test's design was chosen on other tables: diabetes, SURF, ENZYMES and Musk."""
    cells, gas = data.load("cytometry_hipc")["cells"][0], data.load("shift_gas")["X_b2"]
    return [x.astype(float) for x in (cells, load_breast_cancer().data, load_digits().data, gas)]


def planted(pool, change, rng, n=N_ROWS):
    """Return two samples of a table, the second with a change, and the feature that it is in."""
    rows, mean, spread = rng.permutation(pool), pool.mean(axis=0), pool.std(axis=0)
    (X, Y), dim = (rows[:n], rows[n : 2 * n]), pool.shape[1]
    j = rng.choice(np.flatnonzero(spread > np.median(spread) / 2))
    match change:
        case "one mean":
            Y[:, j] += 0.4 * spread[j]
        case "one spread" | "one reflected":
            Y[:, j] = mean[j] + (1.4 if change == "one spread" else -1) * (Y[:, j] - mean[j])
        case "all means":
            Y += spread * rng.normal(size=dim) * 0.35 / dim**0.5
        case "one shuffled":
            Y[:, j] = rng.permutation(Y[:, j])
        case "5% mixed rows":
            Y[: n // 20] = pool[rng.integers(len(pool), size=(n // 20, dim)), np.arange(dim)]
        case "one rounded":
            Y[:, j] = (Y[:, j] / spread[j]).round() * spread[j]
        case "10% outliers in one":
            Y[: n // 10, j] += 3 * spread[j]
        case "a tenth left out":
            gaps = np.linalg.norm(scale(rows)[n:] - scale(rows)[0], axis=1)
            Y = rows[n:][gaps > np.quantile(gaps, 0.1)][:n]
    return X, Y, j


def by_ks(X, Y):
    return stats.ks_2samp(X, Y, method="asymp").pvalue.min() * X.shape[1]


def by_mmd(X, Y):
    squares = pdist(scale(np.vstack([X, Y])), "sqeuclidean")
    kernel = np.exp(-squareform(squares) / np.median(squares))
    sides = np.tile(np.repeat([1 / len(X), -1 / len(Y)], [len(X), len(Y)]), (200, 1))
    sides[1:] = np.random.default_rng(0).permuted(sides[1:], axis=1)
    values = ((sides @ kernel) * sides).sum(axis=1)
    return np.mean(values >= values[0])


def by_forest(X, Y):
    rows, y = np.vstack([X, Y]), np.repeat([0, 1], [len(X), len(Y)])
    forest = RandomForestClassifier(random_state=0).fit(rows[::2], y[::2])
    scores = forest.predict_proba(rows[1::2])[:, 1]
    return stats.mannwhitneyu(
        scores[y[1::2] == 1], scores[y[1::2] == 0], alternative="greater"
    ).pvalue


def trial(pool, change, seed, peers=(by_ks, by_mmd, by_forest)):
    X, Y, j = planted(pool, change, np.random.default_rng(seed))
    result = skot.two_sample_test(X, Y, n_permutations=199, random_state=seed)
    fires = result.pvalue <= LEVEL
    return *(peer(X, Y) <= LEVEL for peer in peers), fires, fires and result.ranking[0] == j


def trials(data, change, n, **options):
    jobs = product(real_tables(data), range(n))
    found = Parallel(-1)(delayed(trial)(pool, change, seed, **options) for pool, seed in jobs)
    return 100 * np.mean(found, axis=0)


def false_alarms(data):
    print(f"False alarms in 2,000 trials: {trials(data, 'none', 500, peers=())[0]:.1f}%")


def power(data):
    header("alarms, %", "KS, Bonferroni", "MMD", "a forest", "skot", "its feature ranked first")
    table = []
    for change in (*FIVE, *OTHERS):
        table.append(trials(data, change, 50))
        first = f"{100 * table[-1][4] / table[-1][3]:.0f}" if "one" in change else ""
        print(
            f"| {change} | {' | '.join(f'{x:.0f}' for x in table[-1][:4])} | {first} |", flush=True
        )
    row("mean of the first five", np.mean(table[:5], axis=0)[:4])


def speed(data):
    X, Y = np.random.default_rng(0).normal(size=(2, 10_000, 20))
    peer = partial(stats.permutation_test, statistic=stats.wasserstein_distance, n_resamples=999)
    header("work", "baseline", "per", "skot", "its time", "ratio")
    race = Race(
        "10,000 rows a side, 20 features",
        "`permutation_test` on each feature",
        lambda: skot.two_sample_test(X, Y).distances,
        lambda: peer((X[:, 0], Y[:, 0])).statistic,
        *(1, "test", 1 / 20),
    )
    with threadpool_limits(1):
        print(run(race), "\n")
        for n_rows in (100_000, 1_000_000):
            X, Y = np.random.default_rng(0).normal(size=(2, n_rows, 5))
            tracemalloc.start()
            seconds = timed(partial(skot.two_sample_test, X, Y, n_permutations=199))[0]
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            print(f"{n_rows:,} a side: {duration(seconds)}, {peak:.0f} MiB")
            tracemalloc.stop()


if __name__ == "__main__":
    print_tables(__doc__, false_alarms, power, speed)
