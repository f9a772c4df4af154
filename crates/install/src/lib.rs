//! What to apply to a cluster to install quotum.
