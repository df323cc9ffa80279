"""Entropic barycentres on fixed bins, by sweeps with Anderson's extrapolation.

Plain sweeps are those of Benamou, Carlier, Cuturi, Nenna and Peyré (2015), and debiased ones
those of Janati, Cuturi and Gramfort (2020).
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from skot._core.arrays import Flags, Floats
from skot._core.exponential import exponentiate
from skot._core.interrupts import check_stop
from skot._solvers.entropic.batched import StoredKernel

_MEMORY = 8  # earlier sweeps that an extrapolation combines
_LEAST_SUM = 1e-250  # above it, whatever underflowed in a sum was too small to matter
_FIRST_STAGE, _STAGE_RATIO, _STAGE_TOL, _STAGE_SWEEPS = 0.002, 3.0, 1e-3, 300
_WINDOW = 50  # sweeps that should halve the error; if not, plain ones take over for a while
_LONGEST_JUMP = 30.0  # of a logarithm
_SETBACK = 3.0  # times the least error so far: an extrapolation that ends there is undone


#: From a state to its change, the barycentre, and the marginals' mean error.
Sweep = Callable[[Floats], tuple[Floats, Floats, float]]


class Barycentre(NamedTuple):
    """The masses, and the logarithms of the scalings on their side, from which to start again."""

    masses: Floats
    logs: Floats
    n_iter: int
    converged: bool


def log_product(
    kernel: StoredKernel, logs: Floats, transposed: bool, needed: Flags | bool
) -> Floats:
    """Take the kernel's product without logarithms, unless a ``needed`` sum would underflow."""
    peaks = logs.max(axis=1, keepdims=True)
    terms = np.maximum(logs - peaks, -1000.0)
    exponentiate(terms.reshape(-1))
    sums = kernel.apply(terms, transposed)
    lost = ((sums < _LEAST_SUM) & needed).any(axis=1)
    out = np.log(np.maximum(sums, _LEAST_SUM, out=sums), out=sums)
    out += peaks
    if lost.any():
        out[lost] = kernel.log_apply(logs[lost], transposed)
    return out


class _Sweeps:
    """The state has a row for each sample, and if debiased, one for the barycentre's own plan."""

    def __init__(self, kernel: StoredKernel, rows: Floats, weights: Floats) -> None:
        self.kernel, self.filled, self.weights = kernel, rows > 0, weights
        with np.errstate(divide="ignore"):
            self.log_rows = np.log(rows)

    def __call__(self, logs: Floats) -> tuple[Floats, Floats, float]:
        """Return a sweep's change to the state, the barycentre, and the marginals' mean error."""
        n, kernel = len(self.weights), self.kernel
        log_u = self.log_rows - log_product(kernel, logs[:n], False, self.filled)
        received = log_product(kernel, log_u, True, True)
        log_mean, weights = self.weights @ received, self.weights
        if len(logs) > n:
            log_mean += logs[n]
            received = np.vstack([received, log_product(kernel, logs[n:], False, True)])
            weights = np.append(weights, 1.0)
        received += logs
        change = log_mean - received
        change[n:] /= 2
        np.minimum(received, 100.0, out=received)
        exponentiate(received.reshape(-1))
        masses = np.exp(np.minimum(log_mean, 100.0))
        return change, masses, float(weights @ abs(received - masses).sum(axis=1))


def iterate(sweep: Sweep, logs: Floats, tol: float, most: int, accelerate: bool) -> Barycentre:
    """Combine the last sweeps so as to cancel their changes, measured where the mass is."""
    ends, changes = np.empty((2, _MEMORY if accelerate else 0, logs.size))
    products, count, best, safe = np.zeros((_MEMORY, _MEMORY)), 0, np.inf, logs
    earlier, plain_until, rest = np.inf, 0 if accelerate else most, _WINDOW
    for n_iter in range(1, most + 1):
        check_stop()
        change, masses, error = sweep(logs)
        if error < tol or n_iter == most:
            break
        if count > 1 and not error < _SETBACK * best:
            logs, count, best = safe, 0, np.inf
            continue
        logs = safe = logs + change
        if n_iter > plain_until and n_iter % _WINDOW == 0:
            # Bins whose mass is dying out have no fixed point, and can stall the extrapolation.
            if error > earlier / 2:
                plain_until, rest = n_iter + rest, 2 * rest
            earlier = error
        if n_iter <= plain_until:
            count, best = 0, np.inf
            continue
        if count % (4 * _MEMORY) == 0:
            count, scale = 0, np.sqrt(masses + 1e-6 * masses.mean())
        slot, count, best = count % _MEMORY, count + 1, min(best, error)
        ends[slot] = logs.ravel()
        changes[slot] = (change * scale).ravel()
        used = min(count, _MEMORY)
        products[slot, :used] = products[:used, slot] = changes[:used] @ changes[slot]
        system = products[:used, :used]
        mix = np.linalg.solve(system + np.diag(1e-9 * system.diagonal() + 1e-300), np.ones(used))
        jump = (mix / mix.sum() @ ends[:used]).reshape(logs.shape) - logs
        logs = logs + jump * (_LONGEST_JUMP / max(abs(jump).max(), _LONGEST_JUMP))
    return Barycentre(masses, logs, n_iter, error < tol)


def entropic_barycentre(
    kernel: StoredKernel,
    rows: Floats,
    weights: Floats,
    debias: bool,
    tol: float,
    most_sweeps: int,
    accelerate: bool,
    start: Floats | None = None,
) -> Barycentre:
    """Sweep from ``start``, or else through rough stages of falling ``reg``."""
    logs = np.zeros((len(rows) + debias, rows.shape[1])) if start is None else start
    stage = _FIRST_STAGE * kernel.largest_cost
    while accelerate and start is None and stage > _STAGE_RATIO * kernel.reg:
        rough = _Sweeps(cast(StoredKernel, kernel.at(stage)), rows, weights)
        found = iterate(
            rough, logs[: len(rows)] * (kernel.reg / stage), _STAGE_TOL, _STAGE_SWEEPS, True
        )
        logs[: len(rows)], stage = found.logs * (stage / kernel.reg), stage / _STAGE_RATIO
    # Sweeps keep the weighted sum of the logarithms fixed, and a new mix of rows must too.
    logs[: len(rows)] -= weights @ logs[: len(rows)] - (logs[-1] if debias else 0.0)
    return iterate(_Sweeps(kernel, rows, weights), logs, tol, most_sweeps, accelerate)
