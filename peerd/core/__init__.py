"""The protocol, with no sockets, clock or threads. A driver feeds `node.Node` inputs and carries out its effects."""
