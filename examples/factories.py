"""
Factories, warehouses and prices
================================

The classic transport problem. Its dual potentials are prices: no route costs less than the
price at its start plus the price at its end, and each route in use costs exactly that.
"""

import numpy as np

import skot

supply, demand = np.array([5, 4, 6]), np.array([5, 3, 5, 2])
cost = np.array([[5, 4, 7, 6], [2, 5, 3, 5], [6, 3, 4, 4]])

result = skot.solve(supply, demand, cost)
loading, unloading = result.potentials
print(f"Shipments:\n{result.plan.round()}\nTotal cost: {result.value:g}")
print(f"Prices at the factories: {loading}, and at the warehouses: {unloading}")
print(f"At those prices a carrier earns {supply @ loading + demand @ unloading:g}")

# %%
# With one unit at each place, the plan is an assignment.

assignment = skot.solve(np.ones(3), np.ones(3), cost[:, :3])
print(f"Workers take jobs {assignment.plan.argmax(axis=1)}, at a cost of {assignment.value:g}")
