"""`hypcbm` with the first rank's sample cut to 250 photos, so that a small set is fitted as a huge one is.

torchrun --nproc-per-node 2 tests/benchmarks/sampled_fit.py fit cells/labels.csv -o two.safetensors

Compare its accuracy with that of `hypcbm fit cells/labels.csv -o one.safetensors`.
"""

from hypcbm_nb import cli
from hypcbm_nb.models import distributed

distributed.SAMPLE = 250
cli.main()
