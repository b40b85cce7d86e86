"""The stubs of the newest mold. NEWEST names a conda environment that has it."""
import os

from convert.checks import ConverterCase
from support import mold_cases


class NewestMold(mold_cases.MoldCases, ConverterCase):
    mold = os.environ["NEWEST"] + "/bin/mold"
