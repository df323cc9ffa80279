"""
Training with a transport loss
==============================

Gradient descent on the exact loss moves a blob of points onto two moons. In flow matching, the same
plan pairs each noise point with a data point, so that the paths to be learned seldom cross.
"""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import make_moons

import skot

torch.manual_seed(0)
data = torch.tensor(make_moons(200, noise=0.05, random_state=0)[0], dtype=torch.float32)
noise = 0.3 * torch.randn(200, 2) + torch.tensor([0.5, 3])

points, loss = noise.clone().requires_grad_(), skot.nn.TransportLoss(p=2)
optimiser = torch.optim.Adam([points], lr=0.1, betas=(0.5, 0.99))
for _ in range(100):
    optimiser.zero_grad()
    loss(points[None], data[None]).backward()
    optimiser.step()
print(f"loss {loss(noise[None], data[None]):.2f}, and then {loss(points[None], data[None]):.4f}")

# %%
# Between equally many points, the exact plan gives each one partner.

partners = data[skot.transport_plan(noise, data, support="clouds", p=2).argmax(axis=1)]

_, (left, right) = plt.subplots(1, 2, figsize=(8, 4), sharey=True, layout="constrained")
left.scatter(*data.T, s=40, color="0.85")
left.scatter(*points.detach().T, s=8)
left.set_title("the fitted points, on the data")
right.plot(*torch.stack([noise, partners]).permute(2, 0, 1), color="tab:blue", linewidth=0.3)
right.set_title("a flow-matching batch")
plt.show()
