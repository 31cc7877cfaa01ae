import io

import pandas as pd

pd.read_html(io.StringIO("<table><tr><td>1</td></tr></table>"), flavor="bs4")
