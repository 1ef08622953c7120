"""A monitor holds a statistic of the windows inside a safe zone. `registry` lists the monitors that a peer runs."""
