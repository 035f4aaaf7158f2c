"""The Python half of the bridge to R, in both directions.

The two languages exchange nothing but bytes (`wire`). When R is the host, `guest` answers the R package's
requests; when Python is, `host` reaches R through rpy2. Either way `model` talks to the same R code, which
lives in the R package and is linked into `R/`.
"""
