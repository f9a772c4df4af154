//! Turns objects into engine input, and decisions into writes.
