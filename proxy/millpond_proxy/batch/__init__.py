"""Many executions of one INSERT as a single statement, where that changes nothing but the time taken."""
