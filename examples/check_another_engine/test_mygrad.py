"""The same records from pytest: a test for each, which fails on any difference that is not listed."""

import pytest
from mygrad_adapter import KNOWN, MyGrad

from minitorch.testing import check_record, supported_records


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("record", supported_records(MyGrad()), ids=lambda record: record.name)
def test_mygrad_agrees_with_torch(record):
    check_record(record, MyGrad(), known=KNOWN)
