"""The largest curvature of a network's loss."""

import torch
from torch import Tensor
from torch.nn import attention

from empirical.engine.flat_network import Network, flatten
from empirical.engine.losses import Slope


@torch.enable_grad()
def top_singular_value(network: Network, weights: Tensor, rows: Tensor, labels: Tensor, slope: Slope) -> float:
    """Estimate the norm of the mean loss's Hessian, by power iteration on Hessian-vector products."""
    network.load(weights)
    shares = weights.new_full((len(rows),), 1 / len(rows))
    with attention.sdpa_kernel(attention.SDPBackend.MATH):  # The fused kernels have no second derivative.
        gradients = network.backward(rows, labels, shares, slope, graph=True)
    gradient = torch.cat([piece.reshape(-1) for piece in gradients])
    vector = torch.randn(network.size, generator=torch.Generator().manual_seed(0)).to(weights)
    value = 0.0
    for _ in range(100):
        network.gradients += len(rows)
        try:
            products = torch.autograd.grad(
                gradient, network.parameters, vector / vector.norm(), retain_graph=True, materialize_grads=True
            )
        except NotImplementedError as error:
            raise ValueError(f"the network has no second derivative, so pass curvature_samples=0: {error}") from error
        vector = flatten(products)
        previous = value
        value = float(vector.norm())
        if value - previous <= 1e-3 * value:
            break
    return value
