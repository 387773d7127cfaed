import csv
import io

import pandas as pd

from plantweb.formats.csv_writer import serialize_csv


def test_serialize_csv_escapes_formulas():
    names = ["=1+1", "+x", "-x", "@x", " =x", "\tx", 'a,"b"\nc', "Müller"]
    content = serialize_csv(pd.DataFrame({"name": names, "value": -1.5}))
    rows = list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline="")))[1:]
    assert rows == [[f"'{name}", "-1.5"] for name in names[:6]] + [[name, "-1.5"] for name in names[6:]]
    assert content.startswith("\ufeff".encode())
