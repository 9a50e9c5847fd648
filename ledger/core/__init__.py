"""Events, rules and scores. Nothing here touches a clock, a file or a socket. Part of the trusted base."""
