"""Corner values at which a product's reduction departs from the plain formula."""

import numpy as np
import pytest
from support.library import Acl

ACL_FLOAT = 0


@pytest.mark.parametrize("name", ["aclnnProd", "aclnnProdDim"])
@pytest.mark.parametrize(
    ("soc", "factors", "expected", "warns"),
    [
        ("A2", [3, 683], 2049, False),
        ("950", [3, 683], 2048, False),
        ("A2", [256, 256], 65536, False),
        ("950", [256, 256], np.inf, True),
        ("950", [2**-14, 2**-14], 0, True),
        ("950", [0, 256], 0, False),
        ("950", [np.inf, 256], np.inf, False),
    ],
)
def test_the_950_widens_a_product_only_afterwards(name, soc, factors, expected, warns):
    acl = Acl(soc=soc)
    x, _ = acl.tensor(np.float16(factors))
    out, address = acl.tensor(np.float32([99]))
    along = (0, True) if name == "aclnnProdDim" else ()
    assert acl.run(name, x, *along, ACL_FLOAT, out) == 0
    assert acl.download(address, (1,), np.float32).tolist() == [expected]
    assert acl.rules == ["operator.unspecified"] * warns
