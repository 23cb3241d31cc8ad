"""All knowledge of run formats 1 to 3. Each function converts stored data to the current format when it is read."""
