"""Every rule, free of I/O: what was observed and the time go in; a status and actions come out."""
