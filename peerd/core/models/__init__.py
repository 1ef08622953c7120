"""The mean and k-means monitors. The mean is a k-means model with one centroid and no outliers.

On every peer, `monitor` holds the window against the model in one of the `zones`, takes models from the parent as
`handover` says, and keeps a `watchdog` on what the zone cannot see. At the root, `root` asks `policy` what to do: wait,
send a `nudge`, or have the `runner` carry out a `procedure`, whose waves ask the `questions`.
"""
