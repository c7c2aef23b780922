"""`berth cost`."""

from berth.cli.options import Files, Output


def cost(*, files: Files, output: Output = "table") -> None:
    """Show how the cost of each pod and pod template comes about, phase by phase, and its downward API values.

    The LimitRanges and RuntimeClasses in the input apply.
    """
    from berth.cli.bills import bills_of, print_bill
    from berth.cli.inputs import read_objects
    from berth.cli.output import print_document
    from berth.cli.terminal import note, say

    bills = bills_of(read_objects(files))
    if output in ("json", "yaml"):
        print_document({"pods": bills}, output)
        return
    if not bills:
        note("the input has no pods or pod templates")
    for position, bill in enumerate(bills):
        if position:
            say()
        print_bill(bill)
