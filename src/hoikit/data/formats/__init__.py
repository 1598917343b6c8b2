"""One module a format. Each converts its own box convention to and from continuous pixels."""
