//! Watches, the writer, leader election and metrics.
