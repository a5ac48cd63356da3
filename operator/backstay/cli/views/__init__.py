"""What reports look like. Each view is a function from a report to lines, and writes nothing."""
