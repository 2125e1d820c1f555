"""Every mismatch that the records are allowed to find, each with its reason.

An entry excuses one aspect of some ops under one condition. All else about those ops is still compared.
"""

KNOWN_DIFFERENCES = []
