"""Reading and checking the chain, its Merkle tree, signed notes, time stamps and blobs. Part of the trusted base.

Nothing here knows of forecasting.
"""
