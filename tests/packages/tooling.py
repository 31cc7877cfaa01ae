import httpx
import pytest
import requests
import tqdm
from IPython.core.inputtransformer2 import TransformerManager

print(TransformerManager().transform_cell("%time 1"), tqdm.tqdm.format_interval(3700))
with pytest.raises(ZeroDivisionError) as caught:
    print(1 / 0)
print(caught.typename, 0.1 + 0.2 == pytest.approx(0.3))
request = requests.Request("POST", "http://bücher.example/", params={"q": "a b"}, json=[1])
prepared = request.prepare()
print(prepared.url, prepared.headers, requests.utils.default_headers())
print(httpx.URL("http://example.com/a b").copy_add_param("q", "é"))
