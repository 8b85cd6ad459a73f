"""The notation of the files in reference/, as kpm objects."""

from functools import reduce
from operator import add

import torch
from gpytorch import kernels

from kpm.functionals import Functionals, directional, hessian, layout, stack, value
from kpm.models import FunctionalGP, Gaussian, Readings


def tensor(data):
    return torch.tensor(data, dtype=torch.float64)


def kernel_of(case):
    if case["kernel"] == "polynomial":
        base = kernels.PolynomialKernel(case["power"]).double()
        base.offset = tensor([case["offset"]])
    else:
        kind = {"rbf": kernels.RBFKernel, "matern52": kernels.MaternKernel}[case["kernel"]]
        base = kind(ard_num_dims=len(case["lengthscale"])).double()
        base.lengthscale = tensor(case["lengthscale"])
    kernel = kernels.ScaleKernel(base).double()
    kernel.outputscale = tensor(case["outputscale"])
    return kernel


def functional_of(terms) -> Functionals:
    parts = []
    for term in terms:
        x, wrt = tensor([term["at"]]), term["wrt"]
        if len(wrt) == 2:
            atom = layout.select(hessian(x), torch.tensor([sum(wrt)]))
        else:
            atom = directional(x, torch.eye(2).double()[wrt]) if wrt else value(x)
        parts.append(atom * term["weight"])
    return reduce(add, parts) if parts else value(tensor([[0.0, 0.0]])) * 0.0


def operator_of(functionals) -> Functionals:
    return stack([functional_of(terms) for terms in functionals])


def model_of(case) -> FunctionalGP:
    noise = Gaussian(tensor(case["noise_variance"]))
    readings = Readings(operator_of(case["observed"]), tensor(case["readings"]), noise)
    return FunctionalGP([readings], kernel_of(case))


def points(*shape, seed=0):
    return torch.rand(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
