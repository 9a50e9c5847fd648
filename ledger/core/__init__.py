"""Events, rules and scores. Nothing here touches a clock, a file or a socket."""
