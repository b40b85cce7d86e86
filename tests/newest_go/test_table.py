"""Go's pclntab as the newest Go writes it. NEWEST_GO is the path of that command."""
import os

from convert.checks import ConverterCase
from support import go_cases


class NewestGo(go_cases.GoCases, ConverterCase):
    go = os.environ["NEWEST_GO"]
