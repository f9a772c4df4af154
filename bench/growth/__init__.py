"""How the CPU time of the offline commands grows with their input."""
