"""Small operators that the flow tests share."""

from oryxnb import BaseOperator, EndOperator, operator


class Keep(BaseOperator):
    def __init__(self, **options):
        super().__init__(**options)
        self.seen = []

    def execute(self, data, context):
        self.seen.append(data)
        return data, context


@operator
def double(value):
    return value * 2


@operator
def fragile(record):
    if record.get("bad"):
        raise KeyError("price")
    return record


def through(step, source, **options):
    """What comes out of an operator or a partial flow."""
    keep = Keep()
    (step >> keep >> EndOperator()).run(source, **options)
    return keep.seen


def counts(flow, name):
    """In, out, dropped and failed."""
    row = next(row for row in flow.read_sensors() if row["operator"] == name)
    return row["records_in"], row["records_out"], row["dropped"], row["error_count"]
