"""The settings of each command. An option is declared once, as a field here, with its type, default and help.

The command line, the method of `Ledger`, validation and the reference all follow from that field.
`model.py` says how to declare one.
"""
