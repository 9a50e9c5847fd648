"""The chain, its Merkle tree, signatures, blobs and SQLite. Nothing here knows of forecasting."""
