"""The catalogue. To add claims, put a `CLAIMS` list in a new module here and name the module below."""

from proofs_check.claims import optimisation

CATALOGUE = tuple(each for module in (optimisation,) for each in module.CLAIMS)
