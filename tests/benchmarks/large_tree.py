"""A fitted model with a bank of any size grafted on, which takes seconds where a fit would take minutes."""

import copy
from dataclasses import replace

import torch
from torch.nn.functional import pad

import hypcbm_nb as hc
from hypcbm_nb.hierarchy.tree import ConceptTree, Edge


def grown(model, n_concepts, children=6):
    """The model with unused near-copies of its concepts, in a tree in which each node has some `children`."""
    fitted, twin = model.bottleneck_, copy.copy(model)
    known, names = len(fitted.concepts), [f"concept {n}" for n in range(n_concepts)]
    columns = [n % known for n in range(n_concepts)]
    scorer = fitted.scorer.take(columns)
    noise = torch.randn(scorer.points[known:].shape, generator=torch.Generator().manual_seed(0))
    scorer.points[known:] += 0.3 * scorer.points.std() * noise
    parents = [(names[n // children - 1],) * (n >= children) for n in range(n_concepts)]
    twin.bottleneck_ = replace(
        fitted,
        scorer=scorer,
        scale=fitted.scale.take(columns),
        head=replace(fitted.head, weight=pad(fitted.head.weight, (0, n_concepts - known))),
        concepts=names,
        bank=hc.ConceptBank([hc.Concept(name, (), above) for name, above in zip(names, parents, strict=True)]),
        tree=ConceptTree(names, [Edge(above[0], name) for name, above in zip(names, parents, strict=True) if above]),
        path={},
    )
    return twin
