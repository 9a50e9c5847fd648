"""The signed, append-only log, and proof that it is intact. Nothing here knows of forecasting.

`reader` and `schema` read an untrusted file safely. `integrity` checks the chain, the commits and the blobs, with the
tree of `merkle`. `notes` and `timestamps` are the formats in which a log, a witness or an authority signs a checkpoint.
"""
