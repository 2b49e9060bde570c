"""The methods that the two papers compare with. They share HypCBM's interface."""

from hypcbm_nb.models.cosine import PCBM, HybridPCBM, LinearProbe, RandomConcepts, SparsePCBM, ZeroShot
from hypcbm_nb.models.selective import LFCBM, LaBo, Yan

__all__ = ["LFCBM", "PCBM", "HybridPCBM", "LaBo", "LinearProbe", "RandomConcepts", "SparsePCBM", "Yan", "ZeroShot"]
